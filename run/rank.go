package run

import (
	"cmp"
	"slices"
)

// Standing is a trial's place in the order of results. Those that succeeded come first and those that failed last.
// Within each group, trials without a finite value for the goal come last, and ties go by number.
type Standing struct {
	group, number int
	loss          float64
}

// Standing places a trial.
func (g Goal) Standing(trial *Status) Standing {
	var s Standing
	_, s.number = trial.ID.Split()
	switch trial.State {
	case Succeeded:
	case Failed, Cancelled:
		s.group = 4
	default:
		s.group = 2
	}
	if loss, ok := g.Score(trial.Metrics); ok {
		s.loss = loss
	} else {
		s.group++
	}
	return s
}

// Compare is negative if s is the better.
func (s Standing) Compare(other Standing) int {
	return cmp.Or(s.group-other.group, cmp.Compare(s.loss, other.loss), s.number-other.number)
}

// Beats reports whether a trial should replace the best so far, which may be nil.
// Only a success with a finite value can be the best.
func (g Goal) Beats(trial, best *Status) bool {
	standing := g.Standing(trial)
	return standing.group == 0 && (best == nil || standing.Compare(g.Standing(best)) < 0)
}

// Rank sorts trials from best to worst.
func Rank(trials []Status, goal Goal) {
	standings := make(map[ID]Standing, len(trials))
	for i := range trials {
		standings[trials[i].ID] = goal.Standing(&trials[i])
	}
	slices.SortFunc(trials, func(a, b Status) int { return standings[a.ID].Compare(standings[b.ID]) })
}
