package cloudai

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/trainyard/trainyard/internal/yamltree"
)

// FuzzConvert wants a scenario and a system to be refused, or to give files that are sound YAML.
func FuzzConvert(f *testing.F) {
	read := func(path string) string {
		data, err := os.ReadFile(path)
		if err != nil {
			f.Fatal(err)
		}
		return string(data)
	}
	const (
		small = "[[Tests]]\nid = 'a'\ntest_name = 'small'\n"
		local = "name = 'a'\nscheduler = 'standalone'\n"
	)
	f.Add(read("testdata/test_scenario/everything.toml"), read("testdata/system/slurm.toml"))
	f.Add(small+"cmd_args.x = ['a: b', 2]\nextra_env_vars.Y = '# z'", local)
	dir := f.TempDir()
	o := Options{Scenario: filepath.Join(dir, "scenario.toml"), System: filepath.Join(dir, "system.toml"), TestsDir: "testdata/test"}
	f.Fuzz(func(t *testing.T, scenario, system string) {
		for path, text := range map[string]string{o.Scenario: scenario, o.System: system} {
			if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		imported, err := Convert(o)
		if err != nil {
			return
		}
		for _, file := range append(imported.Jobs, *imported.Config) {
			tree, mistakes := yamltree.Parse(file.Name, string(file.Text))
			if len(mistakes) > 0 || !tree.Is(yamltree.Map) || strings.Contains(file.Name, "/") {
				t.Errorf("%v in %s:\n%s", mistakes, file.Name, file.Text)
			}
		}
	})
}
