package spec

import (
	"errors"
	"math"
	"reflect"
	"strings"
	"time"

	"github.com/trainyard/trainyard/internal/formula"
	"github.com/trainyard/trainyard/internal/yamltree"
	"github.com/trainyard/trainyard/run"
)

// frame evaluates a program at one point.
type frame struct {
	p     *program
	t     *Template
	point Point
	trial int
	// rejected says that the point fails a constraint, so that an expression may fail without being a mistake.
	rejected bool
	// values keeps what no memo does.
	values map[int]*yamltree.Node
}

func (f *frame) id() run.ID {
	if f.trial > 0 {
		return f.t.ID.Trial(f.trial)
	}
	return f.t.ID
}

// Value gives a slot's value at this point.
func (f *frame) Value(id int) (*yamltree.Node, error) {
	s := f.p.slots[id]
	if s.failed {
		return nil, errReported
	}
	if s.swept && s.literal {
		return s.choices[int(f.point[s.axis])], nil
	}
	if s.memo.cells != nil {
		return s.memo.get(f.point, func() (*yamltree.Node, error) { return f.evaluate(s) })
	}
	if n, found := f.values[id]; found {
		return n, nil
	}
	n, err := f.evaluate(s)
	if err == nil {
		if f.values == nil {
			f.values = map[int]*yamltree.Node{}
		}
		f.values[id] = n
	}
	return n, err
}

func (f *frame) evaluate(s *slot) (n *yamltree.Node, err error) {
	switch {
	case s.compute != nil:
		n, err = s.compute(f)
	case s.members != nil:
		n = yamltree.NewMap(s.pos)
		for _, m := range s.members {
			value, err := f.Value(m.slot)
			if err != nil {
				return nil, err
			}
			if !value.Is(yamltree.Null) {
				n.Set(m.key, value)
			}
		}
	default:
		choice := 0
		if s.swept {
			choice = int(f.point[s.axis])
		}
		n = f.fill(s.choices[choice], func(_ *yamltree.Node, cause error) { err = cause })
	}
	switch {
	case err != nil:
		return nil, err
	case s.resource != nil:
		return asResource(s, n)
	case !n.Fits():
		return nil, problemf(s.pos, "%s: the value grows past the limit of 1 MiB", s.name)
	}
	return n, nil
}

// asResource checks a resource's value. In expressions a time counts as seconds, and a size as bytes.
func asResource(s *slot, n *yamltree.Node) (*yamltree.Node, error) {
	if n.Is(yamltree.Null) {
		if n = s.resource.fallback; s.resource.key == "gpus" {
			n = formula.Number(0)
		}
		if n == nil {
			return nil, nil
		}
	}
	var d decoder
	v, checked := reflect.New(s.resource.typ).Elem(), computed(n, s.pos)
	checked.Computed = false
	(&place{decoder: &d, name: s.name, node: checked}).into(v, s.resource)
	if len(d.problems) > 0 {
		return nil, d.problems[0]
	}
	switch value := v.Interface().(type) {
	case string:
		checked = yamltree.String(strings.ToLower(value), s.pos)
	case time.Duration:
		checked.Value = value.Seconds()
	default:
		checked.Value = int(v.Int())
	}
	return checked, nil
}

// fill gives n with its expressions evaluated. One that fails is replaced by a null, which goes to failed.
func (f *frame) fill(n *yamltree.Node, failed func(*yamltree.Node, error)) *yamltree.Node {
	if !f.p.live[n] {
		return n
	}
	filled := &yamltree.Node{Kind: n.Kind, Pos: n.Pos}
	if t := f.p.texts[n]; t != nil {
		value, err := t.eval(f)
		if err == nil {
			return value
		}
		filled.Kind = yamltree.Null
		failed(filled, err)
	}
	for _, item := range n.Items {
		filled.Items = append(filled.Items, f.fill(item, failed))
	}
	for key, field := range n.Fields() {
		value := f.fill(field, failed)
		// With its text gone, an {expand: ...} is gone too.
		if key == "expand" && value.Is(yamltree.Null) && f.p.texts[field] != nil && f.p.texts[field].script != nil {
			return value
		}
		filled.Set(key, value)
	}
	return filled
}

// job decodes and checks the job at this point. It gives as much of the job as it can, whatever the problems.
func (f *frame) job() (*Job, *place) {
	d := &decoder{dir: f.t.source.Dir}
	failed := func(n *yamltree.Node, err error) {
		if d.markFailed(n); !f.rejected {
			d.problems.add(err)
		}
	}
	tree := yamltree.NewMap(f.p.tree.Pos)
	for key, n := range f.p.tree.Fields() {
		switch key {
		case "params", "vars", "constraints", "resources":
		default:
			tree.Set(key, f.fill(n, failed))
		}
	}
	resources := yamltree.NewMap(f.p.slots[f.p.resources].pos)
	for _, m := range f.p.slots[f.p.resources].members {
		n, err := f.Value(m.slot)
		if err != nil {
			n = &yamltree.Node{}
			failed(n, err)
		}
		if n != nil {
			resources.Set(m.key, n)
		}
	}
	tree.Set("resources", resources)

	file, top := &jobFile{}, d.root(tree)
	top.decode(file)
	job := &file.Job
	job.Params = make(map[string]string, len(f.p.shown))
	for _, id := range f.p.shown {
		n, err := f.Value(id)
		if err != nil {
			failed(&yamltree.Node{}, err)
		} else if !n.Is(yamltree.Null) {
			job.Params[f.p.slots[id].name] = n.String()
		}
	}
	if err := f.bindMetrics(job); err != nil {
		failed(&yamltree.Node{}, err)
	}
	if backend, ok := section(job, f.t.Backend).(jobSection); ok {
		backend.checkJob(top, job)
	}
	return job, top
}

func (f *frame) resources() (Resources, error) {
	return f.p.resourcesMemo.get(f.point, func() (r Resources, err error) {
		n, err := f.Value(f.p.resources)
		if err == nil {
			new(decoder).root(n).decode(&r)
		}
		return r, err
	})
}

var errPoint = errors.New("the point does not lie on this campaign's axes")

func (p *program) holds(point Point) bool {
	if len(point) != len(p.axes) {
		return false
	}
	for i, x := range point {
		axis := &p.axes[i]
		if r := axis.Range; r != nil && r.Int && (x != math.Trunc(x) || x < r.Low || x > r.High) {
			return false
		}
		if axis.Range == nil && (x != math.Trunc(x) || x < 0 || x >= float64(len(axis.Values))) {
			return false
		}
	}
	return true
}
