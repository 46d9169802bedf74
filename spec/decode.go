package spec

import (
	"cmp"
	"encoding/json"
	"maps"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/trainyard/trainyard/internal/yamltree"
)

// Job files and the config are decoded by reflection, steered by these tags:
//
//	yaml:"name"     the key; ",inline" takes in a struct's keys, and a field without a key is skipped
//	default:"8"     the value, as YAML, when the key is absent
//	oneof:"a b"     the texts allowed, in any case, for a string or for each item of a list
//	min:"1" max:"9" a number's bounds; min is 0 unless given
//	path:"true"     a path: ~ is expanded, and a relative path starts from the file's folder
//	help:"The text" one line on the key, which editors show from the schema
//
// A path takes no default tag. A pointer stays nil when its key is absent, and a json.RawMessage takes any YAML.
// A type joins in through the interfaces below.

// shorthand is a struct that can also be written as one scalar.
type shorthand interface{ fromText(text string) }

// checked is a struct with rules, or defaults, that tags can't express. check runs once its fields are set,
// if the file has its key.
type checked interface{ check(at *place) }

// jobSection is a backend's section with rules about the whole job. checkJob runs only for a job on that
// backend, and at is the top of the job file.
type jobSection interface{ checkJob(at *place, job *Job) }

// field is a key of a struct.
type field struct {
	key      string
	help     string
	index    []int
	typ      reflect.Type
	fallback *yamltree.Node
	oneOf    []string
	min, max float64
	isPath   bool
}

var (
	durationType = reflect.TypeFor[time.Duration]()
	sizeType     = reflect.TypeFor[Size]()
	freeFormType = reflect.TypeFor[json.RawMessage]()
	defaultsType = reflect.TypeFor[Defaults]()
	fieldCache   sync.Map
)

func fieldsOf(t reflect.Type) []field {
	if fields, found := fieldCache.Load(t); found {
		return fields.([]field)
	}
	var fields []field
	for f := range t.Fields() {
		switch key := f.Tag.Get("yaml"); key {
		case "", "-":
		case ",inline":
			for _, inner := range fieldsOf(f.Type) {
				inner.index = slices.Concat(f.Index, inner.index)
				fields = append(fields, inner)
			}
		default:
			parsed := field{key: key, help: f.Tag.Get("help"), index: f.Index, typ: f.Type, oneOf: strings.Fields(f.Tag.Get("oneof")), isPath: f.Tag.Get("path") != ""}
			parsed.min, _ = strconv.ParseFloat(cmp.Or(f.Tag.Get("min"), "0"), 64)
			parsed.max, _ = strconv.ParseFloat(cmp.Or(f.Tag.Get("max"), "+Inf"), 64)
			if text, found := f.Tag.Lookup("default"); found {
				parsed.fallback, _ = yamltree.ParseValue("default", text)
			}
			fields = append(fields, parsed)
		}
	}
	fieldCache.Store(t, fields)
	return fields
}

func keysOf(t reflect.Type) []string {
	var keys []string
	for _, f := range fieldsOf(t) {
		keys = append(keys, f.key)
	}
	return keys
}

// decode fills the struct that target points to.
func (at *place) decode(target any) { at.into(reflect.ValueOf(target).Elem(), &field{}) }

func (at *place) into(v reflect.Value, f *field) {
	n := at.node
	switch t := v.Type(); {
	case at.problems.full():
	case t == defaultsType:
		v.Set(reflect.ValueOf(readDefaults(at)))
	case t.Kind() == reflect.Struct:
		at.intoStruct(v)
	case n.Is(yamltree.Null):
	case t == freeFormType:
		data, err := json.Marshal(n.Native())
		if err != nil {
			at.fail("%v", err)
		}
		v.SetBytes(data)
	case t.Kind() == reflect.Pointer:
		v.Set(reflect.New(t.Elem()))
		at.into(v.Elem(), f)
	case t.Kind() == reflect.Slice:
		v.Set(reflect.MakeSlice(t, 0, len(n.Items)))
		at.intoList(v, f)
	case t.Kind() == reflect.Map:
		at.intoMap(v, f)
	case at.keysOnly:
	case n.Kind != yamltree.Scalar && !n.Computed:
		at.fail("expected one value, found %s; to sweep it, put the list under params or vars and write ${{ NAME }} here", describe(n))
	default:
		at.intoScalar(v, f)
	}
}

func describe(n *yamltree.Node) string {
	switch n.Kind {
	case yamltree.List:
		return "a list"
	case yamltree.Map:
		return "a map"
	}
	const mostShown = 60
	if len(n.Text) > mostShown {
		return "text"
	}
	return strconv.Quote(n.Text)
}

func (at *place) intoStruct(v reflect.Value) {
	n, fields := at.node, fieldsOf(v.Type())
	known := 0
	for i := range fields {
		child := at.key(fields[i].key)
		if child.node != nil {
			known++
		}
		if fallback := fields[i].fallback; fallback != nil && child.node.Is(yamltree.Null) {
			child = child.holding(fallback)
		}
		child.into(v.FieldByIndex(fields[i].index), &fields[i])
	}
	target := v.Addr().Interface()
	short, hasShorthand := target.(shorthand)
	switch {
	case n.Is(yamltree.Null):
		return
	case hasShorthand && (n.Kind == yamltree.Scalar || n.Computed):
		short.fromText(at.text(n.String(), &field{}))
	case n.Kind == yamltree.Map:
		if known < len(n.Keys()) {
			at.unknownKeys(v.Type())
		}
	case hasShorthand:
		at.fail("expected one value or a map, found a list; to sweep it, put the list under params or vars and write ${{ NAME }} here")
		return
	case !at.keysOnly:
		at.fail("expected a map with keys such as %s, found %s", fields[0].key, describe(n))
		return
	}
	if hook, ok := target.(checked); ok && !at.keysOnly {
		hook.check(at)
	}
}

