package sweep

import (
	"math"
	"slices"
	"sort"
	"sync"

	"github.com/trainyard/trainyard/run"
	"github.com/trainyard/trainyard/spec"
)

const (
	defaultFactor = 3
	// graceSamples is how many samples it takes to see whether a curve is bending.
	graceSamples = 3
)

// Rung records a trial's comparison with the others at one step.
type Rung struct {
	Trial int `json:"trial"`
	// Rung counts the comparisons from 0, and Step is where this one is due.
	Rung int     `json:"rung"`
	Step float64 `json:"step"`
	// Value is the best of the second half of the way here, which spares a noisy trial, unless the last is not finite.
	Value run.Number `json:"value"`
	// Spread is the range of the trial's values so far, and Slowing says that it improves less quickly than it did.
	Spread  run.Number `json:"spread,omitempty"`
	Slowing bool       `json:"slowing,omitempty"`
	Stop    bool       `json:"stop,omitempty"`
}

// Halving is asynchronous successive halving. At the steps grace, grace×factor, grace×factor² and so on, a
// trial goes on only if it is among the best 1/factor of those that have come so far. NaN is worst.
//
// With no grace given, the first comparison is at the third sample. That may be in the warm-up, where the
// order of the trials means little, so a comparison counts only once most trials' curves have begun to
// flatten. Until then it stops only trials that are far behind.
//
// A Halving is safe for concurrent use.
type Halving struct {
	goal   run.Goal
	factor int
	// cautious means that the user gave no grace.
	cautious bool

	mu     sync.Mutex
	grace  float64
	fields map[int]*field
	curves map[int]*curve
}

// field holds the trials that have reached one rung.
type field struct {
	losses  []float64 // sorted
	leader  Rung
	slowing int
}

// curve is what is remembered of one trial's series.
type curve struct {
	rungs   []Rung
	samples int
	// middle is the last sample in the first half of the way to the next rung.
	first, middle, last reading
	// recent is the least loss since middle.
	low, high, recent float64
}

type reading struct{ step, loss float64 }

// NewHalving starts with no trials.
func NewHalving(config spec.EarlyStop) *Halving {
	h := &Halving{
		goal: run.Goal{Metric: config.Metric, Maximize: config.Maximize}, factor: config.Factor,
		grace: config.Grace, cautious: config.Grace <= 0, fields: map[int]*field{}, curves: map[int]*curve{},
	}
	if h.factor < 2 {
		h.factor = defaultFactor
	}
	return h
}

// Observe takes a trial's next sample, of any metric, and says whether to stop the trial. reached holds the
// new rung, if any, to be saved for Restore. A series may be observed again, and gets the same decisions.
func (h *Halving) Observe(trial int, s run.Sample) (stop bool, reached []Rung) {
	if s.Metric != h.goal.Metric || !run.Number(s.Step).Finite() {
		return false, nil
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	c, now := h.curve(trial), reading{s.Step, h.loss(s.Value)}
	if c.add(now) {
		if h.grace <= 0 && c.samples >= graceSamples && s.Step > 0 {
			h.grace = s.Step
		}
		// A sample that is past several rungs stands for the last only, or one value would be halved many times.
		rung, due, next := h.rungAt(s.Step)
		if last := c.lastRung(); rung > last.Rung && !last.Stop {
			r := Rung{Trial: trial, Rung: rung, Step: due, Value: s.Value, Spread: run.Number(c.high - c.low), Slowing: c.slowing(rung)}
			if s.Value.Finite() {
				r.Value = run.Number(h.goal.Loss(run.Number(c.recent))) // Loss is its own inverse
			}
			r.Stop = h.outclassed(r)
			h.record(r)
			reached = []Rung{r}
		}
		if c.samples <= 2 || s.Step <= (c.first.step+next)/2 {
			c.middle, c.recent = now, math.Inf(1)
		}
	}
	last := c.lastRung()
	return last.Stop && s.Step >= last.Step, reached
}

// Restore takes back a rung that Observe gave before a restart. Repeats are ignored.
func (h *Halving) Restore(r Rung) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.cautious && len(h.fields) == 0 {
		h.grace = r.Step / math.Pow(float64(h.factor), float64(r.Rung))
	}
	if !slices.ContainsFunc(h.curve(r.Trial).rungs, func(known Rung) bool { return known.Rung == r.Rung }) {
		h.record(r)
	}
}

func (h *Halving) curve(trial int) *curve {
	if h.curves[trial] == nil {
		h.curves[trial] = &curve{}
	}
	return h.curves[trial]
}

func (h *Halving) loss(value run.Number) float64 {
	if !value.Finite() {
		return math.Inf(1)
	}
	return h.goal.Loss(value)
}

// rungAt gives the last rung that is due by a step, or -1, with its step and that of the next.
func (h *Halving) rungAt(step float64) (rung int, due, next float64) {
	for rung, next = -1, h.grace; 0 < next && next <= step; rung++ {
		due, next = next, next*float64(h.factor)
	}
	return rung, due, next
}

// outclassed compares a trial with those that reached the rung before it. Ties go on.
func (h *Halving) outclassed(r Rung) bool {
	f, loss := h.fields[r.Rung], h.loss(r.Value)
	if f == nil {
		return false
	}
	if math.IsInf(loss, 1) {
		return f.losses[0] < loss
	}
	n := len(f.losses) + 1
	cutoff := f.losses[(n-1)/h.factor]
	if n < h.factor || loss <= cutoff {
		return false
	}
	return !h.cautious || 2*f.slowing > len(f.losses) || loss-cutoff > 2*float64(f.leader.Spread)
}

func (h *Halving) record(r Rung) {
	c := h.curve(r.Trial)
	c.rungs = append(c.rungs, r)
	slices.SortFunc(c.rungs, func(a, b Rung) int { return a.Rung - b.Rung })
	if h.fields[r.Rung] == nil {
		h.fields[r.Rung] = &field{}
	}
	f, loss := h.fields[r.Rung], h.loss(r.Value)
	place := sort.SearchFloat64s(f.losses, loss)
	if f.losses = slices.Insert(f.losses, place, loss); place == 0 {
		f.leader = r
	}
	if r.Slowing {
		f.slowing++
	}
}

// add reports whether a reading is new: other ranks, and a log that is read again, repeat steps.
func (c *curve) add(now reading) bool {
	if c.samples == 0 {
		c.first, c.low, c.high, c.recent = now, now.loss, now.loss, now.loss
	} else if now.step <= c.last.step {
		return false
	}
	c.samples, c.recent = c.samples+1, min(c.recent, now.loss)
	c.last, c.low, c.high = now, min(c.low, now.loss), max(c.high, now.loss)
	return true
}

func (c *curve) lastRung() Rung {
	if len(c.rungs) == 0 {
		return Rung{Rung: -1}
	}
	return c.rungs[len(c.rungs)-1]
}

// slowing compares the pace of the second half of the curve with that of the first. Any smooth curve looks
// straight at its start, so the first rungs ask for a clear bend, and later ones only that it not speed up.
func (c *curve) slowing(rung int) bool {
	limit := 0.75
	if rung >= 2 {
		limit = 1.05
	}
	pace := func(from, to reading) float64 { return (from.loss - to.loss) / (to.step - from.step) }
	return c.samples >= graceSamples && math.Abs(pace(c.middle, c.last)) <= limit*pace(c.first, c.middle)
}
