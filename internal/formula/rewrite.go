package formula

import (
	"fmt"
	"slices"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/parser"

	"github.com/trainyard/trainyard/internal/yamltree"
)

// ref is one use of a dotted name.
type ref struct {
	path, rest []string
	slot       int
	// optional says that the name may be unknown, and missing that it is.
	optional, missing bool
	// spelled asks for the node rather than its meaning, as the value reaches the result untouched.
	spelled bool
}

type visitor func(*ast.Node)

func (v visitor) Visit(node *ast.Node) { v(node) }

type rewriter struct {
	source []rune
	refs   []*ref
	byNode map[ast.Node]*ref
	// own holds the identifiers that are not the file's names: functions, and variables from `let`.
	own  map[ast.Node]bool
	lets []string
	err  error
}

// rewrite turns names, and the operators that expr defines otherwise, into calls of our functions.
func rewrite(tree *parser.Tree, source string) ([]*ref, error) {
	w := rewriter{source: []rune(source), byNode: map[ast.Node]*ref{}, own: map[ast.Node]bool{}}
	ast.Walk(&tree.Node, visitor(w.survey))
	ast.Walk(&tree.Node, visitor(w.replace))
	w.keepSpelling(&tree.Node)
	return w.refs, w.err
}

func (w *rewriter) survey(node *ast.Node) {
	switch n := (*node).(type) {
	case *ast.VariableDeclaratorNode:
		w.lets = append(w.lets, n.Name)
	case *ast.CallNode:
		w.own[n.Callee] = true
		if name := n.Callee.String(); functions[name] == nil || name[0] == '$' {
			w.err = fmt.Errorf("there is no function %s", name)
		}
	}
}

func (w *rewriter) replace(node *ast.Node) {
	switch n := (*node).(type) {
	case *ast.IdentifierNode:
		if !w.own[n] && !slices.Contains(w.lets, n.Value) {
			r := &ref{path: []string{n.Value}}
			*node = &ast.CallNode{Callee: &ast.ConstantNode{Value: r.read}, Arguments: []ast.Node{&ast.IdentifierNode{Value: "$env"}}}
			w.refs, w.byNode[*node] = append(w.refs, r), r
		}
	case *ast.MemberNode:
		if key, named := n.Property.(*ast.StringNode); named && w.byNode[n.Node] != nil {
			r := w.byNode[n.Node]
			r.path, r.optional = append(r.path, key.Value), r.optional || n.Optional
			*node = n.Node
		}
	case *ast.ChainNode:
		if w.byNode[n.Node] != nil {
			*node = n.Node
		}
	case *ast.BinaryNode:
		switch n.Operator {
		case "/":
			*node = call("$divide", n.Left, n.Right)
		case "%":
			*node = call("$remainder", n.Left, n.Right)
		case "??":
			w.allowUnknown(n.Left)
		}
	case *ast.CallNode:
		for i := range n.Arguments {
			w.keepSpelling(&n.Arguments[i])
		}
	}
}

func (w *rewriter) allowUnknown(node ast.Node) {
	if r := w.byNode[node]; r != nil {
		r.optional = true
	} else if n, ok := node.(*ast.BinaryNode); ok && n.Operator == "??" {
		w.allowUnknown(n.Right)
	}
}

// keepSpelling marks the values that pass through node unchanged.
func (w *rewriter) keepSpelling(node *ast.Node) {
	if r := w.byNode[*node]; r != nil {
		r.spelled = true
		return
	}
	switch n := (*node).(type) {
	case *ast.ConditionalNode:
		// In `a ?: b` the first branch is also the condition.
		if n.Exp1 != n.Cond {
			w.keepSpelling(&n.Exp1)
		}
		w.keepSpelling(&n.Exp2)
	case *ast.BinaryNode:
		if n.Operator == "??" {
			w.keepSpelling(&n.Left)
			w.keepSpelling(&n.Right)
		}
	case *ast.ArrayNode:
		for i := range n.Nodes {
			w.keepSpelling(&n.Nodes[i])
		}
	case *ast.MemberNode:
		w.keepSpelling(&n.Node)
		*node = call("$index", n.Node, n.Property)
	case *ast.FloatNode:
		typed := yamltree.Plain(string(w.source[n.Location().From:n.Location().To]), yamltree.Pos{})
		if typed.Value == n.Value {
			*node = call("$same", &ast.ConstantNode{Value: typed})
		}
	}
}

func call(name string, args ...ast.Node) ast.Node {
	return &ast.CallNode{Callee: &ast.IdentifierNode{Value: name}, Arguments: args}
}
