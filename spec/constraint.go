package spec

import (
	"errors"
	"reflect"
	"slices"
	"strings"

	"github.com/trainyard/trainyard/internal/formula"
	"github.com/trainyard/trainyard/internal/yamltree"
)

// constraintKeys is a constraint as written.
type constraintKeys struct {
	Check   string `yaml:"check" help:"An expression that must be true"`
	When    string `yaml:"when" help:"The check applies only where this is true"`
	Message string `yaml:"message" help:"What to say of a point that fails"`
}

func (c *constraintKeys) fromText(text string) { c.Check = text }

func (c *constraintKeys) check(at *place) {
	if at.node.Is(yamltree.Map) {
		at.require("check")
	}
}

type constraint struct {
	pos         yamltree.Pos
	source      string
	check, when *formula.Expr
	message     *yamltree.Node
	reads       []int
	use         usage
	verdicts    memo[bool]
	reasons     memo[string]
}

func (p *program) compileConstraints(list *place) {
	for _, item := range list.node.AsList() {
		if item.Is(yamltree.Null) {
			continue
		}
		var keys constraintKeys
		at := list.holding(item)
		at.into(reflect.ValueOf(&keys).Elem(), &field{})
		if keys.Check == "" && item.Kind != yamltree.Scalar {
			continue
		}
		check := bareExpr(keys.Check)
		c := &constraint{pos: item.Pos, source: strings.Join(strings.Fields(check), " "), message: item.Get("message")}
		if c.check = p.compileExpr(at, check, p.bind); c.check == nil {
			continue
		}
		c.reads = c.check.Slots
		if keys.When != "" {
			if c.when = p.compileExpr(at, bareExpr(keys.When), p.bind); c.when == nil {
				continue
			}
			c.reads = slices.Concat(c.reads, c.when.Slots)
		}
		if c.message != nil {
			p.compileTexts(at.key("message"))
		}
		c.use = p.usageOf(c.reads)
		c.verdicts, c.reasons = newMemo[bool](p, c.use), newMemo[string](p, p.usageOf(slices.Concat(c.reads, p.readsOf(c.message))))
		p.constraints = append(p.constraints, c)
	}
}

// bareExpr drops ${{ }} from around a key that is an expression anyway.
func bareExpr(source string) string {
	source = strings.TrimSpace(source)
	if literals, exprs, err := yamltree.Split(source); err == nil && len(exprs) == 1 && literals[0]+literals[1] == "" {
		return strings.TrimSpace(exprs[0])
	}
	return source
}

func (p *program) compileExpr(at *place, source string, bind formula.Binder) *formula.Expr {
	expr, err := formula.Compile(source, bind)
	if err != nil && !p.problems.full() {
		at.fail("%s: %v", source, err)
	}
	return expr
}

// test reports whether the point passes. A constraint that can't be evaluated fails, and err says why.
func (c *constraint) test(f *frame) (passes bool, err error) {
	if c.when != nil {
		if applies, err := c.when.Test(f); !applies {
			return err == nil, err
		}
	}
	return c.check.Test(f)
}

// explain words a failure, with the values involved.
func (c *constraint) explain(f *frame) string {
	text := make([]byte, 0, 256)
	if message := f.fill(c.message, func(*yamltree.Node, error) {}); !message.Is(yamltree.Null) {
		text = append(text, strings.TrimSpace(message.String())...)
	} else {
		text = append(append(text, "needs "...), c.source...)
	}
	if _, err := c.test(f); err != nil {
		cause := Problem{Message: err.Error()}
		errors.As(err, &cause)
		text = append(append(text, ": "...), cause.Message...)
	}
	separator, end := " (", ""
	for _, id := range c.check.Slots {
		n, err := f.Value(id)
		if err != nil {
			continue
		}
		text = append(append(text, separator...), f.p.slots[id].name...)
		if separator, end = ", ", ")"; n.Is(yamltree.Null) {
			text = append(text, " is not set"...)
		} else {
			text = append(append(text, '='), n.String()...)
		}
	}
	return string(append(text, end...))
}

// firstFailed finds the first constraint that the point fails, or gives -1.
func (f *frame) firstFailed() int {
	for i, c := range f.p.constraints {
		passes, _ := c.verdicts.get(f.point, func() (bool, error) {
			passes, _ := c.test(f)
			return passes, nil
		})
		if !passes {
			return i
		}
	}
	return -1
}

// fixedRejections gives the failures of constraints that no axis can change.
func (f *frame) fixedRejections() Problems {
	var problems Problems
	blamed := map[int]bool{}
	for _, c := range f.p.constraints {
		// After one failure, another about the same values, or one that can't be evaluated, is most likely its echo.
		if len(c.use.axes) > 0 || slices.ContainsFunc(c.check.Slots, func(id int) bool { return blamed[id] }) {
			continue
		}
		if passes, err := c.test(f); !passes && !errors.Is(err, errReported) && (err == nil || len(problems) == 0) {
			problems.addf(c.pos, "%s", c.explain(f))
			for _, id := range c.check.Slots {
				blamed[id] = true
			}
		}
	}
	return problems
}
