package spec

import (
	"encoding/json"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/trainyard/trainyard/internal/yamltree"
)

// jobFile is every key of a job file.
type jobFile struct {
	Job         `yaml:",inline"`
	Extends     []string         `yaml:"extends" help:"Presets or files to build on"`
	Params      json.RawMessage  `yaml:"params" help:"Values for expressions and overrides; a list or a range is swept"`
	Vars        json.RawMessage  `yaml:"vars" help:"Like params, but left out of overrides"`
	Constraints []constraintKeys `yaml:"constraints" help:"Conditions that a point must meet to be run"`
}

// program is a merged job file, compiled once so that each point is cheap.
type program struct {
	decoder
	tree *yamltree.Node

	slots []*slot
	names map[string]int
	// params lists the slots of `overrides`, and shown those of Job.Params.
	params, shown []int
	resources     int

	axes    []Axis
	axisPos []yamltree.Pos

	texts map[*yamltree.Node]*text
	// live holds the nodes that have an expression in them or below them.
	live        map[*yamltree.Node]bool
	constraints []*constraint
	// metricInputs gives the slots that each derived metric reads, by the names that it uses.
	metricInputs map[string]map[string]int

	resourcesMemo memo[Resources]
	memoRoom      int
}

// usage says what a value depends on.
type usage struct {
	axes []int
	// run stands for the id, user or start of the run, and id for the id alone, which differs between trials.
	run, id bool
}

func (u *usage) include(other usage) {
	u.axes = append(u.axes, other.axes...)
	slices.Sort(u.axes)
	u.axes = slices.Compact(u.axes)
	u.run, u.id = u.run || other.run, u.id || other.id
}

// compile always gives a program. What has a mistake is noted in its problems, and fails quietly from then on.
func compile(tree *yamltree.Node) *program {
	p := &program{tree: tree, names: map[string]int{}, texts: map[*yamltree.Node]*text{}, live: map[*yamltree.Node]bool{}, memoRoom: 1 << 20}
	top := p.root(tree)
	p.declareAll(top)
	for key, n := range tree.Fields() {
		switch key {
		case "constraints":
		case "setup", "wrap", "run":
			p.compileScript(top.key(key))
		case "metrics":
			// An `expr` is evaluated when the job has run, even if it is written within ${{ }}.
			for _, metric := range n.Fields() {
				if expr := metric.Get("expr"); expr != nil {
					p.texts[expr] = &text{}
				}
			}
			p.compileTexts(top.key(key))
		case "env":
			for _, name := range n.Keys() {
				p.compileExpansion(top.key(key, name, "expand"))
			}
			p.compileTexts(top.key(key))
		default:
			p.compileTexts(top.key(key))
		}
	}
	secrets := p.slots[p.own("secrets")].choices[0]
	p.live[secrets] = p.live[tree.Get("secrets")]

	states := make([]visit, len(p.slots))
	for id := range p.slots {
		p.trace(id, states, nil)
	}
	p.resourcesMemo = newMemo[Resources](p, p.slots[p.resources].use)
	p.compileConstraints(top.key("constraints"))
	p.compileMetrics(top.key("metrics"))
	return p
}

type visit uint8

const (
	unvisited visit = iota
	visiting
	visited
)

// trace works out what a slot depends on, and refuses cycles.
func (p *program) trace(id int, states []visit, chain []int) {
	s := p.slots[id]
	switch states[id] {
	case visited:
		return
	case visiting:
		var names []string
		for _, link := range append(chain[slices.Index(chain, id):], id) {
			names = append(names, p.slots[link].name)
		}
		p.problems.addf(s.pos, "%s is defined by itself, in a cycle: %s", s.name, strings.Join(names, " → "))
		s.failed = true
		return
	}
	states[id] = visiting
	reads := slices.Clone(s.reads)
	for _, m := range s.members {
		reads = append(reads, m.slot)
	}
	s.literal = s.choices != nil && s.resource == nil
	for _, choice := range s.choices {
		s.literal = s.literal && !p.live[choice]
		reads = append(reads, p.readsOf(choice)...)
	}
	if s.swept {
		s.use.axes = []int{s.axis}
	}
	for _, read := range reads {
		p.trace(read, states, append(chain, id))
		s.use.include(p.slots[read].use)
	}
	s.memo = newMemo[*yamltree.Node](p, s.use)
	states[id] = visited
}

// readsOf lists the slots that the expressions in and below n read.
func (p *program) readsOf(n *yamltree.Node) []int {
	var reads []int
	n.Walk(func(n *yamltree.Node) {
		if t := p.texts[n]; t != nil {
			reads = append(reads, t.reads...)
		}
	})
	return reads
}

func (p *program) usageOf(reads []int) usage {
	var use usage
	for _, id := range reads {
		use.include(p.slots[id].use)
	}
	return use
}

// memo keeps a result for each combination of the axes that it depends on. Those are few, so a grid of a
// million points evaluates most expressions a few hundred times.
type memo[T any] struct {
	axes, strides []int
	lows          []float64
	cells         []atomic.Pointer[T]
}

// newMemo gives a memo that keeps nothing if the combinations are too many.
func newMemo[T any](p *program, use usage) memo[T] {
	const most = 1 << 16
	m, size := memo[T]{axes: use.axes}, 1
	for _, axis := range use.axes {
		m.strides, m.lows = append(m.strides, size), append(m.lows, p.axes[axis].Nth(0))
		if size *= min(p.axes[axis].Len(), most+1); size > most {
			break
		}
	}
	if use.run || size == 0 || size > min(most, p.memoRoom) {
		return memo[T]{}
	}
	p.memoRoom -= size
	m.cells = make([]atomic.Pointer[T], size)
	return m
}

func (m *memo[T]) cell(point Point) *atomic.Pointer[T] {
	if m.cells == nil {
		return nil
	}
	index := 0
	for i, axis := range m.axes {
		index += int(point[axis]-m.lows[i]) * m.strides[i]
	}
	return &m.cells[index]
}

func (m *memo[T]) get(point Point, compute func() (T, error)) (T, error) {
	cell := m.cell(point)
	if cell == nil {
		return compute()
	}
	if kept := cell.Load(); kept != nil {
		return *kept, nil
	}
	result, err := compute()
	if err == nil {
		cell.Store(new(result))
	}
	return result, err
}
