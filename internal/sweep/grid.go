package sweep

import (
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/trainyard/trainyard/spec"
)

// grid is every combination of the axes' values. With no axes it is the one job, sweep.trials times.
type grid struct {
	axes   []spec.Axis
	points int
}

func newGrid(t *spec.Template) (grid, error) {
	axes := t.Axes()
	if len(axes) == 0 {
		return grid{points: max(1, t.Base().Sweep.Trials)}, nil
	}
	points := size(axes)
	if points > MaxPoints {
		var factors []string
		for _, axis := range axes {
			factors = append(factors, fmt.Sprintf("%d %s", axis.Len(), axis.Name))
		}
		return grid{}, refusal("the grid has %s points (%s), past the limit of 1,000,000; sweep fewer values, or set sweep.search to random, with sweep.trials",
			humanize.Commaf(points), strings.Join(factors, " × "))
	}
	return grid{axes, int(points)}, nil
}

func (g grid) sequence(i int) (spec.Point, bool) {
	return setPoint(make(spec.Point, len(g.axes)), g.axes, i), i < g.points
}

// refusal is a mistake in the job file as a whole.
func refusal(format string, args ...any) error {
	return spec.Problems{{Message: fmt.Sprintf(format, args...)}}
}
