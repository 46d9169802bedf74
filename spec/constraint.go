package spec

import (
	"cmp"
	"errors"
	"reflect"
	"slices"
	"strings"

	"github.com/trainyard/trainyard/internal/formula"
	"github.com/trainyard/trainyard/internal/yamltree"
)

// constraintKeys is a constraint as written.
type constraintKeys struct {
	Check   string `yaml:"check"`
	When    string `yaml:"when"`
	Message string `yaml:"message"`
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
	use         usage
	memo        memo[string]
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
		c := &constraint{pos: item.Pos, source: bareExpr(keys.Check), message: item.Get("message")}
		c.check, c.when = p.compileExpr(at, c.source, p.bind), p.compileExpr(at, cmp.Or(bareExpr(keys.When), "true"), p.bind)
		if c.message != nil {
			p.compileTexts(at.key("message"))
		}
		if c.check != nil && c.when != nil {
			c.use = p.usageOf(slices.Concat(c.check.Slots, c.when.Slots, p.readsOf(c.message)))
			c.memo = newMemo[string](p, c.use)
			p.constraints = append(p.constraints, c)
		}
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

// test gives the reason why the point fails, or "". A constraint that can't be evaluated fails, and
// err then says why.
func (c *constraint) test(f *frame) (rejection string, err error) {
	holds := true
	applies, err := c.when.Test(f)
	if applies {
		holds, err = c.check.Test(f)
	}
	if holds && err == nil {
		return "", nil
	}
	var text strings.Builder
	if message := f.fill(c.message, func(*yamltree.Node, error) {}); !message.Is(yamltree.Null) {
		text.WriteString(strings.TrimSpace(message.String()))
	} else {
		text.WriteString("needs " + strings.Join(strings.Fields(c.source), " "))
	}
	if err != nil {
		cause := Problem{Message: err.Error()}
		errors.As(err, &cause)
		text.WriteString(": " + cause.Message)
	}
	var values []string
	for _, id := range c.check.Slots {
		if n, err := f.Value(id); err == nil && n.Is(yamltree.Null) {
			values = append(values, f.p.slots[id].name+" is not set")
		} else if err == nil {
			values = append(values, f.p.slots[id].name+"="+n.String())
		}
	}
	if len(values) > 0 {
		text.WriteString(" (" + strings.Join(values, ", ") + ")")
	}
	return text.String(), err
}

// reject finds the first constraint that the point fails, or gives -1.
func (f *frame) reject() (index int, rejection string) {
	for i, c := range f.p.constraints {
		rejection, _ := c.memo.get(f.point, func() (string, error) {
			rejection, _ := c.test(f)
			return rejection, nil
		})
		if rejection != "" {
			return i, rejection
		}
	}
	return -1, ""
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
		if rejection, err := c.test(f); rejection != "" && !errors.Is(err, errReported) && (err == nil || len(problems) == 0) {
			problems.addf(c.pos, "%s", rejection)
			for _, id := range c.check.Slots {
				blamed[id] = true
			}
		}
	}
	return problems
}
