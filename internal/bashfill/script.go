// Package bashfill puts values into a bash script so that each arrives as exactly its text and is never executed.
// It parses the script once, to learn how bash will read each hole.
package bashfill

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// While a script is parsed, each hole is one character of a private-use plane. To the parser that is an
// ordinary letter which can't continue a variable's name.
const (
	delimiterMark = 0x100000
	firstHole     = delimiterMark + 1
	maxHoles      = 0xfff0
)

// Script is bash with holes. It is safe for concurrent use.
type Script struct {
	marked string
	holes  []hole
}

// Error is a mistake on a line of the script, counted from 1.
type Error struct {
	Line    int
	Message string
}

func (e *Error) Error() string { return e.Message }

// HoleError says that a hole can't take its value.
type HoleError struct {
	Hole int
	error
}

// Compile checks the script that has a hole between each two literals. A mistake is an *Error.
func Compile(literals []string) (*Script, error) { return compile(literals, bare) }

// CompileText is Compile for text that bash expands as it does the body of a here-document.
func CompileText(literals []string) (*Script, error) { return compile(literals, document) }

func compile(literals []string, start place) (*Script, error) {
	var marked strings.Builder
	for i, literal := range literals {
		if i > maxHoles || strings.ContainsFunc(literal, func(r rune) bool { return r == 0 || r >= delimiterMark }) {
			return nil, &Error{1, "it holds a NUL byte, a character of Unicode's last private plane, or too many expressions"}
		}
		if i > 0 {
			marked.WriteRune(firstHole + rune(i-1))
		}
		marked.WriteString(literal)
	}
	text := marked.String()
	root, err := parse(text, start)
	if err != nil {
		return nil, syntaxError(err)
	}
	s := survey{text: text, holes: make([]hole, len(literals)-1)}
	s.walk(root, context{place: start, inDocument: start == document})
	for offset, r := range text {
		if r >= firstHole && s.holes[r-firstHole].place == unreachable {
			s.refuse(offset, "an expression can't stand here; assign it to a shell variable first")
		}
	}
	if s.err != nil {
		return nil, s.err
	}
	slices.SortStableFunc(s.edits, func(a, b edit) int { return cmp.Compare(b.from, a.from) })
	for _, e := range s.edits {
		text = text[:e.from] + e.text + text[e.to:]
	}
	return &Script{marked: text, holes: s.holes}, nil
}

func parse(text string, start place) (syntax.Node, error) {
	parser := syntax.NewParser(syntax.KeepComments(true))
	if start == bare {
		return parser.Parse(strings.NewReader(text), "")
	}
	word, err := parser.Document(strings.NewReader(text))
	return cmp.Or(word, &syntax.Word{}), err
}

func syntaxError(err error) *Error {
	var parse syntax.ParseError
	var lang syntax.LangError
	switch {
	case errors.As(err, &parse):
		return &Error{int(parse.Pos.Line()), "bash syntax: " + parse.Text}
	case errors.As(err, &lang):
		return &Error{int(lang.Pos.Line()), "bash syntax: bash has no " + lang.Feature}
	}
	return &Error{1, "bash syntax: " + err.Error()}
}

func isKeyword(word string) bool { return syntax.IsKeyword(word) || word == "elif" }

// InComment reports whether hole i is in a comment, and so takes no value.
func (s *Script) InComment(i int) bool { return s.holes[i].place == comment }

// Fill gives the script with these words in its holes. A bare hole keeps its words apart, and any other
// joins them with spaces. A refusal is a *HoleError.
func (s *Script) Fill(values [][]string) (string, error) {
	var out strings.Builder
	delimiter := ""
	for _, r := range s.marked {
		switch {
		case r < delimiterMark:
			out.WriteRune(r)
		case r == delimiterMark:
			// No value can hold its own hash, so none can end a here-document.
			if delimiter == "" {
				delimiter = fmt.Sprintf("END_%.10X", sha256.Sum256(fmt.Append(nil, s.marked, values)))
			}
			out.WriteString(delimiter)
		case s.InComment(int(r - firstHole)):
			out.WriteString("...")
		default:
			i := int(r - firstHole)
			quoted, err := s.holes[i].quote(values[i])
			if err != nil {
				return "", &HoleError{i, err}
			}
			out.WriteString(quoted)
		}
	}
	return out.String(), nil
}
