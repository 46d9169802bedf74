package bashfill

import (
	"strconv"
	"strings"
	"unicode/utf8"

	"mvdan.cc/sh/v3/syntax"
)

// survey finds each hole's place, and the edits that keep values apart from the text around them.
type survey struct {
	text  string
	holes []hole
	edits []edit
	err   *Error
	// parameterEnd is the offset just past the latest $name.
	parameterEnd int
}

type edit struct {
	from, to int
	text     string
}

// context is what a hole would be at some node of the script.
type context struct {
	hole
	inDocument, inBackticks bool
	// uncertain says that the parser and bash may not agree on what is quoted.
	uncertain bool
}

func (c context) in(p place) context {
	c.place, c.argument = p, false
	return c
}

func (c context) inArithmetic() context {
	c.numeric = true
	return c.in(arithmetic)
}

// command is the context within $(...) and its like, where quoting starts afresh.
func (c context) command(backticks bool) context {
	c.inBackticks = c.inBackticks || backticks
	c.hole = hole{place: bare, nested: c.inBackticks || c.inDocument}
	return c
}

func hasHole(text string) bool {
	return strings.ContainsFunc(text, func(r rune) bool { return r >= firstHole })
}

func offset(p syntax.Pos) int { return int(p.Offset()) }

func (s *survey) source(n syntax.Node) string {
	return s.text[offset(n.Pos()):min(max(offset(n.Pos()), offset(n.End())), len(s.text))]
}

func (s *survey) refuse(at int, message string) {
	if s.err == nil {
		s.err = &Error{1 + strings.Count(s.text[:at], "\n"), message}
	}
}

func (s *survey) children(parent syntax.Node, visit func(syntax.Node)) {
	syntax.Walk(parent, func(n syntax.Node) bool {
		if n != nil && n != parent {
			visit(n)
		}
		return n == parent
	})
}

func (s *survey) walk(node syntax.Node, c context) {
	switch n := node.(type) {
	case *syntax.Lit:
		s.mark(n.Value, c)
	case *syntax.CallExpr:
		for _, assign := range n.Assigns {
			s.checkWord(assign.Value)
		}
		for _, word := range n.Args {
			s.checkWord(word)
		}
	case *syntax.Comment:
		s.mark(n.Text, c.in(comment))
	case *syntax.SglQuoted:
		switch {
		case c.place != bare:
			// Within a quoted ${...} or arithmetic, single quotes are sometimes only characters.
			s.mark(n.Value, c.in(plainOnly))
		case n.Dollar:
			s.mark(n.Value, c.in(dollarQuoted))
		default:
			s.mark(n.Value, c.in(singleQuoted))
		}
	case *syntax.DblQuoted:
		if c.place != plainOnly {
			c = c.in(doubleQuoted)
		}
	case *syntax.CmdSubst:
		// Within quoted backticks bash turns \" into a real quote, and the parser does not.
		c.uncertain = c.uncertain || n.Backquotes && (c.place != bare || c.nested) && strings.Contains(s.source(n), `\"`)
		c = c.command(n.Backquotes)
	case *syntax.ProcSubst:
		c = c.command(false)
	case *syntax.ArithmExp, *syntax.ArithmCmd, *syntax.CStyleLoop:
		c = c.inArithmetic()
	case *syntax.LetClause:
		c.numeric = true
	case *syntax.BinaryTest:
		switch n.Op {
		case syntax.TsEql, syntax.TsNeq, syntax.TsLeq, syntax.TsGeq, syntax.TsLss, syntax.TsGtr:
			c.numeric = true
		}
	case *syntax.UnaryTest:
		if n.Op == syntax.TsVarSet {
			c = c.in(plainOnly)
		}
	case *syntax.ParamExp:
		s.parameter(n, c)
		return
	case *syntax.Redirect:
		if n.Op == syntax.Hdoc || n.Op == syntax.DashHdoc {
			s.document(n, c)
			return
		}
	}
	s.children(node, func(child syntax.Node) { s.walk(child, s.within(node, child, c)) })
}

// within gives the context of a child that differs from its siblings.
func (s *survey) within(parent, child syntax.Node, c context) context {
	switch n := parent.(type) {
	case *syntax.CallExpr:
		word, ok := child.(*syntax.Word)
		c.argument = ok && word != n.Args[0] && !strings.ContainsAny(s.source(word), "{[~(")
	case *syntax.Assign:
		if child == n.Index {
			return c.in(plainOnly)
		}
	case *syntax.ArrayElem:
		if child == n.Index {
			return c.in(plainOnly)
		}
	}
	return c
}

