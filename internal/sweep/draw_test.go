package sweep_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/trainyard/trainyard/internal/sweep"
	"github.com/trainyard/trainyard/spec"
)

func loadJob(t testing.TB, file string) *spec.Template {
	t.Helper()
	tpl, err := spec.Load(spec.Options{File: file, Lookup: func(string) (*spec.Cluster, error) {
		return &spec.Cluster{Name: "local", Backend: spec.BackendLocal}, nil
	}})
	if err != nil {
		t.Fatal(err)
	}
	return tpl
}

func campaignOf(t testing.TB, text string) *spec.Template {
	t.Helper()
	file := filepath.Join(t.TempDir(), "job.yaml")
	if err := os.WriteFile(file, []byte("run: x\n"+text), 0o600); err != nil {
		t.Fatal(err)
	}
	return loadJob(t, file)
}

func planOf(t testing.TB, tpl *spec.Template) *sweep.Plan {
	t.Helper()
	plan, err := sweep.NewPlan(tpl)
	if err != nil {
		t.Fatal(err)
	}
	return plan
}

// drawInBatches draws everything, with the cursor passing through JSON.
func drawInBatches(t *testing.T, tpl *spec.Template, batch int) (all []sweep.Trial) {
	t.Helper()
	for saved := []byte("{}"); ; {
		var cursor sweep.Cursor
		if err := json.Unmarshal(saved, &cursor); err != nil {
			t.Fatal(err)
		}
		trials, next, err := sweep.Draw(tpl, cursor, batch, nil)
		if err != nil {
			t.Fatal(err)
		}
		if all = append(all, trials...); len(trials) < batch {
			return all
		}
		saved, _ = json.Marshal(next)
	}
}

func TestDrawAgreesWithThePlanInAnyBatches(t *testing.T) {
	const six = "params: {a: [1, 2], b: [1, 2, 3]}\n"
	for text, want := range map[string]int{
		six:                           6,
		six + "constraints: [a != b]": 4,
		six + "constraints: [a != b]\nsweep: {trials: 3}":                                                    3,
		six + "sweep: {search: random, trials: 8}":                                                           6,
		six + "sweep: {search: random, trials: 4}\nconstraints: [a != b]":                                    4,
		"params: {a: {range: [-2, 500], int: true}}":                                                         503,
		"params: {a: {range: [1, 300], int: true}}\nsweep: {search: random, trials: 400}":                    300,
		"params: {a: {range: [1, 20], int: true, log: true}}\nsweep: {search: random, trials: 30}":           20,
		"params: {a: {range: [0, 1]}, b: [1]}\nsweep: {search: random, trials: 50}\nconstraints: [a < 0.25]": 50,
	} {
		tpl := campaignOf(t, text)
		var planned []sweep.Trial
		for entry := range planOf(t, tpl).All() {
			if entry.Number > 0 {
				planned = append(planned, sweep.Trial{Number: entry.Number, Point: entry.Point})
			}
		}
		distinct := map[string]bool{}
		for _, trial := range planned {
			distinct[fmt.Sprint(tpl.Params(trial.Point))+tpl.Check(trial.Point)] = true
		}
		if len(planned) != want || len(distinct) != want {
			t.Errorf("%s: %d trials, %d distinct; want %d", text, len(planned), len(distinct), want)
		}
		for _, batch := range []int{1, 7, 1000} {
			if got := drawInBatches(t, tpl, batch); !reflect.DeepEqual(got, planned) {
				t.Errorf("%s: in batches of %d got %v, want %v", text, batch, got, planned)
			}
		}
	}
}

func TestTrialsWithoutAxesRepeatTheJob(t *testing.T) {
	if got := drawInBatches(t, campaignOf(t, "sweep: {trials: 3}"), 2); !reflect.DeepEqual(got, []sweep.Trial{{Number: 1}, {Number: 2}, {Number: 3}}) {
		t.Errorf("got %v", got)
	}
}

