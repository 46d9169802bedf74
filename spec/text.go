package spec

import (
	"errors"
	"fmt"
	"strings"

	"github.com/trainyard/trainyard/internal/bashfill"
	"github.com/trainyard/trainyard/internal/formula"
	"github.com/trainyard/trainyard/internal/yamltree"
)

// text is a string with expressions in it.
type text struct {
	path              string
	node              *yamltree.Node
	literals, sources []string
	// exprs has nil for an expression in a bash comment.
	exprs []*formula.Expr
	reads []int
	// script is set where the string is bash.
	script *bashfill.Script
	// optional says that a missing value removes the key, rather than being a mistake.
	optional, failed bool
}

func (p *program) compileTexts(at *place) bool {
	n := at.node
	if p.texts[n] == nil && n.Is(yamltree.Scalar) && yamltree.HasExpr(n.Text) {
		p.compileText(at, nil).optional = true
	}
	for _, item := range n.Items {
		if p.compileTexts(at.holding(item)) {
			p.live[n] = true
		}
	}
	for _, key := range n.Keys() {
		if p.compileTexts(at.key(key)) {
			p.live[n] = true
		}
	}
	return p.live[n]
}

func (p *program) compileScript(at *place) {
	if at.node.Is(yamltree.Scalar) {
		t := p.compileText(at, bashfill.Compile)
		t.optional = t.whole()
		if at.name == "wrap" && !t.failed {
			// The task's command is appended to it.
			last := len(t.sources)
			if s, err := bashfill.Compile(append(t.literals[:last:last], strings.TrimRight(t.literals[last], " \t\n")+" ", "")); err != nil || s.InComment(last) {
				at.fail("it goes in front of a command, so it can't end in a comment or a block")
			}
		}
	}
}

func (p *program) compileExpansion(at *place) {
	if at.node.Is(yamltree.Scalar) {
		p.compileText(at, bashfill.CompileText).optional = true
	}
}

func (p *program) compileText(at *place, asBash func([]string) (*bashfill.Script, error)) *text {
	t := &text{path: at.path(), node: at.node}
	p.texts[at.node], p.live[at.node] = t, true
	fail := func(err error) {
		p.problems.add(err)
		t.failed = true
	}
	var err error
	if t.literals, t.sources, err = yamltree.Split(at.node.Text); err != nil {
		fail(t.problem(t.lineOf(len(t.sources)), err))
		return t
	}
	if asBash != nil {
		var mistake *bashfill.Error
		if t.script, err = asBash(t.literals); errors.As(err, &mistake) {
			fail(t.problem(mistake.Line-1, err))
		}
	}
	t.exprs = make([]*formula.Expr, len(t.sources))
	for i, source := range t.sources {
		if t.script != nil && t.script.InComment(i) {
			continue
		}
		if t.exprs[i], err = formula.Compile(source, p.bind); err == nil {
			t.reads = append(t.reads, t.exprs[i].Slots...)
		} else if t.failed = true; !p.problems.full() {
			fail(t.exprProblem(i, err))
		}
	}
	return t
}

// whole reports whether the text is one expression and nothing else.
func (t *text) whole() bool {
	return len(t.sources) == 1 && t.literals[0] == "" && strings.TrimRight(t.literals[1], "\n") == ""
}

// lineOf counts the line breaks before expression i.
func (t *text) lineOf(i int) int {
	return strings.Count(strings.Join(t.literals[:i+1], "")+strings.Join(t.sources[:i], ""), "\n")
}

func (t *text) problem(line int, err error) Problem {
	pos := t.node.Pos
	if t.node.Block {
		pos.Line += 1 + line
	}
	return problemf(pos, "%s: %v", t.path, err)
}

// exprProblem blames expression i, unless the mistake is in a value that it read.
func (t *text) exprProblem(i int, err error) error {
	if errors.Is(err, errReported) || errors.As(err, &Problem{}) {
		return err
	}
	return t.problem(t.lineOf(i), fmt.Errorf("${{%s}}: %w", t.sources[i], err))
}

func (t *text) eval(f *frame) (*yamltree.Node, error) {
	if t.failed {
		return nil, errReported
	}
	values, size := make([][]string, len(t.exprs)), 0
	for i, expr := range t.exprs {
		if expr == nil {
			continue
		}
		value, err := expr.Eval(f)
		switch {
		case err != nil:
			return nil, t.exprProblem(i, err)
		case value.Is(yamltree.Null) && t.optional:
			return &yamltree.Node{Pos: t.node.Pos}, nil
		case value.Is(yamltree.Null):
			return nil, t.exprProblem(i, errors.New("the value is missing; give a default with ??, or write words(...) to leave the word out"))
		case t.script == nil && t.whole():
			return computed(value, t.node.Pos), nil
		}
		values[i] = formula.Texts(value)
		for _, word := range values[i] {
			size += len(word)
		}
		if size > yamltree.MaxSize {
			return nil, t.exprProblem(i, errors.New("the text grows past the limit of 1 MiB"))
		}
	}
	return t.join(values)
}

func (t *text) join(values [][]string) (*yamltree.Node, error) {
	if t.script != nil {
		filled, err := t.script.Fill(values)
		if refusal := (*bashfill.HoleError)(nil); errors.As(err, &refusal) {
			return nil, t.exprProblem(refusal.Hole, err)
		}
		return yamltree.String(filled, t.node.Pos), nil
	}
	var joined strings.Builder
	for i, words := range values {
		joined.WriteString(t.literals[i] + strings.Join(words, " "))
	}
	joined.WriteString(t.literals[len(values)])
	if n := yamltree.Plain(joined.String(), t.node.Pos); n.Kind == yamltree.Scalar {
		return n, nil
	}
	return yamltree.String(joined.String(), t.node.Pos), nil
}

// computed copies a value to the place of the expression that gave it.
func computed(value *yamltree.Node, pos yamltree.Pos) *yamltree.Node {
	n := *value
	n.Pos, n.Computed, n.Block = pos, true, false
	return &n
}
