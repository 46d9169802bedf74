package run

import (
	"math"
	"strconv"
	"strings"
)

// Number is a metric's value. JSON has no NaN or infinity, so those are written as the strings
// "NaN", "+Inf" and "-Inf".
type Number float64

// Finite reports whether n can be ranked.
func (n Number) Finite() bool {
	return !math.IsNaN(float64(n)) && !math.IsInf(float64(n), 0)
}

// String gives six significant digits, for people.
func (n Number) String() string {
	return strconv.FormatFloat(float64(n), 'g', 6, 64)
}

// MarshalJSON keeps every digit.
func (n Number) MarshalJSON() ([]byte, error) {
	text := strconv.FormatFloat(float64(n), 'g', -1, 64)
	if !n.Finite() {
		text = `"` + text + `"`
	}
	return []byte(text), nil
}

// UnmarshalJSON reads what MarshalJSON wrote.
func (n *Number) UnmarshalJSON(data []byte) error {
	value, err := strconv.ParseFloat(strings.Trim(string(data), `"`), 64)
	*n = Number(value)
	return err
}

// Metrics holds a job's figures by name.
type Metrics map[string]Number

// Sample is one point of a metric's series. Step is the step that the pattern captured,
// or else the sample's position, counted from 1.
type Sample struct {
	Metric string  `json:"metric"`
	Step   float64 `json:"step"`
	Value  Number  `json:"value"`
}

// Goal is the metric that ranks a campaign's trials. The zero Goal ranks nothing.
type Goal struct {
	Metric   string `json:"metric"`
	Maximize bool   `json:"maximize,omitempty"`
}

// Loss turns a value of the goal's metric into one where less is better.
func (g Goal) Loss(value Number) float64 {
	if g.Maximize {
		return -float64(value)
	}
	return float64(value)
}

// Score gives the loss of a trial with these metrics. ok is false if the goal is missing or not finite.
func (g Goal) Score(metrics Metrics) (loss float64, ok bool) {
	value, found := metrics[g.Metric]
	return g.Loss(value), found && value.Finite()
}
