package spec

import (
	"encoding/json"
	"math"
	"reflect"
	"strconv"

	"github.com/invopop/jsonschema"
)

// JobSchema gives a JSON Schema of the job file, for editors. It requires no key, as any may come from another layer.
func JobSchema() ([]byte, error) { return schemaOf("Trainyard job file", reflect.TypeFor[jobFile]()) }

// ConfigSchema gives a JSON Schema of the config, for editors.
func ConfigSchema() ([]byte, error) { return schemaOf("Trainyard config", reflect.TypeFor[Config]()) }

func schemaOf(title string, t reflect.Type) ([]byte, error) {
	schema := objectSchema(t)
	schema.Version, schema.Title = jsonschema.Version, title
	text, err := json.MarshalIndent(schema, "", "  ")
	return append(text, '\n'), err
}

func objectSchema(t reflect.Type) *jsonschema.Schema {
	schema := &jsonschema.Schema{Type: "object", Properties: jsonschema.NewProperties(), AdditionalProperties: jsonschema.FalseSchema}
	for _, f := range fieldsOf(t) {
		forms := formsOf(f.typ, f)
		if t == reflect.TypeFor[Resources]() {
			forms = append(forms, &jsonschema.Schema{Type: "array", Items: anyOf(forms)}, objectSchema(reflect.TypeFor[rangeKeys]()))
		}
		property := anyOf(forms)
		property.Description, property.Default = f.help, f.fallback.Native()
		schema.Properties.Set(f.key, property)
	}
	return schema
}

// anyOf adds what every key takes: an expression, or null to remove it.
func anyOf(forms []*jsonschema.Schema) *jsonschema.Schema {
	always := []*jsonschema.Schema{{Type: "string", Pattern: `\$\{\{`}, {Type: "null"}}
	return &jsonschema.Schema{AnyOf: append(forms[:len(forms):len(forms)], always...)}
}

// formsOf lists the ways to write a value, as decode accepts them.
func formsOf(t reflect.Type, f field) []*jsonschema.Schema {
	scalar := []*jsonschema.Schema{{Type: "string"}, {Type: "number"}, {Type: "boolean"}}
	switch t {
	case defaultsType:
		return formsOf(reflect.TypeFor[jobFile](), f)
	case freeFormType:
		return []*jsonschema.Schema{{Type: "object"}, {Type: "array"}}
	case durationType:
		return []*jsonschema.Schema{{Type: "string", Examples: []any{"45m", "2h", "1d12h", "12:00:00"}}, {Enum: []any{0}}}
	case sizeType:
		return []*jsonschema.Schema{{Type: "string", Examples: []any{"512MiB", "240GiB"}}, {Enum: []any{0}}}
	}
	switch t.Kind() {
	case reflect.Pointer:
		return formsOf(t.Elem(), f)
	case reflect.Struct:
		if reflect.PointerTo(t).Implements(reflect.TypeFor[shorthand]()) {
			return append(scalar, objectSchema(t))
		}
		return []*jsonschema.Schema{objectSchema(t)}
	case reflect.Slice:
		item := formsOf(t.Elem(), f)
		return append([]*jsonschema.Schema{{Type: "array", Items: anyOf(item)}}, item...)
	case reflect.Map:
		return []*jsonschema.Schema{{Type: "object", AdditionalProperties: anyOf(formsOf(t.Elem(), f))}}
	case reflect.Bool:
		return []*jsonschema.Schema{{Type: "boolean"}}
	case reflect.String:
		if len(f.oneOf) == 0 {
			return scalar
		}
		choices := &jsonschema.Schema{}
		for _, choice := range f.oneOf {
			choices.Enum = append(choices.Enum, choice)
		}
		return []*jsonschema.Schema{choices}
	case reflect.Float64:
		return []*jsonschema.Schema{{Type: "number", Minimum: bound(f.min), Maximum: bound(f.max)}}
	}
	return []*jsonschema.Schema{{Type: "integer", Minimum: bound(f.min), Maximum: bound(f.max)}}
}

func bound(limit float64) json.Number {
	if math.IsInf(limit, 0) {
		return ""
	}
	return json.Number(strconv.FormatFloat(limit, 'g', -1, 64))
}
