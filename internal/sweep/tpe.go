package sweep

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/stat"

	"github.com/trainyard/trainyard/run"
	"github.com/trainyard/trainyard/spec"
)

const (
	// warmUp is how many trials must have ended before the model is trusted.
	warmUp = 10
	// goodShare of the trials that have ended, and at most maxGood, count as good.
	goodShare = 0.1
	maxGood   = 25
	// maxKernels bounds the cost of a draw: it is the most bad trials, and the most unfinished ones, in the model.
	maxKernels = 256
	// proposals is how many points compete for each trial.
	proposals = 24
)

// tpe is the tree-structured Parzen estimator. It proposes points near the good trials, and picks the one
// that is least like the others. Unfinished trials count as bad, which spreads a batch out.
type tpe struct {
	t          *spec.Template
	dimensions []dimension
	taken      map[uint64]bool
	// good and bad are nil during the warm-up.
	good, bad  *parzen
	unfinished int
}

func drawTPE(t *spec.Template, cursor Cursor, n int, history []Observation) ([]Trial, Cursor, error) {
	axes, seed := t.Axes(), t.Base().Sweep.Seed
	random := rand.New(rand.NewPCG(mix(uint64(seed)), mix(uint64(cursor.Drawn))))
	s := &tpe{t: t, taken: make(map[uint64]bool, len(history))}
	for _, axis := range axes {
		s.dimensions = append(s.dimensions, newDimension(axis))
	}
	s.learn(history, random)

	// Random search stands in while the model has nothing to offer, and knows when a finite space is used up.
	order := randomOrder(axes, seed, cursor.Next)
	untried := func(i int) (spec.Point, bool) {
		point, ok := order(i)
		if s.taken[fingerprint(point)] {
			return nil, ok
		}
		return point, ok
	}
	var trials []Trial
	for len(trials) < n {
		if point := s.propose(random); point != nil {
			cursor.Drawn++
			trials = append(trials, Trial{cursor.Drawn, point})
		} else {
			var one []Trial
			if one, cursor = take(t, untried, cursor, 1); len(one) == 0 {
				break
			}
			trials = append(trials, one...)
		}
		s.reserve(trials[len(trials)-1].Point)
	}
	return trials, cursor, nil
}

// learn fits the model. A trial that was stopped early ranks by the loss that it had reached,
// one that failed is bad, and one that was cancelled says nothing.
func (s *tpe) learn(history []Observation, random *rand.Rand) {
	var ranked, bad, unfinished []Observation
	for _, o := range history {
		s.taken[fingerprint(o.Point)] = true
		switch {
		case o.State == run.Cancelled, len(o.Point) != len(s.dimensions):
		case !o.State.Ended():
			unfinished = append(unfinished, o)
		case o.State != run.Failed && run.Number(o.Loss).Finite():
			ranked = append(ranked, o)
		default:
			bad = append(bad, o)
		}
	}
	ended := len(ranked) + len(bad)
	if ended < warmUp || len(ranked) == 0 {
		return
	}
	slices.SortStableFunc(ranked, func(a, b Observation) int { return cmp.Compare(a.Loss, b.Loss) })
	best := make([]position, min(int(math.Ceil(goodShare*float64(ended))), maxGood, len(ranked)))
	for i := range best {
		best[i] = s.position(ranked[i].Point)
	}
	widths := s.widths(best, ended)
	s.good, s.bad = newParzen(s.dimensions, widths), newParzen(s.dimensions, widths)
	for i, x := range best {
		s.good.add(x, 2*float64(len(best)-i)/float64(len(best)))
	}

	bad = append(bad, ranked[len(best):]...)
	random.Shuffle(len(bad), func(i, j int) { bad[i], bad[j] = bad[j], bad[i] })
	for _, o := range bad[:min(len(bad), maxKernels)] {
		s.bad.add(s.position(o.Point), max(float64(len(bad))/maxKernels, 1))
	}
	for _, o := range unfinished {
		s.reserve(o.Point)
	}
}

// widths narrows the kernels along dimensions where the good trials agree, as far as the number of trials
// supports, but always leaves a discrete value's neighbours within reach.
func (s *tpe) widths(good []position, trials int) []float64 {
	const afresh = 0.3
	widths, column := make([]float64, len(s.dimensions)), make([]float64, len(good))
	for i, d := range s.dimensions {
		if !d.ordered {
			widths[i] = afresh
			continue
		}
		for k, x := range good {
			column[k] = x[i]
		}
		widths[i] = max(0.4*stat.PopStdDev(column, nil), 2.5/float64(trials), 0.002)
		if d.Len() > 0 {
			widths[i] = max(widths[i], 0.5/float64(d.Len()))
		}
	}
	return widths
}

// propose gives the most promising point that is new and accepted, looking further afield if it must, or nil.
func (s *tpe) propose(random *rand.Rand) spec.Point {
	if s.good == nil {
		return nil
	}
	for _, factor := range []float64{1, 2, 4} {
		var best spec.Point
		bestScore := math.Inf(-1)
		for range proposals {
			point := s.good.sample(random, factor)
			if s.taken[fingerprint(point)] {
				continue
			}
			x := s.position(point)
			if score := s.good.logDensity(x) - s.bad.logDensity(x); score > bestScore && s.t.Check(point) == "" {
				best, bestScore = point, score
			}
		}
		if best != nil {
			return best
		}
	}
	return nil
}

// reserve notes a trial that has no result yet.
func (s *tpe) reserve(point spec.Point) {
	s.taken[fingerprint(point)] = true
	if s.bad != nil && s.unfinished < maxKernels {
		s.unfinished++
		s.bad.add(s.position(point), 1)
	}
}

func (s *tpe) position(point spec.Point) position {
	x := make(position, len(point))
	for i, d := range s.dimensions {
		x[i] = d.place(point[i])
	}
	return x
}
