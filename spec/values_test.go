package spec_test

import (
	"encoding/json"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/trainyard/trainyard/internal/testlab"
	"github.com/trainyard/trainyard/run"
	"github.com/trainyard/trainyard/spec"
)

func TestSpellingReachesTheProgram(t *testing.T) {
	for typed, want := range map[string][2]string{
		"2e-5": {"2e-5", "2e-5"}, "1000000": {"1000000", "1000000"}, "3.10": {"3.10", "3.10"}, "007": {"007", "007"}, ".5": {".5", ".5"},
		"no": {"no", "no"}, "True": {"True", "True"}, "12:00:00": {"12:00:00", "12:00:00"}, "a b": {"a b", "a b"},
		`"null"`: {"null", "'null'"}, `"8"`: {"8", "'8'"}, `""`: {"", "''"}, "/a/epoch=3.pt": {"/a/epoch=3.pt", "'/a/epoch=3.pt'"},
		"it's": {"it's", `'it\'s'`}, `a\'b\`: {`a\'b\`, `'a\\\'b\\'`}, "$(id)": {"$(id)", "'$(id)'"}, "é,": {"é,", "'é,'"},
		"${{ '${{' }} x }}": {"${{ x }}", "'${{ x }}'"}, "{value: {a: [1e3, b]}}": {"{a: [1e3, b]}", "{a:[1e3,'b']}"},
	} {
		got := job(t, "params:\n  v: "+typed+"\nenv: {V: ${{ v }}}\nrun: printf '%s|' ${{ v }} ${{ overrides }} # ${{ unknown }}")
		out, err := exec.Command("bash", "-c", got.Run).Output()
		testlab.Must(t, err)
		equal(t, string(out), want[0]+"|v="+want[1]+"|")
		equal(t, []string{got.Env["V"].Text, got.Params["v"]}, []string{want[0], want[0]})
	}
}

func TestExpressions(t *testing.T) {
	const rest = `
run: x
params: {lr: 1e-4, n: 8, m: {a: 010}, list: {value: [3.10, b]}, my-name: d, backend: nccl, opt: {required: false}}
resources: {nodes: 2, gpus: 4, time: 1h, memory: 1KiB}
secrets: [K]`
	for source, want := range map[string]string{
		"lr * 3": "0.0003", "n / 2": "4", "n / 16": "0.5", "(n / 16) % 1": "0.5", "n * 1e6": "8000000", "m.a + 1": "11", "2 ** 10": "1024",
		"n > 4 ? lr : 0": "1e-4", "n < 4 ? lr : 3e-4": "3e-4", "opt ?? unknown.name ?? lr": "1e-4", "m?.gone == nil": "true",
		"list[0]": "3.10", "list[-1]": "b", "len(list)": "2", "join(list, ',')": "3.10,b", "'v' + string(m.a)": "v010", "m": "{a: 010}",
		`params["my-name"]`: "d", "backend + trainyard.backend": "ncclslurm", "{a: {b: 1}}.a.b": "1", "let k = n; k + 1": "9",
		"total_gpus": "8", "resources.time": "1h", "resources.time / 60": "60", "resources.memory + 0": "1024", "'K' in secrets": "true",
		"id + name + user + cluster + started": "demojobadah10020260304-050607", "map(1..3, # * n)": "[8, 16, 24]", "'}}'": "}}",
	} {
		t.Run(source, func(t *testing.T) { equal(t, job(t, "env:\n  V: ${{ "+source+" }}"+rest).Env["V"].Text, want) })
	}
}

func TestAValueInAnExpansionStaysText(t *testing.T) {
	got := job(t, "run: x\nvars: {v: '$(id)', gone: {required: false}}\nenv:\n  A: {expand: $HOME${{ v }}}\n  B: {expand: $HOME/${{ gone }}}")
	equal(t, got.Env, map[string]spec.EnvValue{"A": {Text: `${HOME}\$(id)`, Expand: true}})
}

func TestAxes(t *testing.T) {
	tpl := template(t, `run: x ${{ words(vp) }}
vars: {vp: [null, 2]}
params: {one: [1], size: [{a.b: 1}, {a.b: 2, c: {value: [3]}}], lr: {range: [1e-5, 1e-2], log: true}}
resources: {nodes: [1, 4]}
metrics: {loss: '(x)'}
sweep: {search: tpe, trials: 50, maximize: loss, early_stop: {}}`)
	equal(t, tpl.Axes()[3], spec.Axis{Name: "lr", Range: &spec.Range{Low: 1e-5, High: 1e-2, Log: true}})
	equal(t, tpl.Params(spec.Point{0, 0, 0, 0.000123456789, 0}), map[string]string{"one": "1", "size.a.b": "1", "lr": "0.000123457", "resources.nodes": "1"})
	got, err := tpl.Resolve(1, spec.Point{1, 0, 1, 1e-5, 1})
	testlab.Must(t, err)
	equal(t, got.Params, map[string]string{"vp": "2", "one": "1", "size.a.b": "2", "size.c": "[3]", "lr": "1e-05", "resources.nodes": "4"})
	equal(t, []any{got.Run, got.Resources.Nodes, got.Sweep.Parallel}, []any{"x 2", 4, 5})
	equal(t, got.Sweep.EarlyStop, &spec.EarlyStop{Metric: "loss", Maximize: true, Factor: 3})
	if _, err := tpl.Resolve(1, spec.Point{2, 0, 0, 1e-5, 0}); err == nil {
		t.Error("a point off the axes must be refused")
	}
	equal(t, template(t, "run: x\nparams: {a: {value: [1]}}").IsCampaign(), false)
}

func TestDerive(t *testing.T) {
	data, err := json.Marshal(job(t, `run: x
vars: {batch: 8}
metrics:
  t: '(x)'
  val/loss: '(y)'
  rate: {expr: ${{ batch / t }}}
  double: {expr: rate * 2}
  ppl: {expr: '2 ** metrics["val/loss"]'}`))
	testlab.Must(t, err)
	var sent spec.Job
	testlab.Must(t, json.Unmarshal(data, &sent))
	equal(t, sent.Derive(run.Metrics{"t": 0.5}), run.Metrics{"t": 0.5, "rate": 16, "double": 32})
	equal(t, sent.Derive(run.Metrics{"t": 0, "val/loss": 3}), run.Metrics{"t": 0, "val/loss": 3, "ppl": 8})
	equal(t, math.IsNaN(float64(sent.Derive(run.Metrics{"t": run.Number(math.NaN())})["rate"])), true)
}

func TestUnits(t *testing.T) {
	for text, want := range map[string]string{
		"90s": "1m30s", "26h": "1d2h", "1.5h": "1h30m", "2 Hours": "2h", "1h 30 min": "1h30m", "1w": "7d", "500ms": "500ms", "off": "0s",
		"12:00:00": "12h", "00:60:00": "1h", "2-03:04:05": "2d3h4m5s", "1-12": "1d12h", "60": "", "4:00": "", "": "", "-1h": "", "1h30": "", "9999999d": "",
	} {
		d, err := spec.ParseDuration(text)
		if (err != nil) != (want == "") || err == nil && spec.FormatDuration(d) != want {
			t.Errorf("%q: got %v, %v; want %q", text, d, err, want)
		}
	}
	for text, want := range map[string]string{"240GiB": "240GiB", "8 GB": "8GB", "8g": "8GiB", "512Mi": "512MiB", "1.5TiB": "1.5TiB", "10b": "10B", "240": "", "1e99GB": ""} {
		size, err := spec.ParseSize(text)
		if (err != nil) != (want == "") || err == nil && size.String() != want {
			t.Errorf("%q: got %v, %v; want %q", text, size, err, want)
		}
	}
}

func TestConfig(t *testing.T) {
	dir := files{"bin/sbatch": "", "config.yaml": `
clusters:
  a: {backend: slurm, root: ~/r, store: 's3://b/p', secrets: {K: {file: token}}}
notify:
  hook: {webhook: 'http://127.0.0.1:9/x'}`, "bad.yaml": `default_cluster: b
clusters:
  a: {backend: slrum}
  c: {backend: local, secrets: {K: hunter2}}
  d: {backend: local, defaults: {resources: {gpu: 1, nodes: [1, 2]}}}
  e: {backend: local, store: bucket}
notify:
  f: {slack: {env: A}, command: x}
  g: {email: {server: mail, from: a, to: b}}
  h: {command: x, on: [ende]}`}.write(t)
	t.Setenv("HOME", "/home/u")
	t.Setenv("XDG_STATE_HOME", "")
	t.Setenv("TRAINYARD_HOME", "")
	t.Setenv("TRAINYARD_CONFIG", filepath.Join(dir, "absent.yaml"))
	t.Setenv("PATH", filepath.Join(dir, "bin"))

	config, err := spec.LoadConfig(spec.ConfigPath())
	testlab.Must(t, err)
	local, err := config.Cluster("")
	testlab.Must(t, err)
	equal(t, []any{local.Backend, local.Root, local.MaxJobs, config.MaxSnapshot}, []any{spec.BackendLocal, "/home/u/.local/state/trainyard/clusters/local", runtime.NumCPU(), spec.Size(1 << 30)})

	testlab.Must(t, os.Chmod(filepath.Join(dir, "bin/sbatch"), 0o700))
	config, err = spec.LoadConfig("")
	testlab.Must(t, err)
	equal(t, []any{config.DefaultCluster, config.Clusters["slurm"].Slurm.Gres}, []any{"slurm", true})

	config, err = spec.LoadConfig(filepath.Join(dir, "config.yaml"))
	testlab.Must(t, err)
	a := config.Clusters[config.DefaultCluster]
	equal(t, []any{len(config.Clusters), a.Name, a.Root, a.Store.URL, a.Secrets["K"].File}, []any{3, "a", "/home/u/r", "s3://b/p", dir + "/token"})
	equal(t, config.Notify["hook"], spec.Channel{Webhook: &spec.Source{Text: "http://127.0.0.1:9/x"}, On: []spec.Event{spec.EventEnd, spec.EventOutage}})

	_, err = spec.LoadConfig(filepath.Join(dir, "bad.yaml"))
	refused(t, err, ":1: default_cluster: unknown cluster", "did you mean slurm?", "does not belong in the config", ":5: unknown key clusters.d.defaults.resources.gpu",
		"s3://BUCKET/PREFIX", "exactly one of", "has no port", "did you mean end?")
	equal(t, strings.Contains(err.Error(), "hunter2"), false)
	_, err = spec.LoadConfig(filepath.Join(dir, "other.yaml"))
	refused(t, err, "can't be read")
}

func FuzzDuration(f *testing.F) {
	f.Add("1d2h")
	f.Add("1-02:03:04")
	f.Fuzz(func(t *testing.T, text string) {
		if d, err := spec.ParseDuration(text); err == nil && d >= time.Second {
			again, err := spec.ParseDuration(spec.FormatDuration(d))
			testlab.Must(t, err)
			equal(t, again.Round(time.Second), d.Round(time.Second))
		}
	})
}

func FuzzSize(f *testing.F) {
	f.Add("1.5 GiB")
	f.Fuzz(func(t *testing.T, text string) {
		if size, err := spec.ParseSize(text); err == nil && size < 1<<60 {
			again, err := spec.ParseSize(size.String())
			if err != nil || size < 0 || math.Abs(float64(again-size)) > float64(size)/20 {
				t.Errorf("%q is %d, and %s is %d, %v", text, size, size, again, err)
			}
		}
	})
}
