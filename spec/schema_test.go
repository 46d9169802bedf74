package spec_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/trainyard/trainyard/internal/testlab"
	"github.com/trainyard/trainyard/internal/yamltree"
	"github.com/trainyard/trainyard/spec"
)

func resolve(t *testing.T, generate func() ([]byte, error)) *jsonschema.Resolved {
	t.Helper()
	text, err := generate()
	testlab.Must(t, err)
	var schema jsonschema.Schema
	testlab.Must(t, json.Unmarshal(text, &schema))
	resolved, err := schema.Resolve(&jsonschema.ResolveOptions{ValidateDefaults: true})
	testlab.Must(t, err)
	return resolved
}

func validate(t *testing.T, schema *jsonschema.Resolved, text string) error {
	t.Helper()
	tree, mistakes := yamltree.Parse("file", text)
	equal(t, mistakes, nil)
	return schema.Validate(tree.Native())
}

func TestEveryKeyHasOneLineOfHelp(t *testing.T) {
	var walk func(path string, schema *jsonschema.Schema)
	walk = func(path string, schema *jsonschema.Schema) {
		if schema == nil {
			return
		}
		for key, property := range schema.Properties {
			if help := property.Description; help == "" || len(help) > 80 {
				t.Errorf("%s.%s has the help %q", path, key, help)
			}
			walk(path+"."+key, property)
		}
		for _, form := range append(slices.Clone(schema.AnyOf), schema.Items, schema.AdditionalProperties) {
			walk(path, form)
		}
	}
	walk("job", resolve(t, spec.JobSchema).Schema())
	walk("config", resolve(t, spec.ConfigSchema).Schema())
}

func TestExamplesMatchTheSchemas(t *testing.T) {
	jobs, configs := resolve(t, spec.JobSchema), resolve(t, spec.ConfigSchema)
	for _, pattern := range []string{"../examples/*/*.yaml", "../deploy/config/*.yaml", "presets/*.yaml", "testdata/*.yaml"} {
		paths, _ := filepath.Glob(pattern)
		if len(paths) == 0 {
			t.Errorf("nothing matches %s", pattern)
		}
		for _, path := range paths {
			text, err := os.ReadFile(path)
			testlab.Must(t, err)
			schema := jobs
			if strings.Contains(path, "config") {
				schema = configs
			}
			if err := validate(t, schema, string(text)); err != nil {
				t.Errorf("%s: %v", path, err)
			}
		}
	}
}

func TestSchemasRefuseAMisspelling(t *testing.T) {
	jobs, configs := resolve(t, spec.JobSchema), resolve(t, spec.ConfigSchema)
	for _, c := range []struct {
		schema             *jsonschema.Resolved
		text, right, wrong string
	}{
		{jobs, "{run: x, resources: {}}", "resources", "resorces"},
		{jobs, "resources: {gpus: [1, 2]}", "gpus", "gpu"},
		{jobs, "retry: {rules: [{pattern: x}]}", "pattern", "patern"},
		{jobs, "sweep: {search: random}", "random", "randon"},
		{configs, "default_cluster: a", "cluster", "clutser"},
		{configs, "clusters: {a: {slurm: {partition: b}}}", "partition", "partiton"},
		{configs, "clusters: {a: {defaults: {resources: {time: 1h}}}}", "time", "tme"},
	} {
		testlab.Must(t, validate(t, c.schema, c.text))
		if misspelt := strings.Replace(c.text, c.right, c.wrong, 1); validate(t, c.schema, misspelt) == nil {
			t.Errorf("%s passes", misspelt)
		}
	}
}
