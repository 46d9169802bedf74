package run

import (
	"cmp"
	"slices"
)

// Rank sorts trials from best to worst: those that succeeded come first, and within each group those
// without a finite value for the goal come last. Ties keep the order of the trials' numbers.
func Rank(trials []Status, goal Goal) {
	type ranked struct {
		group, number, index int
		loss                 float64
	}
	order := make([]ranked, len(trials))
	for i := range trials {
		r := ranked{index: i}
		_, r.number = trials[i].ID.Split()
		switch trials[i].State {
		case Succeeded:
		case Failed, Cancelled:
			r.group = 4
		default:
			r.group = 2
		}
		if loss, ok := goal.Score(trials[i].Metrics); ok {
			r.loss = loss
		} else {
			r.group++
		}
		order[i] = r
	}
	slices.SortFunc(order, func(a, b ranked) int {
		return cmp.Or(a.group-b.group, cmp.Compare(a.loss, b.loss), a.number-b.number)
	})
	unsorted := slices.Clone(trials)
	for i, r := range order {
		trials[i] = unsorted[r.index]
	}
}
