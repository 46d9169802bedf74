package verdict

import (
	"bytes"
	"math"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"

	"github.com/trainyard/trainyard/internal/logscan"
	"github.com/trainyard/trainyard/run"
	"github.com/trainyard/trainyard/spec"
)

// maxKept bounds a median's memory. Past it, the median is that of a uniform sample.
const maxKept = 1 << 17

// meter reduces one metric's samples to a number as they come.
type meter struct {
	name                  string
	metric                spec.Metric
	valueGroup, stepGroup int
	series
}

type series struct {
	node int
	// samples counts all samples, and count those that were not skipped.
	samples, count int
	reduced        float64
	kept           []float64
	random         rand.PCG
}

func (m *meter) chooseGroups(names []string) {
	m.stepGroup = slices.Index(names, "step")
	if m.valueGroup = slices.Index(names, "value"); m.valueGroup < 0 {
		// With no such group this gives 0, the whole match.
		m.valueGroup = 1 + slices.IndexFunc(names[1:], func(name string) bool { return name != "step" })
	}
}

// read takes a match as a sample, unless it holds no number or a lower node prints this metric too.
func (m *meter) read(node int, match logscan.Match) (run.Sample, bool) {
	value, ok := parseNumber(match.Group(m.valueGroup))
	if !ok || m.samples > 0 && node > m.node {
		return run.Sample{}, false
	}
	if node != m.node {
		m.series = series{node: node}
	}
	if m.samples++; m.samples > m.metric.Skip {
		m.add(value)
	}
	step, ok := parseNumber(match.Group(m.stepGroup))
	if !ok || !run.Number(step).Finite() {
		step = float64(m.samples)
	}
	return run.Sample{Metric: m.name, Step: step, Value: run.Number(value)}, true
}

func (m *meter) add(value float64) {
	m.count++
	switch m.metric.Reduce {
	case spec.Sum, spec.Mean:
		m.reduced += value
	case spec.Median:
		m.keep(value)
	case spec.First:
		if m.count == 1 {
			m.reduced = value
		}
	case spec.Min:
		if m.count == 1 || value < m.reduced || math.IsNaN(m.reduced) {
			m.reduced = value
		}
	case spec.Max:
		if m.count == 1 || value > m.reduced || math.IsNaN(m.reduced) {
			m.reduced = value
		}
	default:
		m.reduced = value
	}
}

func (m *meter) keep(value float64) {
	if len(m.kept) < maxKept {
		m.kept = append(m.kept, value)
	} else if i := m.random.Uint64() % uint64(m.count); i < maxKept {
		m.kept[i] = value
	}
}

func (m *meter) value() run.Number {
	switch m.metric.Reduce {
	case spec.Mean:
		return run.Number(m.reduced / float64(m.count))
	case spec.Median:
		// Sorting in place is quick the next time. NaN sorts first, and makes the median NaN as it does the mean.
		if slices.Sort(m.kept); math.IsNaN(m.kept[0]) {
			return run.Number(m.kept[0])
		}
		return run.Number((m.kept[(len(m.kept)-1)/2] + m.kept[len(m.kept)/2]) / 2)
	}
	return run.Number(m.reduced)
}

// number finds a number inside quotes, brackets or a call such as tensor(…), and before punctuation or a unit.
var number = regexp.MustCompile(`^(?:[\s"'\[]|[\w.]*\()*(?:([-+]?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?)(?:\D|$)|([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)|(?i:-?(nan)|([-+]?inf(?:inity)?))\b)`)

func parseNumber(text []byte) (float64, bool) {
	if len(text) == 0 {
		return 0, false
	}
	if value, err := strconv.ParseFloat(string(bytes.TrimRight(text, ",;|)]}")), 64); err == nil {
		return value, true
	}
	groups := number.FindSubmatch(text)
	if groups == nil {
		return 0, false
	}
	value, err := strconv.ParseFloat(string(bytes.ReplaceAll(bytes.Join(groups[1:], nil), []byte{','}, nil)), 64)
	return value, err == nil
}
