package spec

import (
	"iter"
	"math/rand/v2"
	"slices"

	"github.com/trainyard/trainyard/internal/yamltree"
)

// survey resolves enough points to find the mistakes that a trial could hit, before any trial does.
// A rejected point is never run, so its mistakes don't count.
func (t *Template) survey(problems *Problems) {
	p := t.program()
	t.source.First = p.corner(0)
	fixed := (&frame{p: p, t: t, point: t.source.First}).fixedRejections()
	problems.add(fixed)

	accepted := false
	seen := map[yamltree.Pos]bool{}
	for point := range p.samples(func(point Point) bool { return t.Failed(point) < 0 }) {
		if !accepted {
			t.source.First, accepted = point, true
		}
		_, at := (&frame{p: p, t: t, point: point}).job()
		// A line that is wrong at many points is reported for the first.
		fresh := slices.DeleteFunc(at.problems, func(problem Problem) bool { return seen[problem.Pos] })
		for _, problem := range fresh {
			seen[problem.Pos] = true
		}
		problems.add(fresh)
	}
	if !accepted {
		_, at := (&frame{p: p, t: t, point: t.source.First, rejected: true}).job()
		problems.add(at.problems)
	}
}

// corner gives the point with value i of each axis, going round where an axis is shorter. A range counts as its two ends.
func (p *program) corner(i int) Point {
	var point Point
	for _, axis := range p.axes {
		point = append(point, sample(axis, i))
	}
	return point
}

func sampleCount(axis Axis) int {
	if axis.Range != nil {
		return 2
	}
	return len(axis.Values)
}

func sample(axis Axis, i int) float64 {
	if i %= sampleCount(axis); axis.Range != nil {
		return []float64{axis.Range.Low, axis.Range.High}[i]
	}
	return float64(i)
}

// samples yields every accepted point of a small grid. Of a large one it yields an accepted point for each
// value of each axis, where a short search finds one.
func (p *program) samples(accepts func(Point) bool) iter.Seq[Point] {
	const smallGrid, tries, mostTries = 256, 50, 20_000
	size, longest := 1, 1
	for _, axis := range p.axes {
		size, longest = min(size*sampleCount(axis), smallGrid+1), max(longest, sampleCount(axis))
	}
	if size <= smallGrid {
		return func(yield func(Point) bool) {
			for index := range size {
				point := p.corner(0)
				for a, axis := range slices.Backward(p.axes) {
					point[a], index = sample(axis, index), index/sampleCount(axis)
				}
				if accepts(point) && !yield(point) {
					return
				}
			}
		}
	}
	return func(yield func(Point) bool) {
		random, spent := rand.New(rand.NewPCG(0, 0)), 0
		for i := range longest {
			if point := p.corner(i); accepts(point) {
				if !yield(point) {
					return
				}
				continue
			}
			for a, kept := range p.axes {
				for try := 0; i < sampleCount(kept) && try < tries && spent < mostTries; try, spent = try+1, spent+1 {
					point := make(Point, len(p.axes))
					for b, axis := range p.axes {
						point[b] = sample(axis, random.Int())
					}
					if point[a] = sample(kept, i); accepts(point) {
						if try = tries; !yield(point) {
							return
						}
					}
				}
			}
		}
	}
}