func (s *survey) parameter(n *syntax.ParamExp, c context) {
	if end := offset(n.End()); n.Short && n.Dollar.IsValid() && end < len(s.text) {
		if next, _ := utf8.DecodeRuneInString(s.text[end:]); next >= firstHole {
			// $name must not run on into the value.
			start := end - len(n.Param.Value)
			s.parameterEnd = end
			s.edits = append(s.edits, edit{start, end, "{" + n.Param.Value + "}"})
		}
	}
	if n.Index != nil {
		s.walk(n.Index, c.in(plainOnly))
	}
	if n.Slice != nil {
		for _, bound := range []syntax.ArithmExpr{n.Slice.Offset, n.Slice.Length} {
			if bound != nil {
				s.walk(bound, c.inArithmetic())
			}
		}
	}
	switch {
	case c.place == bare:
		c = c.in(bare)
	case c.nested || c.place == plainOnly:
		c = c.in(plainOnly)
	default:
		c = c.in(expansion)
	}
	var words []*syntax.Word
	if n.Exp != nil {
		words = append(words, n.Exp.Word)
	}
	if n.Repl != nil {
		words = append(words, n.Repl.Orig, n.Repl.With)
	}
	for _, word := range words {
		if word != nil {
			s.walk(word, c)
		}
	}
}

// mark gives the holes in a piece of literal text their place.
func (s *survey) mark(literal string, c context) {
	for _, r := range literal {
		if r < firstHole {
			continue
		}
		at := strings.IndexRune(s.text, r)
		before, after := s.text[:at], s.text[at+utf8.RuneLen(r):]
		h := c.hole
		// A backslash may start a continuation line that starts with the redirection.
		if strings.IndexAny(after, `<>\`) == 0 {
			h.argument, h.beforeRedirect = false, true
		}
		if c.uncertain && h.place != comment {
			h.place = plainOnly
		}
		s.holes[r-firstHole] = h
		if h.place == comment || h.place == literalDocument || h.place == singleQuoted && !h.nested {
			continue
		}
		if strings.HasSuffix(before, "\\\n") && strings.HasSuffix(strings.TrimRight(before, "\\\n"), "$") {
			s.refuse(at, "a $ stands before ${{; put it into the value, or into single quotes")
		}
		if escapes(before) || c.inBackticks && strings.HasSuffix(before, `\`) {
			s.refuse(at, `a backslash stands before ${{; for a backslash write \\, and for the text itself ${{ '${{' }}`)
		}
		// A lone $ must not join the value.
		if rest, found := strings.CutSuffix(before, "$"); found && at != s.parameterEnd && h.place != singleQuoted && h.place != dollarQuoted {
			if c.inBackticks {
				s.refuse(at, "a $ stands before ${{; put it into the value, or into single quotes")
			} else if !escapes(rest) {
				s.edits = append(s.edits, edit{at - 1, at, `\$`})
			}
		}
	}
}

// escapes reports whether text ends in a backslash that applies to what follows.
func escapes(text string) bool {
	return (len(text)-len(strings.TrimRight(text, `\`)))%2 == 1
}

// document surveys a here-document. One with holes gets a delimiter that no value can match, and has its
// tabs stripped now, as `<<-` would strip those of the values too.
func (s *survey) document(n *syntax.Redirect, c context) {
	if n.Hdoc == nil {
		return
	}
	word := s.source(n.Word)
	delimiter := strings.NewReplacer(`'`, "", `"`, "", `\`, "").Replace(word)
	start := strings.LastIndexByte(s.text[:offset(n.Hdoc.Pos())], '\n') + 1
	name := string(rune(delimiterMark)) + "_" + strconv.Itoa(len(s.edits))

	var edits []edit
	end, closed, continued := start, false, false
	for line := range strings.Lines(s.text[start:]) {
		content, tabs := strings.TrimSuffix(line, "\n"), 0
		if n.Op == syntax.DashHdoc && !continued {
			tabs = len(content) - len(strings.TrimLeft(content, "\t"))
		}
		if closed = content[tabs:] == delimiter && !continued; closed {
			edits = append(edits, edit{end, end + len(content), name})
			break
		}
		edits = append(edits, edit{end, end + tabs, ""})
		end, continued = end+len(line), word == delimiter && escapes(content)
	}
	// The holes of a document that can't be rewritten stay unreachable, and so are refused.
	if !closed || !hasHole(s.text[start:end]) || c.inBackticks || c.inDocument {
		return
	}
	c.hole, c.inDocument = hole{place: document}, true
	if word != delimiter {
		c.place, name = literalDocument, "'"+name+"'"
	}
	s.walk(n.Hdoc, c)
	s.edits = append(append(s.edits, edits...), edit{offset(n.OpPos), offset(n.Word.End()), "<<" + name})
}