func TestRandomDrawsAreSeededAndSpread(t *testing.T) {
	const text = "params: {lr: {range: [1e-4, 1], log: true}}\nsweep: {search: random, trials: 1000, seed: %d}"
	trials := drawInBatches(t, campaignOf(t, fmt.Sprintf(text, 1)), 1000)
	if other := drawInBatches(t, campaignOf(t, fmt.Sprintf(text, 2)), 1000); slices.Equal(trials[0].Point, other[0].Point) {
		t.Error("another seed must give other points")
	}
	shuffled := drawInBatches(t, campaignOf(t, "params: {n: {range: [1, 100000], int: true}}\nsweep: {search: random, trials: 1000}"), 1000)
	for middle, trials := range map[float64][]sweep.Trial{1e-2: trials, 50000: shuffled} {
		if upper := len(slices.DeleteFunc(trials, func(trial sweep.Trial) bool { return trial.Point[0] < middle })); upper < 440 || upper > 560 {
			t.Errorf("%d of 1000 draws are above the middle, %v", upper, middle)
		}
	}
}

const logGrid = "params: {a: {range: [1, %d], int: true, log: true}, b: {range: [1, %[1]d], int: true, log: true}}\nsweep: {search: random, trials: 100000, seed: %d}"

func TestASeedKeepsItsPoints(t *testing.T) {
	trials, _, err := sweep.Draw(campaignOf(t, fmt.Sprintf(logGrid, 316, 7)), sweep.Cursor{}, 4, nil)
	if got := fmt.Sprint(trials); err != nil || got != "[{1 [33 2]} {2 [288 14]} {3 [8 5]} {4 [109 202]}]" {
		t.Errorf("got %s, %v", got, err)
	}
}

// The rarest of these points is one candidate in three million.
func TestALogScaleIsDrawnToItsLastPoint(t *testing.T) {
	const side = 316
	tpl := campaignOf(t, fmt.Sprintf(logGrid, side, 7))
	all := drawInBatches(t, tpl, 10)
	distinct := map[[2]float64]bool{}
	for _, trial := range all {
		distinct[[2]float64(trial.Point)] = true
	}
	if len(all) != side*side || len(distinct) != side*side {
		t.Fatalf("%d trials, %d distinct; want %d", len(all), len(distinct), side*side)
	}

	const done = side*side - 10
	again, cursor, err := sweep.Draw(tpl, sweep.Cursor{}, done, nil)
	if err != nil || !reflect.DeepEqual(again, all[:done]) {
		t.Errorf("a second reading gives other trials, or %v", err)
	}
	// Other searches push this one out of memory, as a restart would.
	for seed := range 200 {
		drawInBatches(t, campaignOf(t, fmt.Sprintf(logGrid, 2, seed)), 5)
	}
	if rest, _, err := sweep.Draw(tpl, cursor, 20, nil); err != nil || !reflect.DeepEqual(rest, all[done:]) {
		t.Errorf("got %v, %v; want %v", rest, err, all[done:])
	}
}

func TestLikeSearchesDoNotMix(t *testing.T) {
	for _, a := range []string{"[1, 9], log: true", "[1, 9]", "[2, 10], log: true", "[1, 10], log: true"} {
		tpl := campaignOf(t, "params: {a: {int: true, range: "+a+"}, b: {range: [1, 5], int: true, log: true}}\nsweep: {search: random, trials: 99}")
		trials, distinct := drawInBatches(t, tpl, 3), map[string]bool{}
		for _, trial := range trials {
			distinct[fmt.Sprint(trial.Point)] = true
		}
		if want := 5 * tpl.Axes()[0].Len(); len(trials) != want || len(distinct) != want {
			t.Errorf("%s: %d trials, %d distinct; want %d", a, len(trials), len(distinct), want)
		}
	}
}

