package spec

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/trainyard/trainyard/internal/formula"
	"github.com/trainyard/trainyard/internal/yamltree"
	"github.com/trainyard/trainyard/run"
)

// metricName strips the prefix that reaches a metric whose name is not a word, as in metrics["val/loss"].
func metricName(name string) string { return strings.TrimPrefix(name, "metrics.") }

// compileMetrics checks each `expr`. In it, a metric's name hides a param's.
func (p *program) compileMetrics(all *place) {
	p.metricInputs = map[string]map[string]int{}
	uses := map[string][]string{}
	for _, name := range all.node.Keys() {
		at := all.key(name, "expr")
		if !at.node.Is(yamltree.Scalar) {
			continue
		}
		inputs := map[string]int{}
		p.metricInputs[name] = inputs
		p.compileExpr(at, bareExpr(at.node.Text), func(path []string) (int, []string, error) {
			used := strings.Join(path, ".")
			if other := metricName(used); other != name && all.key(other).given() {
				uses[name] = append(uses[name], other)
				return 0, nil, nil
			}
			id, rest, err := p.bind(path)
			if near := nearest(used, all.node.Keys()); err != nil && near != "" && near != name {
				err = fmt.Errorf("unknown name %s; did you mean %s?", used, near)
			}
			if err == nil && len(rest) > 0 {
				err = fmt.Errorf("%s is part of a value; give it a name under vars", used)
			}
			if err == nil {
				inputs[used] = id
			}
			return id, nil, err
		})
	}
	// Whatever is left after peeling off the metrics that use no other lies on a cycle, or uses one.
	for before := -1; before != len(uses); {
		before = len(uses)
		maps.DeleteFunc(uses, func(_ string, others []string) bool {
			return !slices.ContainsFunc(others, func(other string) bool { return uses[other] != nil })
		})
	}
	if names := sortedKeys(uses); len(names) > 0 {
		all.key(names[0], "expr").fail("these metrics are defined by one another, in a cycle: %s", strings.Join(names, ", "))
	}
}

// bindMetrics gives each derived metric the values that it reads, so that the job alone can work it out.
func (f *frame) bindMetrics(job *Job) error {
	for name, inputs := range f.p.metricInputs {
		metric := job.Metrics[name]
		metric.Expr, metric.Inputs = bareExpr(f.p.tree.Get("metrics", name, "expr").Text), map[string]any{}
		for used, id := range inputs {
			n, err := f.Value(id)
			if err != nil {
				return err
			}
			metric.Inputs[used] = n.Native()
		}
		if job.Metrics != nil {
			job.Metrics[name] = metric
		}
	}
	return nil
}

// derivation is a compiled `expr`, whose slots are the names that it reads.
type derivation struct {
	expr  *formula.Expr
	names []string
}

var lastDerivations recent[*derivation]

// Derive gives the metrics that were read, and with them each `expr` metric that has all its inputs.
func (j *Job) Derive(read run.Metrics) run.Metrics {
	all := make(run.Metrics, len(j.Metrics))
	maps.Copy(all, read)
	tried := map[string]bool{}
	var derive func(name string)
	derive = func(name string) {
		metric := j.Metrics[name]
		if metric.Expr == "" || tried[name] {
			return
		}
		tried[name] = true
		delete(all, name)
		d, err := lastDerivations.get(metric.Expr, func() (d *derivation, err error) {
			d = &derivation{}
			d.expr, err = formula.Compile(metric.Expr, func(path []string) (int, []string, error) {
				d.names = append(d.names, strings.Join(path, "."))
				return len(d.names) - 1, nil, nil
			})
			return d, err
		})
		if err != nil {
			return
		}
		for _, used := range d.names {
			derive(metricName(used))
		}
		if n, err := d.expr.Eval(metricScope{d.names, metric.Inputs, all}); err == nil {
			if value, isNumber := n.Number(); isNumber {
				all[name] = run.Number(value)
			}
		}
	}
	for name := range j.Metrics {
		derive(name)
	}
	return all
}

type metricScope struct {
	names   []string
	inputs  map[string]any
	metrics run.Metrics
}

func (s metricScope) Value(slot int) (*yamltree.Node, error) {
	if input, found := s.inputs[s.names[slot]]; found {
		return formula.NodeOf(input)
	}
	if value, found := s.metrics[metricName(s.names[slot])]; found {
		return formula.Number(float64(value)), nil
	}
	return nil, nil
}
