package spec

import (
	"math"
	"strconv"

	"github.com/trainyard/trainyard/internal/formula"
	"github.com/trainyard/trainyard/internal/yamltree"
)

// Axis is one thing that a campaign sweeps: a list of values, or a range.
type Axis struct {
	Name string `json:"name"`
	// Values is for display. Paired values read as maps.
	Values []string `json:"values,omitempty"`
	Range  *Range   `json:"range,omitempty"`
}

// Range is the numbers from Low to High, both included.
type Range struct {
	Low  float64 `json:"low"`
	High float64 `json:"high"`
	Log  bool    `json:"log,omitempty"`
	Int  bool    `json:"int,omitempty"`
}

// Point holds, for each axis, the index of its value, or the value itself for a range. A lone job's is nil.
type Point []float64

// Len is the number of values, or 0 for a range of real numbers.
func (a Axis) Len() int {
	if a.Range != nil && a.Range.Int {
		return int(a.Range.High-a.Range.Low) + 1
	}
	return len(a.Values)
}

// Nth gives a point's coordinate for value i of Len.
func (a Axis) Nth(i int) float64 {
	if a.Range != nil {
		return a.Range.Low + float64(i)
	}
	return float64(i)
}

// At gives the coordinate that lies the fraction u along the axis, for u from 0 up to but not including 1.
func (a Axis) At(u float64) float64 {
	r := a.Range
	if r == nil || r.Int && !r.Log {
		return a.Nth(int(u * float64(a.Len())))
	}
	switch {
	case r.Int:
		return min(math.Floor(r.Low*math.Pow((r.High+1)/r.Low, u)), r.High)
	case r.Log:
		return min(r.Low*math.Pow(r.High/r.Low, u), r.High)
	}
	return r.Low + u*(r.High-r.Low)
}

// value gives what a trial gets for the coordinate x: enough digits to split the range a million ways.
func (r *Range) value(x float64) *yamltree.Node {
	if r.Int {
		return formula.Number(x)
	}
	digits := 6 + max(0, int(math.Log10(max(-r.Low, r.High)/(r.High-r.Low))))
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(x, 'g', min(digits, 15), 64), 64)
	return formula.Number(min(max(rounded, r.Low), r.High))
}

// form is what a map under params or vars stands for.
type form uint8

const (
	groupForm form = iota
	valueForm
	rangeForm
	requiredForm
)

func formOf(n *yamltree.Node) form {
	_, declares := n.Get("required").Native().(bool)
	switch count := len(n.Keys()); {
	case count == 1 && n.Get("value") != nil:
		return valueForm
	case n.Get("range").Is(yamltree.List):
		return rangeForm
	case declares && (count == 1 || count == 2 && n.Get("help") != nil):
		return requiredForm
	}
	return groupForm
}

// isGroup reports whether n gives dotted names.
func isGroup(n *yamltree.Node) bool { return n.Is(yamltree.Map) && formOf(n) == groupForm }

// rangeKeys is a range as written.
type rangeKeys struct {
	Range []float64 `yaml:"range" min:"-1e300" max:"1e300" help:"The ends, as [LOW, HIGH], both included"`
	Log   bool      `yaml:"log" help:"Draw on a log scale"`
	Int   bool      `yaml:"int" help:"Take whole numbers only"`
}

// readRange gives a usable range even after reporting a mistake.
func readRange(at *place) *Range {
	var keys rangeKeys
	before := len(at.problems)
	at.decode(&keys)
	switch ends := keys.Range; {
	case len(at.problems) > before:
	case len(ends) != 2 || ends[0] >= ends[1]:
		at.fail("write the range as [LOW, HIGH], with LOW less than HIGH")
	case keys.Log && (ends[0] <= 0 || math.IsInf(ends[1]/ends[0], 0)):
		at.fail("a log range must start above 0")
	case keys.Int && (ends[0] != math.Trunc(ends[0]) || ends[1] != math.Trunc(ends[1]) || max(-ends[0], ends[1]) > 1e15):
		at.fail("an int range needs whole numbers at its ends, of up to 15 digits")
	default:
		return &Range{Low: ends[0], High: ends[1], Log: keys.Log, Int: keys.Int}
	}
	return &Range{Low: 1, High: 2, Int: true}
}
