package sweep

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/trainyard/trainyard/spec"
)

// dimension lays an axis out between 0 and 1.
type dimension struct {
	spec.Axis
	// ordered means that neighbours are alike, as in a range or a list of numbers.
	ordered bool
	// sorted holds a list's indexes in the order in which they are laid out.
	sorted []int
}

func newDimension(axis spec.Axis) dimension {
	d := dimension{Axis: axis, ordered: true}
	numbers := make([]float64, len(axis.Values))
	for i, text := range axis.Values {
		var err error
		numbers[i], err = strconv.ParseFloat(text, 64)
		d.ordered, d.sorted = d.ordered && err == nil, append(d.sorted, i)
	}
	if d.ordered {
		slices.SortStableFunc(d.sorted, func(a, b int) int { return cmp.Compare(numbers[a], numbers[b]) })
	}
	return d
}

// coordinate gives a point's coordinate for a place along the dimension.
func (d dimension) coordinate(u float64) float64 {
	if d.Range == nil {
		return float64(d.sorted[int(d.At(u))])
	}
	return d.At(u)
}

// place is the inverse of coordinate. A discrete value lies in the middle of its part.
func (d dimension) place(x float64) float64 {
	switch r := d.Range; {
	case r == nil:
		return (float64(slices.Index(d.sorted, int(x))) + 0.5) / float64(d.Len())
	case r.Int && r.Log:
		return math.Log(math.Sqrt(x*(x+1))/r.Low) / math.Log((r.High+1)/r.Low)
	case r.Int:
		return (x - r.Low + 0.5) / float64(d.Len())
	case r.Log:
		return math.Log(x/r.Low) / math.Log(r.High/r.Low)
	default:
		return (x - r.Low) / (r.High - r.Low)
	}
}

// position is a point's place along each dimension.
type position []float64

// parzen is a density over positions: a kernel around each trial, and a flat one that stands for what is
// not known yet. Each kernel spans all dimensions, so the density sees params that are good only together.
type parzen struct {
	dimensions []dimension
	// widths holds a normal kernel's deviation for an ordered dimension, and otherwise the chance of choosing afresh.
	widths  []float64
	centres []position
	// weights and logScales have one more entry than centres, for the flat kernel.
	weights, logScales []float64
	terms              []float64
}

func newParzen(dimensions []dimension, widths []float64) *parzen {
	return &parzen{dimensions: dimensions, widths: widths, weights: []float64{1}, logScales: []float64{0}}
}

// add puts a kernel around a position. The flat kernel has the weight 1.
func (p *parzen) add(centre position, weight float64) {
	logScale := math.Log(weight)
	for i, d := range p.dimensions {
		if d.ordered {
			normal := distuv.Normal{Mu: centre[i], Sigma: p.widths[i]}
			logScale += normal.LogProb(centre[i]) - math.Log(normal.CDF(1)-normal.CDF(0))
		}
	}
	p.centres, p.weights, p.logScales = append(p.centres, centre), append(p.weights, weight), append(p.logScales, logScale)
}

// logDensity is right up to a constant.
func (p *parzen) logDensity(x position) float64 {
	p.terms = append(p.terms[:0], p.logScales...)
	for i, d := range p.dimensions {
		width := p.widths[i]
		if d.ordered {
			for k, centre := range p.centres {
				z := (x[i] - centre[i]) / width
				p.terms[k+1] -= z * z / 2
			}
			continue
		}
		same, other := math.Log(width+(1-width)*float64(d.Len())), math.Log(width)
		for k, centre := range p.centres {
			if centre[i] == x[i] {
				p.terms[k+1] += same
			} else {
				p.terms[k+1] += other
			}
		}
	}
	return floats.LogSumExp(p.terms)
}

// sample draws a point, from kernels that are wider by a factor.
func (p *parzen) sample(random *rand.Rand, factor float64) spec.Point {
	kernel := int(distuv.NewCategorical(p.weights, random).Rand())
	x := make(spec.Point, len(p.dimensions))
	for i, d := range p.dimensions {
		width := min(factor*p.widths[i], 1)
		switch {
		case kernel == 0, !d.ordered && random.Float64() < width:
			x[i] = random.Float64()
		case d.ordered:
			for x[i] = -1; x[i] < 0 || x[i] >= 1; {
				x[i] = p.centres[kernel-1][i] + width*random.NormFloat64()
			}
		default:
			x[i] = p.centres[kernel-1][i]
		}
		x[i] = d.coordinate(x[i])
	}
	return x
}
