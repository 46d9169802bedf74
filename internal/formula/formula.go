// Package formula compiles and evaluates the expressions of a job file. The language is expr's, with names
// bound when compiling, checked division, and values that keep their spelling while nothing computes with them.
package formula

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/checker"
	"github.com/expr-lang/expr/compiler"
	"github.com/expr-lang/expr/conf"
	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/parser"
	"github.com/expr-lang/expr/vm"

	"github.com/trainyard/trainyard/internal/yamltree"
)

// Binder finds the slot that a dotted name starts with. rest is the path within that slot's value.
type Binder func(path []string) (slot int, rest []string, err error)

// Scope gives the value in each slot.
type Scope interface {
	Value(slot int) (*yamltree.Node, error)
}

// Expr is a compiled expression. It is safe for concurrent use.
type Expr struct {
	// Slots lists what the expression reads, in order of first use.
	Slots   []int
	program *vm.Program
}

var config = sync.OnceValue(func() *conf.Config {
	c := conf.CreateNew()
	// Every trial and attempt must see the same value, on any machine.
	options := []expr.Option{expr.DisableBuiltin("now")}
	for name, function := range functions {
		options = append(options, expr.Function(name, function))
	}
	for _, option := range options {
		option(c)
	}
	return c
})

// Compile binds each name in source. An unknown name is an error, except to the left of `??` or with `?.`.
func Compile(source string, bind Binder) (*Expr, error) {
	if strings.TrimSpace(source) == "" {
		return nil, errors.New("the expression is empty")
	}
	tree, err := parser.ParseWithConfig(source, config())
	if err != nil {
		return nil, brief(err)
	}
	refs, err := rewrite(tree, source)
	if err != nil {
		return nil, err
	}
	e := &Expr{}
	for _, r := range refs {
		if r.slot, r.rest, err = bind(r.path); err != nil && !r.optional {
			return nil, err
		}
		if r.missing = err != nil; !r.missing && !slices.Contains(e.Slots, r.slot) {
			e.Slots = append(e.Slots, r.slot)
		}
	}
	if _, err := checker.Check(tree, config()); err != nil {
		return nil, brief(err)
	}
	if e.program, err = compiler.Compile(tree, config()); err != nil {
		return nil, brief(err)
	}
	return e, nil
}

var machines = sync.Pool{New: func() any { return new(vm.VM) }}

func (e *Expr) run(scope Scope) (any, error) {
	machine := machines.Get().(*vm.VM)
	defer machines.Put(machine)
	result, err := machine.Run(e.program, scope)
	if err != nil {
		return nil, brief(err)
	}
	return result, nil
}

// Eval gives the expression's value. An error from the scope comes back as it is.
func (e *Expr) Eval(scope Scope) (*yamltree.Node, error) {
	result, err := e.run(scope)
	if err != nil {
		return nil, err
	}
	n, err := NodeOf(result)
	if err == nil && !n.Fits() {
		return nil, errors.New("the value is larger than the limit of 1 MiB")
	}
	return n, err
}

// Test evaluates a condition.
func (e *Expr) Test(scope Scope) (bool, error) {
	result, err := e.run(scope)
	if err != nil {
		return false, err
	}
	if holds, ok := result.(bool); ok {
		return holds, nil
	}
	n, err := NodeOf(result)
	holds, ok := n.Native().(bool)
	if !ok {
		return false, cmp.Or(err, fmt.Errorf("it gives %s, not true or false", n))
	}
	return holds, nil
}

// brief drops expr's drawing of the source, as a problem takes one line.
func brief(err error) error {
	var located *file.Error
	switch {
	case !errors.As(err, &located):
		return err
	case located.Prev != nil:
		return located.Prev
	case strings.Contains(located.Message, "<nil>"), strings.Contains(located.Message, "is nil"):
		return errMissing
	}
	message, _, _ := strings.Cut(located.Message, "\n")
	return errors.New(message)
}
