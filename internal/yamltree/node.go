// Package yamltree reads YAML into a tree that keeps each value's place, order and spelling, and merges such trees.
package yamltree

import (
	"fmt"
	"iter"
	"regexp"
	"strconv"
	"strings"
)

// Kind is the shape of a node.
type Kind uint8

// The kinds.
const (
	Null Kind = iota
	Scalar
	List
	Map
)

// Pos is where a value was written. Line is 0 where there is no file, as for a flag.
type Pos struct {
	File string
	Line int
}

// String gives FILE:LINE, or as much of it as is known.
func (p Pos) String() string {
	if p.Line == 0 {
		return p.File
	}
	return fmt.Sprintf("%s:%d", p.File, p.Line)
}

// Node is a YAML value. A nil Node counts as null.
type Node struct {
	Kind Kind
	// Pos is the place of the node's key, if it has one.
	Pos Pos
	// Text is a scalar as typed, and Value its meaning: a string, int, float64 or bool.
	Text  string
	Value any
	// Block marks a `|` scalar, whose lines follow Pos one for one.
	Block bool
	// Computed marks the result of an expression.
	Computed bool
	Items    []*Node

	keys   []string
	fields map[string]*Node
}

var number = regexp.MustCompile(`^[-+]?(\d+(_\d+)*(\.\d*)?|\.\d+)([eE][-+]?\d+)?$`)

// String makes a scalar that is text, whatever it looks like.
func String(text string, pos Pos) *Node {
	return &Node{Kind: Scalar, Pos: pos, Text: text, Value: text}
}

// Plain reads text as an unquoted scalar. Numbers are decimal, and words such as `no` stay text.
func Plain(text string, pos Pos) *Node {
	n := String(text, pos)
	switch text {
	case "null", "Null", "NULL", "~":
		n.Kind, n.Value = Null, nil
	case "true", "True", "TRUE":
		n.Value = true
	case "false", "False", "FALSE":
		n.Value = false
	default:
		if !number.MatchString(text) {
			break
		}
		digits := strings.ReplaceAll(text, "_", "")
		if i, err := strconv.Atoi(digits); err == nil {
			n.Value = i
		} else if f, err := strconv.ParseFloat(digits, 64); err == nil {
			n.Value = f
		}
	}
	return n
}

// NewMap makes an empty map.
func NewMap(pos Pos) *Node { return &Node{Kind: Map, Pos: pos} }

// Nest puts n under the given keys.
func Nest(path []string, n *Node) *Node {
	if len(path) == 0 {
		return n
	}
	outer := NewMap(n.Pos)
	outer.Set(path[0], Nest(path[1:], n))
	return outer
}

// Is reports whether n has the given kind.
func (n *Node) Is(kind Kind) bool {
	if n == nil {
		return kind == Null
	}
	return n.Kind == kind
}

// Get follows keys down from n. It returns nil if one is missing.
func (n *Node) Get(path ...string) *Node {
	for _, key := range path {
		if n == nil {
			break
		}
		n = n.fields[key]
	}
	return n
}

// Set gives a key its value. A new key goes last.
func (n *Node) Set(key string, value *Node) {
	if n.fields == nil {
		n.fields = map[string]*Node{}
	}
	if _, found := n.fields[key]; !found {
		n.keys = append(n.keys, key)
	}
	n.fields[key] = value
}

// Keys lists a map's keys in the order written.
func (n *Node) Keys() []string {
	if n == nil {
		return nil
	}
	return n.keys
}

// Fields yields a map's entries in the order written.
func (n *Node) Fields() iter.Seq2[string, *Node] {
	return func(yield func(string, *Node) bool) {
		for _, key := range n.Keys() {
			if !yield(key, n.fields[key]) {
				return
			}
		}
	}
}

// AsList gives a list's items. Any other value is a list of one, and null of none.
func (n *Node) AsList() []*Node {
	switch {
	case n.Is(Null):
		return nil
	case n.Kind == List:
		return n.Items
	}
	return []*Node{n}
}

// Walk visits n and every node below it.
func (n *Node) Walk(visit func(*Node)) {
	if n == nil {
		return
	}
	visit(n)
	for _, item := range n.Items {
		item.Walk(visit)
	}
	for _, field := range n.Fields() {
		field.Walk(visit)
	}
}

// Number gives the value of a scalar that is a number.
func (n *Node) Number() (float64, bool) {
	switch v := n.Value.(type) {
	case int:
		return float64(v), true
	case float64:
		return v, true
	}
	return 0, false
}

// Native gives n as plain Go values. Keys that are null are left out.
func (n *Node) Native() any {
	switch {
	case n == nil:
		return nil
	case n.Kind == List:
		items := make([]any, len(n.Items))
		for i, item := range n.Items {
			items[i] = item.Native()
		}
		return items
	case n.Kind == Map:
		fields := make(map[string]any, len(n.keys))
		for key, field := range n.Fields() {
			if !field.Is(Null) {
				fields[key] = field.Native()
			}
		}
		return fields
	}
	return n.Value
}

// String gives a scalar as typed, and a list or map on one line.
func (n *Node) String() string {
	var parts []string
	switch {
	case n.Is(Null):
		return "null"
	case n.Kind == List:
		for _, item := range n.Items {
			parts = append(parts, item.flow())
		}
		return "[" + strings.Join(parts, ", ") + "]"
	case n.Kind == Map:
		for key, field := range n.Fields() {
			parts = append(parts, key+": "+field.flow())
		}
		return "{" + strings.Join(parts, ", ") + "}"
	}
	return n.Text
}

func (n *Node) flow() string {
	if n.Is(Scalar) && (n.Text == "" || strings.ContainsAny(n.Text, ",[]{}:#'\" \t\n") || n.Ambiguous()) {
		return strconv.Quote(n.Text)
	}
	return n.String()
}

// Ambiguous reports whether n is text that would be a number, a truth value or null without quotes.
func (n *Node) Ambiguous() bool {
	text, isText := n.Value.(string)
	return isText && Plain(text, Pos{}).Value != n.Value
}

// Fits reports whether n, written out in full, is within MaxSize. It is quick even if n shares subtrees.
func (n *Node) Fits() bool { return n.spend(MaxSize) >= 0 }

func (n *Node) spend(room int) int {
	if n == nil || room < 0 {
		return room
	}
	room -= len(n.Text) + 1
	for _, item := range n.Items {
		room = item.spend(room)
	}
	for key, field := range n.Fields() {
		room = field.spend(room - len(key))
	}
	return room
}
