package sweep

import (
	"iter"
	"runtime"

	"github.com/dustin/go-humanize"
	"golang.org/x/sync/errgroup"

	"github.com/trainyard/trainyard/spec"
)

// Plan is what a job file would run. A lone job is a plan of one point. For a random or adaptive search,
// which draws again in place of a rejected point, Points and Accepted are the number of trials.
type Plan struct {
	Points, Accepted, Rejected int
	// GPUHours is the most that first attempts can cost, and MostGPUHours that with every retry allowance and
	// checkpoint.max_time used. Neither is above the budget.
	GPUHours, MostGPUHours float64
	// Unbounded says that there are GPUs but no time limit. Endless says that a job resumes from checkpoints
	// with neither max_time nor a budget, which MostGPUHours leaves out.
	Unbounded, Endless bool
	// Adaptive says that the points depend on results, so that All has none to list.
	Adaptive bool
	// Reasons groups the rejections by the first constraint that each point fails.
	Reasons []Reason

	template *spec.Template
	// at writes point i into the space given.
	at func(space spec.Point, i int) spec.Point
	// failed holds the constraint that each point fails, or -1.
	failed []int32
}

// Reason is a constraint and the points that it rejects.
type Reason struct {
	Constraint string `json:"constraint"`
	Count      int    `json:"count"`
	Example    string `json:"example"`
}

// Entry is a point of a plan. Number is 0 if it is rejected.
type Entry struct {
	Number   int
	Point    spec.Point
	Rejected string
}

