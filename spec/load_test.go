package spec_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/trainyard/trainyard/internal/testlab"
	"github.com/trainyard/trainyard/run"
	"github.com/trainyard/trainyard/spec"
)

const testConfig = `
default_cluster: h100
clusters:
  h100: {backend: slurm, slurm: {partition: batch}}
notify:
  team-slack: {slack: {env: SLACK_WEBHOOK}}
`

type files map[string]string

func (f files) write(t testing.TB) string {
	t.Helper()
	dir, err := filepath.EvalSymlinks(t.TempDir())
	testlab.Must(t, err)
	for name, text := range f {
		testlab.Must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		testlab.Must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	return dir
}

// load reads job.yaml among these files, under config.yaml or else testConfig.
func (f files) load(t testing.TB, o spec.Options) (*spec.Template, error) {
	t.Helper()
	if f["config.yaml"] == "" {
		f["config.yaml"] = testConfig
	}
	if o.Dir == "" {
		o.Dir = f.write(t)
	}
	config, err := spec.LoadConfig(filepath.Join(o.Dir, "config.yaml"))
	testlab.Must(t, err)
	if o.File == "" && o.Command == nil {
		o.File = "job.yaml"
	}
	o.Config, o.ID, o.User, o.Started = config, "demo", "ada", time.Date(2026, 3, 4, 5, 6, 7, 0, time.UTC)
	return spec.Load(o)
}

// template also sends the result through JSON, as Temporal does.
func (f files) template(t testing.TB, o spec.Options) *spec.Template {
	t.Helper()
	loaded, err := f.load(t, o)
	testlab.Must(t, err)
	data, err := json.Marshal(loaded)
	testlab.Must(t, err)
	var sent spec.Template
	testlab.Must(t, json.Unmarshal(data, &sent))
	equal(t, sent.Digest(), loaded.Digest())
	equal(t, sent.Base(), loaded.Base())
	return &sent
}

func (f files) job(t testing.TB, o spec.Options) *spec.Job {
	t.Helper()
	job, err := f.template(t, o).Resolve(0, nil)
	testlab.Must(t, err)
	return job
}

func template(t testing.TB, text string) *spec.Template {
	t.Helper()
	return files{"job.yaml": text}.template(t, spec.Options{})
}

func job(t testing.TB, text string) *spec.Job {
	t.Helper()
	return files{"job.yaml": text}.job(t, spec.Options{})
}

func equal[T any](t testing.TB, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

// refused wants exactly one problem for each wanted text, in order.
func refused(t testing.TB, err error, want ...string) {
	t.Helper()
	var problems spec.Problems
	if !errors.As(err, &problems) || len(problems) != len(want) {
		t.Errorf("got\n%v\nwant %d problems: %q", err, len(want), want)
		return
	}
	for i, problem := range problems {
		if !strings.Contains(problem.Error(), want[i]) {
			t.Errorf("got  %v\nwant %s", problem, want[i])
		}
	}
}

func TestEveryKey(t *testing.T) {
	text, err := os.ReadFile("testdata/everything.yaml")
	testlab.Must(t, err)
	tpl := template(t, string(text))
	equal(t, tpl.Axes(), []spec.Axis{
		{Name: "lr", Values: []string{"1e-4", "3e-4"}},
		{Name: "model.tp", Values: []string{"1", "2", "16"}},
		{Name: "size", Values: []string{"{batch: 8, nodes: 1}", "{batch: 32, nodes: 4}"}},
	})
	equal(t, tpl.Check(spec.Point{0, 2, 0}), "needs total_gpus % model.tp == 0 (total_gpus=8, model.tp=16)")
	equal(t, tpl.Check(spec.Point{0, 2, 1}), "tensor parallelism must stay within a node (model.tp=16, resources.gpus=8)")

	got, err := tpl.Resolve(7, spec.Point{1, 1, 1})
	testlab.Must(t, err)
	want := job(t, "run: x") // It has the other backends' defaults.
	overlay(want, spec.Job{
		Name: "llama3-8b", Cluster: "h100", Image: "nvcr.io/nvidia/nemo:25.07", Mounts: []string{"/lustre/data:/data"},
		Output:    "/lustre/me/llama3-8b/20260304-050607/7",
		Resources: spec.Resources{Nodes: 4, GPUs: 8, GPUType: "h100", CPUs: 48, Memory: 240 << 30, Storage: 50e9, Tasks: 1, Time: 12 * time.Hour},
		Env:       map[string]spec.EnvValue{"NCCL_DEBUG": {Text: "WARN"}, "HF_HOME": {Text: "$HOME/hf", Expand: true}},
		PassEnv:   []string{"CUDA_HOME"}, Secrets: []string{"WANDB_API_KEY"},
		Setup: "module load cuda", Wrap: "numactl --interleave=all",
		Run:     `torchrun train.py --lr 3e-4 --tp 2 --out "$TRAINYARD_OUTPUT" lr=3e-4 model.tp=2 'hidden=[512,256]' size.batch=32 size.nodes=4 samples=3200` + "\n",
		Params:  map[string]string{"lr": "3e-4", "model.tp": "2", "hidden": "[512, 256]", "size.batch": "32", "size.nodes": "4", "samples": "3200"},
		Success: spec.Success{Stderr: []string{`max_steps=\d+. reached`}, Stdout: []string{}},
		Metrics: map[string]spec.Metric{
			"loss":          {Pattern: `\btrain_loss[:=] *(\S+)`, Reduce: spec.Last},
			"step_time":     {Pattern: `train_step_timing in s[:=] *(\S+)`, Reduce: spec.Mean, Skip: 1},
			"samples_per_s": {Expr: "size.batch / step_time", Reduce: spec.Last, Inputs: map[string]any{"size.batch": 32}},
		},
		Retry:      spec.Retry{Failures: 1, Interruptions: 10, Backoff: 5 * time.Second, Rules: []spec.Rule{{Pattern: "flaky loader", Class: "user-rule", Action: run.Retry}}},
		Checkpoint: &spec.Checkpoint{Marker: "successfully saved checkpoint", Stopped: "exiting program after", MaxTime: 14 * 24 * time.Hour, Signal: "USR1", Before: 2 * time.Minute},
		Hang:       45 * time.Minute,
		Sweep: spec.Sweep{
			Parallel: 256, Minimize: "step_time", Search: spec.Grid, Trials: 200, Seed: 1,
			EarlyStop: &spec.EarlyStop{Metric: "loss", Factor: 3}, Target: new(0.5), Budget: spec.Budget{GPUHours: 500}, MaxFailures: new(20),
		},
		Notify: []string{"team-slack"},
		Slurm: spec.Slurm{
			Partition: "batch", Account: "x", QOS: "y", Sbatch: map[string]string{"constraint": "gpu", "exclusive": "true"},
			Srun: []string{"--mpi=pmix"}, Gres: true, CacheImage: true,
		},
	})
	want.Code = spec.Code{}
	equal(t, got, want)
	equal(t, tpl.Params(spec.Point{1, 1, 1}), got.Params)
	resources, err := tpl.Resources(spec.Point{1, 1, 1})
	testlab.Must(t, err)
	equal(t, resources, got.Resources)
}

func overlay(job *spec.Job, set spec.Job) {
	for field, value := range reflect.ValueOf(set).Fields() {
		if !value.IsZero() {
			reflect.ValueOf(job).Elem().FieldByIndex(field.Index).Set(value)
		}
	}
}

func TestLayers(t *testing.T) {
	got := files{
		"config.yaml": `
clusters:
  a:
    backend: slurm
    slurm: {account: site, partition: batch, srun: [--site], gres: false}
    defaults:
      resources: {gpus: 8, cpus: 4}
      env: {A: cluster, B: cluster, C: cluster, D: cluster, GONE: x}
      secrets: [ONE]`,
		"lib/common.yaml": "mounts: [/old:/data, /keep]\nretry: {rules: [{pattern: base}]}\nslurm: {srun: [--common]}",
		"lib/base.yaml":   "extends: ./common.yaml\nenv: {B: base, C: base, D: base}\nsuccess: {stdout: [base]}\nparams: {model.tp: 1, model: {pp: 2}, old: 1}\nvars: {moved: 1}",
		"job.yaml": `
extends: [lib/base.yaml, lib/common.yaml]
run: x
env: {C: file, D: file, GONE: null}
resources: {cpus: ${{ nil }}}
secrets: [TWO, ONE]
mounts: [/new:/data:ro]
success: {stdout: [file]}
retry: {rules: [{pattern: file}]}
slurm: {partition: null, srun: [--file]}
params: {model: {tp: 4}, old: null, moved: 2}
constraints:
`,
	}.job(t, spec.Options{Env: []string{"D=${{ flag }}"}, Nodes: "3", Set: []string{"params.model.pp=8"}})
	equal(t, got.Env, map[string]spec.EnvValue{"A": {Text: "cluster"}, "B": {Text: "base"}, "C": {Text: "file"}, "D": {Text: "${{ flag }}"}})
	equal(t, got.Resources, spec.Resources{Nodes: 3, GPUs: 8, Tasks: 1})
	equal(t, got.Secrets, []string{"ONE", "TWO"})
	equal(t, got.Mounts, []string{"/new:/data:ro", "/keep:/keep"})
	equal(t, got.Success.Stdout, []string{"file"})
	equal(t, []string{got.Retry.Rules[0].Pattern, got.Retry.Rules[1].Pattern}, []string{"file", "base"})
	equal(t, got.Slurm, spec.Slurm{Account: "site", Srun: []string{"--site", "--common", "--file"}, CacheImage: true})
	equal(t, got.Params, map[string]string{"model.tp": "4", "model.pp": "8", "moved": "2"})
}

func TestClusterFromAWorkerKeepsItsDefaults(t *testing.T) {
	dir := files{"config.yaml": "clusters: {far: {backend: slurm, slurm: {account: site}, defaults: {params: {v: 3.10, w: 007}}}}", "job.yaml": "run: x\nnotify: [theirs]"}.write(t)
	config, err := spec.LoadConfig(filepath.Join(dir, "config.yaml"))
	testlab.Must(t, err)
	data, err := json.Marshal(config.Clusters["far"])
	testlab.Must(t, err)
	tpl, err := spec.Load(spec.Options{File: "job.yaml", Dir: dir, Lookup: func(string) (c *spec.Cluster, err error) {
		err = json.Unmarshal(data, &c)
		return c, err
	}})
	testlab.Must(t, err)
	equal(t, tpl.Base().Params, map[string]string{"v": "3.10", "w": "007"})
	equal(t, tpl.Base().Slurm.Account, "site")
}

func TestExtendsLimits(t *testing.T) {
	chain := func(depth int) error {
		f := files{"job.yaml": "extends: 1.yaml", fmt.Sprint(depth, ".yaml"): "run: x"}
		for i := 1; i < depth; i++ {
			f[fmt.Sprint(i, ".yaml")] = fmt.Sprintf("extends: [%d.yaml, %[1]d.yaml]", i+1)
		}
		_, err := f.load(t, spec.Options{})
		return err
	}
	testlab.Must(t, chain(16))
	refused(t, chain(17), "16.yaml:1: extends: the chain of files is past the limit of 16")
	_, err := files{"job.yaml": "extends: a.yaml", "a.yaml": "\nextends: ./job.yaml"}.load(t, spec.Options{})
	refused(t, err, "a.yaml:2: extends: job.yaml leads back to itself")
}

func TestCommandLine(t *testing.T) {
	got := files{}.job(t, spec.Options{Command: []string{"./train.py", "a b", "$HOME", "${{ lr }}", ""}, Time: "1:30:00", GPUs: "2"})
	equal(t, got.Name, "train")
	equal(t, got.Run, `./train.py 'a b' '$HOME' '${{ lr }}' ''`)
	equal(t, got.Resources, spec.Resources{Nodes: 1, GPUs: 2, Tasks: 1, Time: 90 * time.Minute})

	f := files{"job.yaml": "run: x ${{ lr }} ${{ recipe }}\nparams: {lr: 1}\nvars: {recipe: {required: true, help: a model}}"}
	tpl := f.template(t, spec.Options{Overrides: []string{"lr=[1e-4,2]", "recipe=a: b #c"}})
	equal(t, tpl.Base().Run, "x 1e-4 'a: b #c'")
	equal(t, tpl.Base().Params, map[string]string{"lr": "1e-4"})

	_, err := f.load(t, spec.Options{Overrides: []string{"lrr=2"}, Nodes: "two", Set: []string{"hang", "resources.gpu=1"}, Env: []string{"A-B=1"}, Cluster: "h10"})
	refused(t, err, `--cluster: cluster: unknown cluster "h10"; did you mean h100?`, "--env: env.A-B:", `--nodes: resources.nodes: expected a whole number, found "two"`,
		"--set hang: write KEY=VALUE", "--set resources.gpu: unknown key resources.gpu; did you mean gpus?",
		"job.yaml:3: vars.recipe: a value is required (a model)", "no param or var lrr, and does not use ${{ overrides }}; did you mean lr?")
}

func TestCodeLinksAndOutput(t *testing.T) {
	f := files{
		"config.yaml": testConfig, "repo/.git/HEAD": "", "repo/data/x": "", "repo/lib/src/x": "", "loose/job.yaml": "run: x",
		"repo/jobs/job.yaml":  "run: x\nlinks: [../data/, ../data]\noutput: out",
		"repo/lib/base.yaml":  "code: src",
		"repo/jobs/lib.yaml":  "run: x\nextends: ../lib/base.yaml",
		"repo/jobs/pin.yaml":  "run: x\ncode: {git: https://example.com/a.git, commit: 1234567}",
		"repo/jobs/bad.yaml":  "run: x\nlinks:\n- absent\n- ../../loose",
		"repo/jobs/each.yaml": "run: x\noutput: /o/${{ where }}\nvars: {where: '${{ id }}/x'}\nsweep: {trials: 2}",
	}
	dir := f.write(t)
	at := func(file string) spec.Options { return spec.Options{Dir: dir, File: file} }
	got := f.job(t, at("repo/jobs/job.yaml"))
	equal(t, []string{got.Code.Dir, got.Output}, []string{dir + "/repo", dir + "/repo/jobs/out"})
	equal(t, got.Links, []string{"data"})
	equal(t, f.job(t, at("loose/job.yaml")).Code, spec.Code{Dir: dir + "/loose"})
	equal(t, f.job(t, at("repo/jobs/lib.yaml")).Code, spec.Code{Dir: dir + "/repo/lib/src"})
	equal(t, f.job(t, at("repo/jobs/pin.yaml")).Code, spec.Code{Git: "https://example.com/a.git", Commit: "1234567"})
	_, err := f.load(t, at("repo/jobs/bad.yaml"))
	refused(t, err, "bad.yaml:3: links: "+dir+"/repo/jobs/absent does not exist", "bad.yaml:4: links: ../../loose is not inside")
	trial, err := f.template(t, at("repo/jobs/each.yaml")).Resolve(2, nil)
	testlab.Must(t, err)
	equal(t, trial.Output, "/o/demo/2/x")
}

func TestDigest(t *testing.T) {
	dir := files{"config.yaml": testConfig, "job.yaml": "run: x ${{ id }}\nparams: {a: 1, b: 2}\nvars: {c: 3}"}.write(t)
	config, err := spec.LoadConfig(filepath.Join(dir, "config.yaml"))
	testlab.Must(t, err)
	digest := func(o spec.Options) string {
		o.File, o.Dir, o.Config = "job.yaml", dir, config
		tpl, err := spec.Load(o)
		testlab.Must(t, err)
		return tpl.Digest()
	}
	equal(t, digest(spec.Options{User: "a"}), digest(spec.Options{User: "b", ID: "other"}))
	if digest(spec.Options{}) == digest(spec.Options{Nodes: "2"}) {
		t.Error("a flag must change the digest")
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const clean = "name: café\nresources:\n  memory: 8GB\nparams:\n  m:\n    a: 1\nrun: |\n  echo é\n  echo ${{ m.a }}\n"
	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(clean)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	for name, text := range map[string]string{
		"CRLF": strings.ReplaceAll(clean, "\n", "\r\n"), "BOM": "\ufeff" + clean, "UTF-16": string(wide),
		"tabs": strings.ReplaceAll(clean, "  ", "\t"), "spaced unit": strings.ReplaceAll(clean, "8GB", "8 gb"), "marks": "---\n" + clean + "---\n",
		"CR": strings.ReplaceAll(clean, "\n", "\r"), "CR and tabs": strings.NewReplacer("\n", "\r", "  ", "\t").Replace(clean),
		"non-breaking spaces": strings.NewReplacer("echo ", "echo ", " ", "\u00a0").Replace(clean), "quoted unit": strings.ReplaceAll(clean, "8GB", "'8\u202fGB'"),
		"no width": strings.ReplaceAll(clean, ":", "\u200b:"), "joined files": "# a\n\ufeff" + clean,
		"a tab on an empty line": strings.Replace(clean, "\n", "\n\t\n", 2),
		"anchors":                strings.ReplaceAll(clean, "params:\n  m:\n", "vars: {base: &b {a: 2}}\nparams:\n  m:\n    <<: *b\n"),
	} {
		t.Run(name, func(t *testing.T) { sameJob(t, job(t, text), job(t, clean)) })
	}
}

func TestValuesStayAsTyped(t *testing.T) {
	got := job(t, "run: tr -d '\u00a0'\nenv: {A: \"\\\"\u00a0\", B: '“b”', C: it’s 1–5, D: 学習\u3000率\u00a0b\u200bc}")
	equal(t, got.Run, "tr -d '\u00a0'")
	equal(t, got.Env, map[string]spec.EnvValue{"A": {Text: "\"\u00a0"}, "B": {Text: "“b”"}, "C": {Text: "it’s 1–5"}, "D": {Text: "学習\u3000率\u00a0b\u200bc"}})
}

func TestSlipsOfPastingAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		"run: x\nslurm: {account: “a”}":  ":2: the quote “ is curly",
		"run: x\nmetrics:\n  a: ‘a=(.)’": ":3: the quote ‘ is curly",
		"run: x\nparams: {lr: [1e−4]}":   ":2: 1e−4 holds a typographic dash, so it is no number; write 1e-4",
		"run: |\n  a\n  b \\ \n  --c":    ":3: run: a space follows the backslash",
		"run: python\u00a0train.py":      "non-breaking or zero-width space",
		"run: a \\\n  --b":               "start the script with `|`",
		"```yaml\nrun: x\n```":           "remove the lines of ```",
		"name:a\nrun: x":                 "the space after each key's colon",
		"r\x00u\x00n\x00":                "NUL bytes; save the file as UTF-8",
		"run: caf\xe9":                   "save the file as UTF-8",
		"run: x\nsweep: {search: ｇｒｉｄ}":  "choose from grid, random, tpe",
	} {
		_, err := files{"job.yaml": text}.load(t, spec.Options{})
		refused(t, err, want)
	}
}

func sameJob(t *testing.T, got, want *spec.Job) {
	t.Helper()
	got.Code = want.Code
	equal(t, got, want)
}
