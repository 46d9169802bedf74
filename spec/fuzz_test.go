package spec_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/trainyard/trainyard/internal/testlab"
	"github.com/trainyard/trainyard/spec"
)

// fuzzLoad wants a job file to be refused with problems, or to give the same job after a trip through JSON.
func fuzzLoad(f *testing.F, file func(input string) string) {
	dir := files{"config.yaml": testConfig}.write(f)
	f.Fuzz(func(t *testing.T, input string) {
		testlab.Must(t, os.WriteFile(filepath.Join(dir, "job.yaml"), []byte(file(input)), 0o600))
		_, err := files{}.load(t, spec.Options{Dir: dir})
		if problems, _ := err.(spec.Problems); len(problems) == 0 { //nolint:errorlint // It must not be wrapped.
			files{}.template(t, spec.Options{Dir: dir})
		}
	})
}

func FuzzLoad(f *testing.F) {
	everything, err := os.ReadFile("testdata/everything.yaml")
	testlab.Must(f, err)
	f.Add(string(everything))
	f.Add("run: |\n  cat <<-E `a ${{ 1 }}` \"${x:-${{ 2 }}}\"\n  \t$a${{ 3 }}\n  E\nvars: {a: &x [{b: 1}], c: *x}")
	fuzzLoad(f, func(input string) string { return input })
}

func FuzzExpression(f *testing.F) {
	f.Add("a / b.c[0] % 2 > 1e-3 ? join([a], '') : x?.y ?? nil")
	fuzzLoad(f, func(input string) string {
		return "run: x\nparams: {a: [0, 1.5], b: {c: {value: [1]}}}\nenv:\n  V: ${{ " + input + " }}"
	})
}

// FuzzConfig wants a config to be refused with problems, or to have a default cluster.
func FuzzConfig(f *testing.F) {
	f.Add(testConfig)
	f.Add("max_snapshot: 2 GB\nclusters:\n  k: {backend: kubernetes, store: s3://b/p, max_jobs: 4, secrets: {A: {file: ~/a}}, defaults: {image: x}}")
	f.Add("clusters: {lepton: {lepton: {token: {env: T}}}, kag: ~}\nnotify: {hook: {webhook: {env: H}, on: [end]}}")
	path := filepath.Join(f.TempDir(), "config.yaml")
	f.Fuzz(func(t *testing.T, input string) {
		testlab.Must(t, os.WriteFile(path, []byte(input), 0o600))
		config, err := spec.LoadConfig(path)
		if problems, _ := err.(spec.Problems); len(problems) == 0 { //nolint:errorlint // It must not be wrapped.
			testlab.Must(t, err)
			_, err = config.Cluster(config.DefaultCluster)
			testlab.Must(t, err)
		}
	})
}