// NewPlan checks every point. It refuses a grid past MaxPoints; see Runnable for the other limits.
func NewPlan(t *spec.Template) (*Plan, error) {
	p, base := &Plan{template: t}, t.Base()
	choose := p.chooseGrid
	if base.Sweep.Search != spec.Grid && len(t.Axes()) > 0 {
		choose = p.chooseRandom
	}
	if err := choose(base.Sweep); err != nil {
		return nil, err
	}

	p.failed = make([]int32, p.Points)
	parts := make([]tally, min(runtime.GOMAXPROCS(0), 1+p.Points/1000))
	var group errgroup.Group
	for i := range parts {
		group.Go(func() error { return parts[i].count(p, base, i*p.Points/len(parts), (i+1)*p.Points/len(parts)) })
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	p.sum(parts)
	if budget := base.Sweep.Budget.GPUHours; budget > 0 {
		if p.Endless {
			p.MostGPUHours, p.Endless = budget, false
		}
		p.GPUHours, p.MostGPUHours = min(p.GPUHours, budget), min(p.MostGPUHours, budget)
	}
	return p, nil
}

// chooseGrid takes the whole grid, or with sweep.trials as much of it as gives that many.
func (p *Plan) chooseGrid(settings spec.Sweep) error {
	g, err := newGrid(p.template)
	p.Points = g.points
	p.at = func(space spec.Point, i int) spec.Point { return setPoint(space, g.axes, i) }
	if err == nil && settings.Trials > 0 {
		_, end := take(p.template, g.sequence, Cursor{}, settings.Trials)
		p.Points = end.Next
	}
	return err
}

// chooseRandom also serves an adaptive search, for which random draws show how many points there are and what they cost.
func (p *Plan) chooseRandom(settings spec.Sweep) error {
	order := func() sequence { return randomOrder(p.template.Axes(), settings.Seed, 0) }
	trials, _ := take(p.template, order(), Cursor{}, settings.Trials)
	if len(trials) == 0 {
		first, _ := order()(0)
		return refusal("every point is rejected, for instance: %s", p.template.Check(first))
	}
	p.Points, p.Adaptive = len(trials), settings.Search == spec.TPE
	p.at = func(space spec.Point, i int) spec.Point { return append(space[:0], trials[i].Point...) }
	return nil
}

// tally is the sums over part of a plan.
type tally struct {
	reasons []Reason
	// first and most are sums of GPU-hours, and dearest holds the largest term of each.
	first, most        float64
	dearest            [2]float64
	unbounded, endless bool
}

func (s *tally) count(p *Plan, job *spec.Job, from, to int) error {
	t := p.template
	s.reasons = make([]Reason, len(t.Constraints()))
	space, ownRetries := make(spec.Point, len(t.Axes())), t.Varies("retry") || t.Varies("checkpoint")
	for i := from; i < to; i++ {
		point := p.at(space, i)
		constraint := t.Failed(point)
		if p.failed[i] = int32(constraint); constraint >= 0 {
			if s.reasons[constraint].Count++; s.reasons[constraint].Example == "" {
				s.reasons[constraint].Example = t.Explain(constraint, point)
			}
			continue
		}
		resources, err := t.Resources(point)
		if err == nil && ownRetries {
			job, err = t.Resolve(1, point)
		}
		if err != nil {
			return err
		}
		if budget := job.Sweep.Budget.GPUHours; budget > 0 && resources.GPUHours(resources.Time) > budget {
			// Resolve words the refusal.
			_, err := t.Resolve(1, point)
			return err
		}
		s.add(resources, job)
	}
	return nil
}

func (s *tally) add(r spec.Resources, job *spec.Job) {
	first := r.GPUHours(r.Time)
	most := first * (1 + float64(job.Retry.Failures) + float64(job.Retry.Interruptions))
	if c := job.Checkpoint; c != nil && c.MaxTime > 0 {
		most = r.GPUHours(max(c.MaxTime, r.Time))
	} else if c != nil && r.GPUs > 0 {
		s.endless = true
	}
	s.unbounded = s.unbounded || r.GPUs > 0 && r.Time == 0
	s.first, s.most = s.first+first, s.most+most
	s.dearest = [2]float64{max(s.dearest[0], first), max(s.dearest[1], most)}
}

func (p *Plan) sum(parts []tally) {
	for i, constraint := range p.template.Constraints() {
		reason := Reason{Constraint: constraint}
		for _, part := range parts {
			if reason.Count += part.reasons[i].Count; reason.Example == "" {
				reason.Example = part.reasons[i].Example
			}
		}
		if reason.Count > 0 {
			p.Rejected, p.Reasons = p.Rejected+reason.Count, append(p.Reasons, reason)
		}
	}
	p.Accepted = p.Points - p.Rejected
	for _, part := range parts {
		p.Unbounded, p.Endless = p.Unbounded || part.unbounded, p.Endless || part.endless
		if p.Adaptive {
			// The search may settle on the dearest point.
			trials := float64(p.Accepted)
			p.GPUHours, p.MostGPUHours = max(p.GPUHours, trials*part.dearest[0]), max(p.MostGPUHours, trials*part.dearest[1])
		} else {
			p.GPUHours, p.MostGPUHours = p.GPUHours+part.first, p.MostGPUHours+part.most
		}
	}
}

// Runnable refuses a plan that has no trials, or too many.
func (p *Plan) Runnable() error {
	switch {
	case p.Accepted == 0:
		return refusal("every point is rejected, for instance: %s", p.Reasons[0].Example)
	case p.Accepted > MaxTrials:
		return refusal("the campaign has %s trials, past the limit of 100,000; sweep fewer values, or set sweep.search to random, with sweep.trials",
			humanize.Comma(int64(p.Accepted)))
	}
	return nil
}

// All yields each point in order, numbered as Draw numbers them.
func (p *Plan) All() iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		axes, number := len(p.template.Axes()), 0
		for i := range p.listed() {
			var entry Entry
			if axes > 0 {
				entry.Point = p.at(make(spec.Point, axes), i)
			}
			if entry.Rejected = p.template.Explain(int(p.failed[i]), entry.Point); entry.Rejected == "" {
				number++
				entry.Number = number
			}
			if !yield(entry) {
				return
			}
		}
	}
}

func (p *Plan) listed() int {
	if p.Adaptive {
		return 0
	}
	return p.Points
}
