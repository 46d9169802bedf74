// Package sweep chooses a campaign's points: by grid, at random or adaptively. It also says what they can cost.
package sweep

import (
	"math"
	"slices"

	"github.com/trainyard/trainyard/run"
	"github.com/trainyard/trainyard/spec"
)

// The limits of a campaign.
const (
	MaxPoints = 1_000_000
	MaxTrials = 100_000
)

// Trial is an accepted point. Numbers count from 1, in the order drawn.
type Trial struct {
	Number int        `json:"number"`
	Point  spec.Point `json:"point,omitempty"`
}

// Cursor is how far a search has come. The zero Cursor is the start.
type Cursor struct {
	// Drawn counts the trials so far.
	Drawn int `json:"drawn,omitempty"`
	// Next is the index of the next candidate, counting the rejected ones.
	Next int `json:"next,omitempty"`
}

// Observation is a trial that has been drawn, for an adaptive search. Loss is NaN when there is none.
type Observation struct {
	Point spec.Point
	Loss  float64
	State run.State
}

// Draw gives the next n trials, or fewer if the search is exhausted. The same arguments give the same trials.
// Only an adaptive search reads history.
func Draw(t *spec.Template, from Cursor, n int, history []Observation) (trials []Trial, next Cursor, err error) {
	settings := t.Base().Sweep
	if settings.Trials > 0 {
		n = min(n, settings.Trials-from.Drawn)
	}
	axes := t.Axes()
	var candidates sequence
	switch {
	case settings.Search == spec.TPE && len(axes) > 0:
		return drawTPE(t, from, max(n, 0), history)
	case settings.Search == spec.Random && len(axes) > 0:
		candidates = randomOrder(axes, settings.Seed, from.Next)
	default:
		grid, err := newGrid(t)
		if err != nil {
			return nil, from, err
		}
		candidates = grid.sequence
	}
	trials, next = take(t, candidates, from, n)
	return trials, next, nil
}

// sequence gives candidate i. The point is nil for a candidate to skip, and ok is false past the end.
type sequence func(i int) (point spec.Point, ok bool)

func take(t *spec.Template, candidates sequence, cursor Cursor, n int) ([]Trial, Cursor) {
	var trials []Trial
	// A search that finds nothing in as many candidates as the largest grid has is taken to be exhausted.
	for misses := 0; len(trials) < n && misses < MaxPoints; cursor.Next++ {
		point, ok := candidates(cursor.Next)
		if !ok {
			break
		}
		if misses++; point != nil && t.Failed(point) < 0 {
			cursor.Drawn, misses = cursor.Drawn+1, 0
			if len(point) == 0 {
				point = nil
			}
			trials = append(trials, Trial{cursor.Drawn, point})
		}
	}
	return trials, cursor
}

// size is the number of points on these axes. It is +Inf with a range of real numbers.
func size(axes []spec.Axis) float64 {
	product := 1.0
	for _, axis := range axes {
		if axis.Len() == 0 {
			return math.Inf(1)
		}
		product *= float64(axis.Len())
	}
	return product
}

// setPoint writes the point with this index. The last axis varies fastest.
func setPoint(point spec.Point, axes []spec.Axis, index int) spec.Point {
	for a := range slices.Backward(axes) {
		n := axes[a].Len()
		point[a], index = axes[a].Nth(index%n), index/n
	}
	return point
}
