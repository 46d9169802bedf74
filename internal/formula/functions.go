package formula

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/trainyard/trainyard/internal/yamltree"
)

var (
	errMissing = errors.New("a value is missing")
	errZero    = errors.New("division by zero")
)

// Those that start with $ are put in by rewrite. The others get their arguments as typed.
var functions = map[string]func(args ...any) (any, error){
	"$divide":    divide,
	"$remainder": remainder,
	"$index":     onNodes("an index", 2, 2, index),
	"$same":      func(args ...any) (any, error) { return args[0], nil },
	"string":     onNodes("string(VALUE)", 1, 1, spell),
	"join":       onNodes("join(LIST, SEPARATOR)", 1, 2, join),
	"words":      onNodes("words(LIST)", 1, 1, func(args []*yamltree.Node) (any, error) { return Words(args[0].AsList()), nil }),
}

type wordsMark struct{}

// Words makes a list that a script gets as one word for each item.
func Words(items []*yamltree.Node) *yamltree.Node {
	items = slices.DeleteFunc(slices.Clone(items), func(n *yamltree.Node) bool { return n.Is(yamltree.Null) })
	return &yamltree.Node{Kind: yamltree.List, Items: items, Value: wordsMark{}}
}

// Texts gives the words that n stands for: one, unless Words made it.
func Texts(n *yamltree.Node) []string {
	if n.Value != (wordsMark{}) {
		return []string{n.String()}
	}
	return itemTexts(n)
}

func itemTexts(n *yamltree.Node) []string {
	var texts []string
	for _, item := range n.AsList() {
		texts = append(texts, item.String())
	}
	return texts
}

// read gives the name's value. Its type is one that expr calls without allocating, and that has no room for
// an error: expr recovers from the panic, and returns its cause.
func (r *ref) read(scope any) any {
	if r.missing {
		return nil
	}
	n, err := scope.(Scope).Value(r.slot)
	if err != nil {
		panic(err)
	}
	if n = n.Get(r.rest...); n.Is(yamltree.Null) {
		return nil
	}
	if r.spelled {
		return n
	}
	return n.Native()
}

func operands(args []any) (a, b float64, err error) {
	var numbers [2]float64
	for i, arg := range args {
		switch v := arg.(type) {
		case int:
			numbers[i] = float64(v)
		case float64:
			numbers[i] = v
		case nil:
			return 0, 0, errMissing
		default:
			return 0, 0, fmt.Errorf("%#v is not a number", v)
		}
	}
	if numbers[1] == 0 {
		return 0, 0, errZero
	}
	return numbers[0], numbers[1], nil
}

func integers(args []any) (a, b int, ok bool) {
	a, first := args[0].(int)
	b, second := args[1].(int)
	return a, b, first && second && b != 0
}

func divide(args ...any) (any, error) {
	if a, b, ok := integers(args); ok && a%b == 0 {
		return a / b, nil
	}
	a, b, err := operands(args)
	return a / b, err
}

func remainder(args ...any) (any, error) {
	if a, b, ok := integers(args); ok {
		return a % b, nil
	}
	a, b, err := operands(args)
	return math.Mod(a, b), err
}

func onNodes(usage string, least, most int, function func([]*yamltree.Node) (any, error)) func(...any) (any, error) {
	return func(args ...any) (any, error) {
		if len(args) < least || len(args) > most {
			return nil, fmt.Errorf("wrong number of arguments for %s", usage)
		}
		list, err := NodeOf(args)
		if err != nil {
			return nil, err
		}
		return function(list.Items)
	}
}

func index(args []*yamltree.Node) (any, error) {
	from, key := args[0], args[1]
	item := from.Get(key.Text)
	if from.Kind == yamltree.List || from.Kind == yamltree.Scalar {
		i, whole := key.Value.(int)
		if !whole || i >= len(from.Items) || i < -len(from.Items) {
			return nil, fmt.Errorf("%s has no item %s", from, key)
		}
		item = from.Items[(i+len(from.Items))%len(from.Items)]
	}
	if item.Is(yamltree.Null) {
		return nil, nil
	}
	return item, nil
}

func spell(args []*yamltree.Node) (any, error) {
	if args[0].Is(yamltree.Null) {
		return nil, errMissing
	}
	return args[0].String(), nil
}

func join(args []*yamltree.Node) (any, error) {
	separator := ""
	if len(args) > 1 {
		separator = args[1].Text
	}
	return strings.Join(itemTexts(Words(args[0].AsList())), separator), nil
}

// Number makes the node of a computed number. Its text has 15 digits at most, so that 0.1 * 3 reads 0.3.
func Number(f float64) *yamltree.Node {
	if f == math.Trunc(f) && math.Abs(f) < 1<<53 {
		return integer(int(f))
	}
	return &yamltree.Node{Kind: yamltree.Scalar, Text: strconv.FormatFloat(f, 'g', 15, 64), Value: f}
}

func integer(i int) *yamltree.Node {
	return &yamltree.Node{Kind: yamltree.Scalar, Text: strconv.Itoa(i), Value: i}
}

// NodeOf turns plain Go values into a tree.
func NodeOf(value any) (*yamltree.Node, error) {
	switch v := value.(type) {
	case nil:
		return &yamltree.Node{Text: "null"}, nil
	case *yamltree.Node:
		return v, nil
	case yamltree.Node:
		// expr's ?? follows pointers.
		return &v, nil
	case string:
		return yamltree.String(v, yamltree.Pos{}), nil
	case bool:
		return yamltree.Plain(strconv.FormatBool(v), yamltree.Pos{}), nil
	case int:
		return integer(v), nil
	case float64:
		return Number(v), nil
	case map[string]any:
		n := yamltree.NewMap(yamltree.Pos{})
		for _, key := range slices.Sorted(maps.Keys(v)) {
			field, err := NodeOf(v[key])
			if err != nil {
				return nil, err
			}
			n.Set(key, field)
		}
		return n, nil
	}
	list := reflect.ValueOf(value)
	if list.Kind() != reflect.Slice {
		return nil, fmt.Errorf("it gives a %T, not text, a number, a truth value, a list or a map", value)
	}
	n := &yamltree.Node{Kind: yamltree.List}
	for _, element := range list.Seq2() {
		item, err := NodeOf(element.Interface())
		if err != nil {
			return nil, err
		}
		n.Items = append(n.Items, item)
	}
	return n, nil
}
