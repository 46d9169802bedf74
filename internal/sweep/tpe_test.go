package sweep

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	"github.com/trainyard/trainyard/run"
	"github.com/trainyard/trainyard/spec"
)

func searchOver(t testing.TB, search spec.Search, trials, seed int, rest string) *spec.Template {
	t.Helper()
	path := filepath.Join(t.TempDir(), "job.yaml")
	text := fmt.Sprintf("run: train\ncode: none\nmetrics: {loss: 'loss=(\\S+)'}\nsweep: {search: %s, minimize: loss, trials: %d, seed: %d}\n%s", search, trials, seed, rest)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	template, err := spec.Load(spec.Options{File: path, Lookup: func(string) (*spec.Cluster, error) {
		return &spec.Cluster{Name: "local", Backend: spec.BackendLocal}, nil
	}})
	if err != nil {
		t.Fatal(err)
	}
	return template
}

// searchAll runs a search to its end, four trials at a time. A trial whose loss is NaN fails.
func searchAll(t *testing.T, template *spec.Template, loss func(spec.Point) float64) (history []Observation) {
	t.Helper()
	for cursor := (Cursor{}); ; {
		trials, next, err := Draw(template, cursor, 4, history)
		if err != nil {
			t.Fatal(err)
		}
		if len(trials) == 0 {
			return history
		}
		for _, trial := range trials {
			o := Observation{Point: trial.Point, Loss: loss(trial.Point), State: run.Succeeded}
			if math.IsNaN(o.Loss) {
				o.State = run.Failed
			}
			if history = append(history, o); trial.Number != len(history) {
				t.Fatalf("trial %d has the number %d", len(history), trial.Number)
			}
		}
		cursor = next
	}
}

const mixedSpace = `params:
  lr: {range: [1e-6, 1], log: true}
  layers: {range: [1, 40], int: true}
  width: {range: [1, 1024], int: true, log: true}
  batch: [64, 8, 256, 16, 128, 32]
  optimizer: [sgd, adam, lion, muon]
`

func mixedLoss(p spec.Point) float64 {
	batch := []float64{64, 8, 256, 16, 128, 32}[int(p[3])]
	return math.Abs(math.Log10(p[0])+4) + math.Abs(p[1]-12)/10 + math.Abs(math.Log2(p[2]/100))/3 + math.Abs(math.Log2(batch/128))/2 +
		[]float64{1, 0.5, 0, 1}[int(p[4])]
}

func TestTPEBeatsRandomSearch(t *testing.T) {
	total := map[spec.Search]float64{}
	for seed := range 8 {
		for _, search := range []spec.Search{spec.TPE, spec.Random} {
			best := math.Inf(1)
			for _, o := range searchAll(t, searchOver(t, search, 100, seed, mixedSpace), mixedLoss) {
				best = min(best, o.Loss)
			}
			total[search] += best
		}
	}
	if total[spec.TPE] > total[spec.Random]/2 {
		t.Errorf("total regret: %v", total)
	}
}

func TestTPEIsSeeded(t *testing.T) {
	history := func(seed int) []Observation {
		return searchAll(t, searchOver(t, spec.TPE, 40, seed, mixedSpace), mixedLoss)
	}
	if first := history(1); len(first) != 40 || !reflect.DeepEqual(first, history(1)) || reflect.DeepEqual(first, history(2)) {
		t.Errorf("got %v", first)
	}
}

func TestTPETriesEachAcceptedPointOnce(t *testing.T) {
	for _, scale := range []string{"false", "true"} {
		template := searchOver(t, spec.TPE, 500, 1, "params: {a: {range: [1, 10], int: true, log: "+scale+"}, b: [1, 2, 3, 4], c: [x, y]}\nconstraints: [a != b]")
		seen := map[string]bool{}
		history := searchAll(t, template, func(p spec.Point) float64 { return p[0] + p[1] })
		for _, o := range history {
			if seen[fmt.Sprint(o.Point)] = true; template.Check(o.Point) != "" {
				t.Errorf("drew the rejected %v", o.Point)
			}
		}
		if len(history) != 72 || len(seen) != 72 {
			t.Errorf("log %s: %d trials at %d points, want 72", scale, len(history), len(seen))
		}
	}
}

func TestTPEAvoidsFailures(t *testing.T) {
	template := searchOver(t, spec.TPE, 100, 1, "params: {x: {range: [0, 1]}, y: {range: [0, 1]}}")
	history := searchAll(t, template, func(p spec.Point) float64 {
		if p[0] > 0.3 {
			return math.NaN()
		}
		return p[1]
	})
	if failed := slices.DeleteFunc(history[50:], func(o Observation) bool { return o.State != run.Failed }); len(failed) > 15 {
		t.Errorf("%d of the last 50 failed, where random search expects 35", len(failed))
	}
	if all := searchAll(t, template, func(spec.Point) float64 { return math.NaN() }); len(all) != 100 {
		t.Errorf("with nothing but failures: %d trials", len(all))
	}
}

func TestTPEKeepsAwayFromRunningTrials(t *testing.T) {
	// Two valleys are equally good, one known from a stopped trial, and the left one is being explored already.
	history := []Observation{{spec.Point{0.2}, 0, run.Succeeded}, {spec.Point{0.8}, 0, run.Stopped}}
	for i := range 18 {
		history = append(history, Observation{spec.Point{float64(i) / 17}, 1, run.Succeeded})
	}
	for i := range 20 {
		history = append(history, Observation{spec.Point{0.1 + float64(i)/99}, math.NaN(), run.Running})
	}
	trials, _, err := Draw(searchOver(t, spec.TPE, 100, 1, "params: {x: {range: [0, 1]}}"), Cursor{Drawn: len(history)}, 4, history)
	if err != nil || len(trials) != 4 || slices.ContainsFunc(trials, func(trial Trial) bool { return trial.Point[0] < 0.5 }) {
		t.Errorf("got %v, %v", trials, err)
	}
}

func BenchmarkTPEWithLongHistory(b *testing.B) {
	trials, cursor, _ := Draw(searchOver(b, spec.Random, 10_000, 1, mixedSpace), Cursor{}, 10_000, nil)
	var history []Observation
	for _, trial := range trials {
		history = append(history, Observation{trial.Point, mixedLoss(trial.Point), run.Succeeded})
	}
	template := searchOver(b, spec.TPE, 20_000, 1, mixedSpace)
	for b.Loop() {
		if _, _, err := Draw(template, Cursor{Drawn: cursor.Drawn}, 8, history); err != nil {
			b.Fatal(err)
		}
	}
}