func (at *place) unknownKeys(t reflect.Type) {
	keys := keysOf(t)
	for key, n := range at.node.Fields() {
		if slices.Contains(keys, key) || at.problems.full() {
			continue
		}
		choices := keys
		if nearest(key, keys) == "" {
			if deeper := nearest(key, keysBelow(t)); deeper != "" {
				choices = []string{deeper}
			}
		}
		at.problems.addf(n.Pos, "unknown key %s; %s", at.key(key).path(), suggest(key, choices))
		// The key that was meant must not be reported as missing.
		if meant := nearest(key, keys); meant != "" && at.node.Get(meant) == nil {
			at.misspelt = append(at.misspelt, at.key(meant).path())
		}
	}
}

func keysBelow(t reflect.Type) []string {
	var paths []string
	for _, f := range fieldsOf(t) {
		if f.typ.Kind() == reflect.Struct {
			for _, key := range keysOf(f.typ) {
				paths = append(paths, f.key+"."+key)
			}
		}
	}
	return paths
}

// intoList takes a lone value as a list of one, and splices in a list that an expression gave.
func (at *place) intoList(v reflect.Value, f *field) {
	for _, item := range at.node.AsList() {
		switch {
		case item.Is(yamltree.Null):
		case item.Is(yamltree.List):
			at.holding(item).intoList(v, f)
		default:
			element := reflect.New(v.Type().Elem()).Elem()
			before := len(at.problems)
			if at.holding(item).into(element, f); len(at.problems) == before {
				v.Set(reflect.Append(v, element))
			}
		}
	}
}

func (at *place) intoMap(v reflect.Value, f *field) {
	if at.node.Kind != yamltree.Map {
		if !at.keysOnly {
			at.fail("expected a map of NAME: VALUE, found %s", describe(at.node))
		}
		return
	}
	v.Set(reflect.MakeMapWithSize(v.Type(), len(at.node.Keys())))
	for _, key := range at.node.Keys() {
		if child := at.key(key); child.given() {
			element := reflect.New(v.Type().Elem()).Elem()
			child.into(element, f)
			v.SetMapIndex(reflect.ValueOf(key), element)
		}
	}
}

var truthValues = map[string]bool{"true": true, "yes": true, "on": true, "false": false, "no": false, "off": false}

func (at *place) intoScalar(v reflect.Value, f *field) {
	text := at.node.String()
	var err error
	switch t := v.Type(); {
	case t == durationType:
		var d time.Duration
		d, err = ParseDuration(text)
		v.SetInt(int64(d))
	case t == sizeType:
		var size Size
		size, err = ParseSize(text)
		v.SetInt(int64(size))
	case t.Kind() == reflect.String:
		v.SetString(at.text(text, f))
	case t.Kind() == reflect.Bool:
		truth, ok := truthValues[strings.ToLower(text)]
		if !ok {
			at.fail("expected true or false, found %s", describe(at.node))
		}
		v.SetBool(truth)
	default:
		at.intoNumber(v, f)
	}
	if err != nil {
		at.fail("%v", err)
	}
}

func (at *place) text(text string, f *field) string {
	switch {
	case strings.Contains(text, "\x00"):
		at.fail("the text holds a NUL byte, which no program can be given")
	case f.isPath && text != "":
		path := absolute(at.dir, text)
		if at.pinPaths && !yamltree.HasExpr(text) {
			*at.node = *yamltree.String(path, at.node.Pos)
		}
		return path
	case len(f.oneOf) > 0:
		i := slices.IndexFunc(f.oneOf, func(choice string) bool { return strings.EqualFold(choice, text) })
		if i >= 0 {
			return f.oneOf[i]
		}
		at.fail("%q is not allowed; %s", text, suggest(text, f.oneOf))
	}
	return text
}

func (at *place) intoNumber(v reflect.Value, f *field) {
	n := at.node
	if text, quoted := n.Value.(string); quoted {
		n = yamltree.Plain(strings.TrimSpace(text), n.Pos)
	}
	value, isNumber := n.Number()
	whole, exact := n.Value.(int)
	if !exact && math.Abs(value) < 1<<53 {
		whole, exact = int(value), value == math.Trunc(value)
	}
	switch {
	case !v.CanFloat() && (!isNumber || !exact || v.OverflowInt(int64(whole))):
		at.fail("expected a whole number, found %s", describe(n))
	case !isNumber || math.IsNaN(value):
		at.fail("expected a number, found %s", describe(n))
	case value < f.min:
		at.fail("%s is too small; the least is %.0f", n.Text, f.min)
	case value > f.max:
		at.fail("%s is past the limit of %.0f", n.Text, f.max)
	case v.CanFloat():
		v.SetFloat(value)
	default:
		v.SetInt(int64(whole))
	}
}

// section gives a pointer to the section of a Job or Cluster that is named for backend, or nil.
func section(parent any, backend Backend) any {
	v := reflect.ValueOf(parent).Elem()
	for _, f := range fieldsOf(v.Type()) {
		if f.key == string(backend) {
			return v.FieldByIndex(f.index).Addr().Interface()
		}
	}
	return nil
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }
