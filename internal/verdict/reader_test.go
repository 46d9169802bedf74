package verdict

import (
	"encoding/json"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/trainyard/trainyard/run"
	"github.com/trainyard/trainyard/spec"
)

type logs []struct {
	stream Stream
	node   int
	text   string
}

func open(t *testing.T, job *spec.Job, onSample func(run.Sample), files logs) *Reader {
	t.Helper()
	r, err := NewReader(job, onSample)
	if err != nil {
		t.Fatal(err)
	}
	for _, f := range files {
		write(r.Writer(f.stream, f.node), f.text)
	}
	return r
}

func write(w io.Writer, text string) { _, _ = io.WriteString(w, text) }

// read gives the findings as a workflow would pass them on: through JSON.
func read(t *testing.T, job *spec.Job, files logs) (found Findings) {
	t.Helper()
	data, err := json.Marshal(open(t, job, nil, files).Findings(nil))
	if err == nil {
		err = json.Unmarshal(data, &found)
	}
	if err != nil || len(data) > 1500 {
		t.Fatalf("%d bytes of JSON: %v", len(data), err)
	}
	return found
}

func lossJob(metric spec.Metric) *spec.Job {
	if metric.Pattern == "" {
		metric.Pattern = `\bloss=(\S+)`
	}
	return &spec.Job{Metrics: map[string]spec.Metric{"loss": metric, "derived": {Expr: "loss * 2"}}}
}

func TestNumbers(t *testing.T) {
	for text, want := range map[string]float64{
		"2.5": 2.5, "2.5,": 2.5, "2.5.": 2.5, "2.5]": 2.5, "2.5,acc=0.9": 2.5, "-1e-3;": -0.001, "9.1E+00": 9.1, ".5": 0.5,
		"95%": 95, "12.5ms": 12.5, "1,234,567.5": 1234567.5, "1,234,": 1234, "0,123": 0, "1,2345": 1, "3epochs": 3,
		"tensor(0.25,": 0.25, "np.float32(0.25)": 0.25, "'0.25'}": 0.25, "[0.25]": 0.25,
		"inf": math.Inf(1), "-inf.": math.Inf(-1), "nan,": math.NaN(), "-nan": math.NaN(), "NaN": math.NaN(),
	} {
		if got, ok := parseNumber([]byte(text)); !ok || fmt.Sprint(got) != fmt.Sprint(want) {
			t.Errorf("%q: got %v, %v", text, got, ok)
		}
	}
	for _, text := range []string{"", "None", "n/a", "info", "nanoseconds", "-", "v2"} {
		if got, ok := parseNumber([]byte(text)); ok {
			t.Errorf("%q: got %v", text, got)
		}
	}
}

func TestReductions(t *testing.T) {
	files := logs{{Stdout, 0, "loss=100\nloss=4\nloss=None\nval_loss=50\nloss=1 loss=9\n"}, {Launcher, 0, "loss=77\n"}, {Stderr, 0, "\rloss=2"}}
	for reduce, want := range map[spec.Reduce]run.Number{
		"": 2, spec.Last: 2, spec.First: 4, spec.Min: 1, spec.Max: 9, spec.Mean: 4, spec.Median: 3, spec.Sum: 16,
	} {
		if got := read(t, lossJob(spec.Metric{Reduce: reduce, Skip: 1}), files).Metrics; !reflect.DeepEqual(got, run.Metrics{"loss": want}) {
			t.Errorf("%q: got %v, want %v", reduce, got, want)
		}
	}
	if got := read(t, lossJob(spec.Metric{Skip: 5}), files).Metrics; got != nil {
		t.Errorf("all skipped: got %v", got)
	}
	diverged := logs{{Stdout, 0, "loss=nan\nloss=3\nloss=nan\n"}}
	if got := read(t, lossJob(spec.Metric{Reduce: spec.Min}), diverged).Metrics["loss"]; got != 3 {
		t.Errorf("min with NaN: got %v", got)
	}
}

func TestMedianOfALongSeries(t *testing.T) {
	m := meter{metric: spec.Metric{Reduce: spec.Median}}
	for i := range 4 * maxKept {
		m.add(float64(i) / (4 * maxKept))
	}
	if got := m.value(); len(m.kept) > maxKept || math.Abs(float64(got)-0.5) > 0.01 {
		t.Errorf("got %v from %d values", got, len(m.kept))
	}
}

func TestSamplesComeFromOneNode(t *testing.T) {
	var got []run.Sample
	job := lossJob(spec.Metric{Pattern: `(?:step (?P<step>\d+) )?loss=(\S+)`, Reduce: spec.Sum})
	r := open(t, job, func(s run.Sample) { got = append(got, s) }, logs{
		{Stdout, 0, "no metric here\n"}, {Stdout, 1, "step 10 loss=3\nloss=2\n"}, {Stdout, 2, "step 10 loss=8\n"},
	})
	want := []run.Sample{{Metric: "loss", Step: 10, Value: 3}, {Metric: "loss", Step: 2, Value: 2}}
	if !slices.Equal(got, want) || r.Metrics()["loss"] != 5 {
		t.Errorf("got %v and %v", got, r.Metrics())
	}
	if write(r.Writer(Stdout, 0), "loss=1\n"); r.Metrics()["loss"] != 1 {
		t.Errorf("after a lower node printed: got %v", r.Metrics())
	}
}

func TestFindingsConsumeNothing(t *testing.T) {
	job := lossJob(spec.Metric{Reduce: spec.Median})
	job.Success.Stdout = []string{"done$"}
	r := open(t, job, nil, logs{{Stdout, 0, "done with loss=1, done"}})
	if found := r.Findings(nil); found.Metrics["loss"] != 1 || found.Missing != nil || r.Metrics() != nil {
		t.Fatalf("got %+v", found)
	}
	write(r.Writer(Stdout, 0), "? loss=3\n")
	if found := r.Findings(nil); found.Metrics["loss"] != 2 || len(found.Missing) != 1 {
		t.Errorf("got %+v", found)
	}
}

func TestChunkingChangesNoFinding(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	parts := []string{
		oom, ecc, noModule, badValue, watchdog, traceback, traceback, chain, step, killed, rank("1", traceback+badValue), "Retrying\n",
		"loss=1\r", "loss=2 ", "fatal: x\n", "\n\n", "\x1b[1m", "saved 1\n", strings.Repeat("chatter\n", 30), strings.Repeat("  frame\n", 1100),
	}
	job := lossJob(spec.Metric{Reduce: spec.Mean})
	job.Checkpoint = &spec.Checkpoint{Marker: "saved"}
	for range 300 {
		var log string
		for range 1 + random.IntN(10) {
			log += parts[random.IntN(len(parts))]
		}
		r, limit := open(t, job, nil, nil), 2<<random.IntN(10)
		for rest := log; rest != ""; {
			n := min(1+random.IntN(limit), len(rest))
			write(r.Writer(Stderr, 0), rest[:n])
			if rest = rest[n:]; random.IntN(500) == 0 {
				r.Findings(nil)
			}
		}
		if got, want := r.Findings(nil), open(t, job, nil, logs{{Stderr, 0, log}}).Findings(nil); !reflect.DeepEqual(got, want) {
			t.Fatalf("%.2000q:\n got %+v %+v\nwant %+v %+v", log, got, got.Cause, want, want.Cause)
		}
	}
}

func TestSecretsAreRedactedBeforeCutting(t *testing.T) {
	const token = "ZZZZZZZZZZZZZZZZZZZZZZZZZZZZZZZZZZZZZZZZ"
	redact := func(text string) string { return strings.ReplaceAll(text, token, "***") }
	for _, repeats := range []int{1, 20, 200, 3000} {
		for pad := 0; pad < 2*excerptSize; pad += 37 {
			tokens := strings.Repeat(token+"é", repeats)
			before := strings.Repeat("x", pad) + tokens
			for _, cause := range []string{"", "CUDA out of memory"} {
				found := open(t, &spec.Job{}, nil, logs{{Stderr, 0, before + cause + tokens}}).Findings(redact)
				data, _ := json.Marshal(found)
				if strings.Contains(string(data), "Z") || len(data) > 1500 || cause != "" && !strings.Contains(found.Cause.Line, cause) {
					t.Fatalf("%d tokens after %d bytes: got %s", repeats, pad, data)
				}
			}
		}
	}
}

func TestCheckpointDigest(t *testing.T) {
	for _, c := range []struct {
		a, b string
		same bool
	}{
		{"[2025-03-02 10:00:12] saved checkpoint from iteration  100", "[2025-03-03 11:07:45] saved checkpoint from iteration  100", true},
		{"[rank0]: saved step=100 in 3.2s, 12 GiB (attempt 1)", "[rank8]: saved step=100 in 12 s, 13 GiB (attempt 2)", true},
		{"I0302 10:00:12.1 4401 ckpt.py:9] saved step 100", "I0303 10:00:12.1 5120 ckpt.py:9] saved step 100", true},
		{"saved checkpoint from iteration 100", "saved checkpoint from iteration 200", false},
		{"step 100: saved", "step 200: saved", false},
		{"saved /out/checkpoint-100", "saved /out/checkpoint-200", false},
		{"saved /out/iter_0000100", "saved /out/iter_0000200", false},
		{"saved epoch=0-step=100.ckpt", "saved epoch=0-step=200.ckpt", false},
		{"[10:00:12 step 100] saved", "[10:00:12 step 200] saved", false},
		{"saved 100", "saved 200", false},
		{"epoch 0 saved /out/model_100.pt", "epoch 0 saved /out/model_200.pt", false},
	} {
		if a, b := stepDigest(c.a), stepDigest(c.b); a == "" || (a == b) != c.same {
			t.Errorf("%q and %q: got %q and %q", c.a, c.b, a, b)
		}
	}
	for _, line := range []string{"checkpoint saved", "10:00:12 saved /runs/llama3-8b-x71k2/last.pt", "saved /runs/sweep-3/12/output/last.pt"} {
		if got := stepDigest(line); got != "" {
			t.Errorf("%q has no step, but got %q", line, got)
		}
	}
}

func BenchmarkShortTrial(b *testing.B) {
	job := lossJob(spec.Metric{})
	b.ReportAllocs()
	for b.Loop() {
		r, _ := NewReader(job, nil)
		write(r.Writer(Stdout, 0), "step 1 loss=2.5\n")
		Judge(Evidence{End: Exited, ExitCode: new(0), Findings: r.Findings(nil)})
	}
}
