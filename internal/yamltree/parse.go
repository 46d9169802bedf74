package yamltree

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v4"
)

// MaxSize is the most bytes in a file, before and after its aliases are expanded.
const MaxSize = 1 << 20

const maxDepth = 64

// Error is a mistake at a place.
type Error struct {
	Pos     Pos
	Message string
}

func (e Error) Error() string {
	if e.Pos.File == "" {
		return e.Message
	}
	return e.Pos.String() + ": " + e.Message
}

var (
	tabLed      = regexp.MustCompile(`(?m)^\t+`)
	spaceLed    = regexp.MustCompile(`(?m)^ +[^\s#]`)
	tabLedBlank = regexp.MustCompile(`(?m)^\t[ \t]*$`)
	// unfinished matches the mistakes that are noticed later than they are made, such as a quote left open.
	unfinished = regexp.MustCompile(`end of stream|document indicator|expected '[:,]'`)
	// curlyLed and dashes are what word processors make of quotes and of a minus sign.
	curlyLed = regexp.MustCompile(`^[“”„‘’]`)
	dashes   = strings.NewReplacer("\u2212", "-", "\u2013", "-")
)

// Parse reads one YAML document. The tree is nil if the mistakes leave nothing to go on with.
func Parse(file, text string) (*Node, []Error) {
	p := parser{file: file, room: MaxSize}
	text = tabLedBlank.ReplaceAllString(PlainSpaces(text), "")
	// YAML forbids indenting with tabs, but a file that uses nothing else has only one meaning.
	if !spaceLed.MatchString(text) {
		text = tabLed.ReplaceAllStringFunc(text, func(tabs string) string { return strings.Repeat("  ", len(tabs)) })
	}

	decoder := yaml.NewDecoder(strings.NewReader(hideExprs(text)))
	tree := &Node{Pos: Pos{file, 1}}
	for {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return tree, p.errors
		} else if err != nil {
			p.syntax(err, text)
			return nil, p.errors
		}
		next := p.convert(document.Content[0], 0)
		switch {
		case p.room < 0:
			p.fail(0, "with its aliases expanded, the file is past the limit of 1 MiB or %d levels", maxDepth)
			return nil, p.errors[len(p.errors)-1:]
		case tree.Is(Null):
			tree = next
		case !next.Is(Null):
			p.fail(document.Line, "a second YAML document starts here; keep one in each file")
			return nil, p.errors
		}
	}
}

// ParseValue reads a value typed on the command line. Only brackets, braces and quotes make it YAML,
// so that `a: b` and `x #1` stay as they are.
func ParseValue(source, text string) (*Node, []Error) {
	pos := Pos{File: source}
	if text == "" || !strings.Contains(`[{"'`, text[:1]) {
		return Plain(text, pos), nil
	}
	tree, errs := Parse(source, text)
	tree.Walk(func(n *Node) { n.Pos = pos })
	for i := range errs {
		errs[i].Pos = pos
	}
	return tree, errs
}

type parser struct {
	file   string
	room   int
	errors []Error
}

func (p *parser) fail(line int, format string, args ...any) {
	p.errors = append(p.errors, Error{Pos{p.file, line}, fmt.Sprintf(format, args...)})
}

func (p *parser) syntax(err error, text string) {
	message, line := err.Error(), 1
	if at, ok := errors.AsType[*yaml.LoadError](err); ok {
		if message, line = at.Message, at.Mark.Line; unfinished.MatchString(message) {
			line = at.ContextMark.Line
		}
	}
	fix := "check the indentation and the space after each key's colon, and put text that holds `: `, ` #` or brackets in quotes or after `|`"
	switch {
	case strings.Contains(message, "UTF-8"), strings.Contains(message, "control characters"):
		line, fix = 0, "save the file as UTF-8 text"
	case strings.HasPrefix(text, "```"):
		line, fix = 1, "remove the lines of ``` around the text"
	case strings.Contains(message, "escape"), strings.Contains(message, "hexadecimal"):
		fix = "put text that holds a backslash in single quotes"
	case tabLed.MatchString(text) && (strings.Contains(message, "tab") || strings.Contains(message, "start any token")):
		fix = "the file is indented with both tabs and spaces: use spaces"
	}
	p.fail(line, "not valid YAML (%s); %s", message, fix)
}

func (p *parser) convert(y *yaml.Node, depth int) *Node {
	n := &Node{Pos: Pos{p.file, y.Line}}
	if y.Kind == yaml.AliasNode {
		y = y.Alias
	}
	text := reveal.Replace(y.Value)
	if p.room -= len(text) + 1; depth > maxDepth {
		p.room = -1
	}
	if p.room < 0 {
		return n
	}
	if !strings.HasPrefix(y.Tag, "!!") {
		p.fail(y.Line, "YAML takes %s for a tag; put the value in quotes", y.Tag)
	}
	switch {
	case y.Kind == yaml.SequenceNode:
		n.Kind = List
		for _, item := range y.Content {
			n.Items = append(n.Items, p.convert(item, depth+1))
		}
	case y.Kind == yaml.MappingNode:
		n.Kind = Map
		p.entries(n, y, depth)
	case y.Style&^yaml.TaggedStyle != 0, y.Style != 0 && y.Tag == "!!str":
		n = String(text, n.Pos)
		n.Block = y.Style&yaml.LiteralStyle != 0
	case text != "":
		n = Plain(text, n.Pos)
		p.checkTypography(text, y.Line)
	}
	return n
}

// checkTypography refuses unquoted text that looks like a quotation or a number, but that YAML takes for neither.
func (p *parser) checkTypography(text string, line int) {
	if curlyLed.MatchString(text) {
		p.fail(line, `the quote %s is curly, so it would be part of the text; use ' or ", around it if you mean it`, curlyLed.FindString(text))
	} else if retyped := dashes.Replace(text); retyped != text && number.MatchString(retyped) {
		p.fail(line, "%s holds a typographic dash, so it is no number; write %s", text, retyped)
	}
}

func (p *parser) entries(n *Node, y *yaml.Node, depth int) {
	written := map[string]int{}
	for i := 0; i+1 < len(y.Content); i += 2 {
		line := y.Content[i].Line
		key, value := p.convert(y.Content[i], depth+1), p.convert(y.Content[i+1], depth+1)
		switch first, twice := written[key.Text]; {
		case y.Content[i].Tag == "!!merge":
			p.inherit(n, value, line)
		case key.Text == "":
			p.fail(line, "a key must be a name; an expression is written ${{ name }}")
		case HasExpr(key.Text):
			p.fail(line, "the key %s holds an expression; only values can", key.Text)
		case y.Style&yaml.FlowStyle != 0 && value.Is(Null) && y.Content[i+1].Value == "" && strings.Contains(key.Text, ":"):
			p.fail(line, "%s is read as a key with no value; put a space after the colon", key.Text)
		case twice:
			p.fail(line, "%s is already set on line %d; remove one", key.Text, first)
		default:
			written[key.Text] = line
			if value.Kind != Scalar {
				value.Pos.Line = line
			}
			n.Set(key.Text, value)
		}
	}
}

// inherit applies YAML's `<<` key.
func (p *parser) inherit(n, from *Node, line int) {
	for _, source := range from.AsList() {
		if !source.Is(Map) {
			p.fail(line, "<< takes a map, or a list of maps")
		}
		for key, value := range source.Fields() {
			if n.Get(key) == nil {
				n.Set(key, value)
			}
		}
	}
}
