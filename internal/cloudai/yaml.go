package cloudai

import (
	"bytes"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/trainyard/trainyard/internal/yamltree"
)

func newMap() *node             { return yamltree.NewMap(yamltree.Pos{}) }
func list(items ...*node) *node { return &node{Kind: yamltree.List, Items: items} }
func plain(text string) *node   { return yamltree.Plain(text, yamltree.Pos{}) }

// literal is text that stands for itself, and expression text in which ${{ }} counts.
func literal(text string) *node    { return expression(yamltree.Escape(text)) }
func expression(text string) *node { return yamltree.String(text, yamltree.Pos{}) }

// loose is text that reads as a number or a truth value if it looks like one.
func loose(text string) *node {
	if n := plain(yamltree.Escape(text)); n.Kind == yamltree.Scalar {
		return n
	}
	return literal(text)
}

// each converts a scalar, or every scalar within a list or map.
func each(n *node, convert func(*node) *node) *node {
	if n.Kind == yamltree.Scalar {
		return convert(n)
	}
	out := &node{Kind: n.Kind}
	for _, item := range n.Items {
		out.Items = append(out.Items, each(item, convert))
	}
	for key, field := range n.Fields() {
		out.Set(key, each(field, convert))
	}
	return out
}

// add appends words to the list at a path.
func add(n *node, words []string, path ...string) {
	for _, word := range words {
		put(n, list(append(n.Get(path...).AsList(), literal(word))...), path...)
	}
}

// render writes the file: its comments, its notes, and then each section of keys as a paragraph.
func (f *File) render(comments []string, tree *node, sections ...[]string) error {
	if len(f.Notes) > 0 {
		comments = append(comments, "", "Not carried over as it was:")
	}
	for _, note := range f.Notes {
		comments = append(comments, "- "+note)
	}
	var out bytes.Buffer
	for _, comment := range comments {
		out.WriteString(strings.TrimSpace("# "+oneLine(comment)) + "\n")
	}
	for _, keys := range sections {
		section := newMap()
		for _, key := range keys {
			if value := tree.Get(key); value != nil {
				section.Set(key, value)
			}
		}
		if len(section.Keys()) == 0 {
			continue
		}
		out.WriteByte('\n')
		text, err := yaml.Dump(toYAML(section), yaml.WithCompactSeqIndent(false), yaml.WithLineWidth(-1))
		if err != nil {
			return err
		}
		out.Write(text)
	}
	f.Text = out.Bytes()
	return nil
}

// oneLine keeps text from ending its comment.
func oneLine(text string) string {
	return strings.Map(func(r rune) rune {
		if r < ' ' || r >= 0x7f && r < 0xa0 || r == '\u2028' || r == '\u2029' {
			return ' '
		}
		return r
	}, text)
}

func toYAML(n *node) *yaml.Node {
	y := &yaml.Node{Kind: yaml.ScalarNode, Value: n.Text}
	switch n.Kind {
	case yamltree.List:
		y.Kind = yaml.SequenceNode
		for _, item := range n.Items {
			y.Content = append(y.Content, toYAML(item))
		}
		if len(n.String()) < 60 && !slices.ContainsFunc(n.Items, func(item *node) bool { return strings.ContainsAny(item.Text, ":=") }) {
			y.Style = yaml.FlowStyle
		}
	case yamltree.Map:
		y.Kind = yaml.MappingNode
		for key, field := range n.Fields() {
			y.Content = append(y.Content, toYAML(expression(key)), toYAML(field))
		}
	default:
		if n.Text == "" || n.Ambiguous() || strings.ContainsAny(n.Text, "\n\t") {
			y.Style = yaml.DoubleQuotedStyle
		}
	}
	return y
}