func TestPlanJSON(t *testing.T) {
	var out bytes.Buffer
	tpl := campaignOf(t, "params: {a: [1e-4, '\"'], n: [1, 2]}\nresources: {nodes: ${{ n }}, gpus: 4, time: 30m}\nconstraints: [n == 1 || a == 1e-4]")
	if err := planOf(t, tpl).WriteJSON(&out); err != nil {
		t.Fatal(err)
	}
	const reason = `"needs n == 1 || a == 1e-4 (n=2, a=\")"`
	want := `{"points":4,"accepted":3,"rejected":1,"gpu_hours":8,"most_gpu_hours":88,"axes":[{"name":"a","values":["1e-4","\""]},{"name":"n","values":["1","2"]}],` +
		`"reasons":[{"constraint":"n == 1 || a == 1e-4","count":1,"example":` + reason + `}],"trials":[
{"params":{"a":"1e-4","n":"1"}},
{"params":{"a":"1e-4","n":"2"}},
{"params":{"a":"\"","n":"1"}},
{"params":{"a":"\"","n":"2"},"rejected":` + reason + "}\n]}\n"
	if out.String() != want {
		t.Errorf("got\n%s\nwant\n%s", &out, want)
	}
	out.Reset()
	var read struct {
		Trials []struct{ Params struct{ I string } }
	}
	if err := planOf(t, campaignOf(t, "params: {i: {range: [1, 20000], int: true}}")).WriteJSON(&out); err != nil || json.Unmarshal(out.Bytes(), &read) != nil {
		t.Fatal(err)
	}
	if len(read.Trials) != 20000 || read.Trials[12344].Params.I != "12345" {
		t.Errorf("got %d trials, or not in order", len(read.Trials))
	}
}

func TestPlanCosts(t *testing.T) {
	const job = "resources: {gpus: 2, time: 1h}\n"
	for text, want := range map[string]string{
		job:                    "2 22 false false",
		"resources: {gpus: 2}": "0 0 true false",
		job + "checkpoint: {marker: x, max_time: 1d}":                              "2 48 false false",
		job + "checkpoint: {marker: x}":                                            "2 22 false true",
		job + "sweep: {trials: 10, budget: {gpu_hours: 30}}":                       "20 30 false false",
		job + "params: {n: [0, 4]}\nretry: {failures: ${{ n }}, interruptions: 0}": "4 12 false false",
		"resources: {gpus: [1, 8], time: 1h}\nparams: {a: {range: [0, 1]}}\nmetrics: {m: (x)}\nsweep: {search: tpe, trials: 10, minimize: m}": "80 880 false false",
	} {
		if p := planOf(t, campaignOf(t, text)); fmt.Sprint(p.GPUHours, p.MostGPUHours, p.Unbounded, p.Endless) != want {
			t.Errorf("%s: got %+v, want %s", text, p, want)
		}
	}
}

func TestPlanLimits(t *testing.T) {
	for text, want := range map[string]string{
		"params: {a: {range: [0, 1000], int: true}, b: {range: [1, 1000], int: true}}":  "1,001,000 points (1001 a × 1000 b)",
		"params: {a: {range: [0, 100000], int: true}}":                                  "100,001 trials",
		"params: {a: [1, 2]}\nconstraints: [a > 2]":                                     "every point is rejected, for instance: needs a > 2 (a=1)",
		"params: {a: [1, 2]}\nconstraints: [a > 2]\nsweep: {search: random, trials: 2}": "every point is rejected",
	} {
		plan, err := sweep.NewPlan(campaignOf(t, text))
		if err == nil {
			err = plan.Runnable()
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", text, err, want)
		}
	}
}

func TestNemoRunExample(t *testing.T) {
	if p := planOf(t, loadJob(t, "../../examples/nemo-run/job.yaml")); p.Points != 54 || p.Accepted != 42 {
		t.Errorf("got %+v", p)
	}
}

func BenchmarkPlanOfAMillion(b *testing.B) {
	const ten = "[1, 2, 3, 4, 5, 6, 7, 8, 9, 10]"
	for name, constraints := range map[string]string{
		"narrow": "e != f, a * b < 90, c % d != 1, a + e > 2",
		// These read every axis, so that no result can be reused.
		"wide": "a*b*c*d*e*f > 2, a+b+c+d+e+f < 58, a*b + c*d + e*f > 5, (a+b+c+d+e+f) % 2 == 0",
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				tpl := campaignOf(b, fmt.Sprintf("params: {a: %s, b: %[1]s, c: %[1]s, d: %[1]s, e: %[1]s, f: %[1]s}\nconstraints: [%s]", ten, constraints))
				if err := planOf(b, tpl).WriteJSON(io.Discard); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func BenchmarkResolve(b *testing.B) {
	tpl := loadJob(b, "../../examples/nemo-run/job.yaml")
	for b.Loop() {
		if _, err := tpl.Resolve(1, spec.Point{1, 1, 0, 2}); err != nil {
			b.Fatal(err)
		}
	}
}
