package report

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"math"
	"slices"
	"strconv"

	"golang.org/x/sync/errgroup"

	"github.com/trainyard/trainyard/internal/runfolder"
	"github.com/trainyard/trainyard/run"
)

// These keep the file small, and its curves legible, whatever the size of the campaign.
const (
	mostCurves = 300
	// pointBudget is shared by all trials' curves of one metric, and mostPoints is for one curve.
	pointBudget = 30_000
	mostPoints  = 1000
)

// Curves holds a trial's series by metric.
type Curves map[string]Curve

// Curve is a series in order of step.
type Curve []Point

// Point is a finite value at a step.
type Point struct{ Step, Value float64 }

// MarshalJSON writes steps and values in turn, the values to six digits.
func (c Curve) MarshalJSON() ([]byte, error) {
	out := []byte{'['}
	for i, p := range c {
		if i > 0 {
			out = append(out, ',')
		}
		out = append(strconv.AppendFloat(out, p.Step, 'g', -1, 64), ',')
		out = strconv.AppendFloat(out, p.Value, 'g', 6, 64)
	}
	return append(out, ']'), nil
}

// OpenSeries opens the series file of an attempt. It gives fs.ErrNotExist if there is none.
type OpenSeries func(ctx context.Context, trial run.ID, attempt int) (io.ReadCloser, error)

// ReadCurves reads the series of ranked trials. Of very many it takes the best, and an even spread of the rest.
// After an error it still returns what it has read.
func ReadCurves(ctx context.Context, trials []run.Status, open OpenSeries) (map[run.ID]Curves, error) {
	chosen := choose(trials)
	points := min(mostPoints, pointBudget/max(len(chosen), 1))
	read := make([]Curves, len(chosen))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(16) // a store or a network disk answers slowly, but in parallel
	for i, trial := range chosen {
		group.Go(func() (err error) {
			read[i], err = readTrial(ctx, trial, open, points)
			return err
		})
	}
	err := group.Wait()
	all := map[run.ID]Curves{}
	for i, curves := range read {
		if len(curves) > 0 {
			all[chosen[i].ID] = curves
		}
	}
	return all, err
}

func choose(trials []run.Status) (chosen []*run.Status) {
	for i := range trials {
		if trials[i].Last() != nil {
			chosen = append(chosen, &trials[i])
		}
	}
	if len(chosen) <= mostCurves {
		return chosen
	}
	const best = mostCurves / 6
	rest := len(chosen) - best
	for i := range mostCurves - best {
		chosen[best+i] = chosen[best+i*rest/(mostCurves-best)]
	}
	return chosen[:mostCurves]
}

// readTrial joins a trial's attempts. Where one goes back to a checkpoint, it replaces the steps that were lost.
func readTrial(ctx context.Context, trial *run.Status, open OpenSeries, points int) (Curves, error) {
	curves := Curves{}
	for number := 1; number <= trial.Last().Number; number++ {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		file, err := open(ctx, trial.ID, number)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, err
		}
		fresh := Curves{}
		err = runfolder.ReadSeries(file, func(s run.Sample) {
			if s.Value.Finite() && run.Number(s.Step).Finite() {
				fresh[s.Metric] = append(fresh[s.Metric], Point{s.Step, float64(s.Value)})
			}
		})
		if err = errors.Join(err, file.Close()); err != nil {
			return nil, err
		}
		for metric, curve := range fresh {
			slices.SortStableFunc(curve, func(a, b Point) int { return cmp.Compare(a.Step, b.Step) })
			kept := slices.DeleteFunc(curves[metric], func(p Point) bool { return p.Step >= curve[0].Step })
			curves[metric] = append(kept, curve...)
		}
	}
	for metric, curve := range curves {
		curves[metric] = curve.thin(points)
	}
	return curves, nil
}

// thin keeps at most so many points: both ends, and the lowest and highest of each stretch, so that no spike is lost.
func (c Curve) thin(points int) Curve {
	if len(c) <= points {
		return c
	}
	inner := c[1 : len(c)-1]
	kept := Curve{c[0]}
	for stretch := range slices.Chunk(inner, int(math.Ceil(float64(len(inner))/float64(points/2-1)))) {
		low, high := 0, 0
		for i, p := range stretch {
			if p.Value < stretch[low].Value {
				low = i
			} else if p.Value > stretch[high].Value {
				high = i
			}
		}
		if kept = append(kept, stretch[min(low, high)]); low != high {
			kept = append(kept, stretch[max(low, high)])
		}
	}
	return append(kept, c[len(c)-1])
}
