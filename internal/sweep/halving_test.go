package sweep

import (
	"encoding/json"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/trainyard/trainyard/run"
	"github.com/trainyard/trainyard/spec"
)

type lossCurve func(trial int, step float64) float64

// race runs trials side by side, and gives the step at which each was stopped, or 0, and the new rungs.
func race(h *Halving, trials, steps int, loss lossCurve) (stoppedAt []int, rungs []Rung) {
	stoppedAt = make([]int, trials)
	for step := 1; step <= steps; step++ {
		for trial := range trials {
			if stoppedAt[trial] > 0 {
				continue
			}
			stop, reached := h.Observe(trial, run.Sample{Metric: "loss", Step: float64(step), Value: run.Number(loss(trial, float64(step)))})
			if rungs = append(rungs, reached...); stop {
				stoppedAt[trial] = step
			}
		}
	}
	return stoppedAt, rungs
}

func levels(values ...float64) lossCurve {
	return func(trial int, _ float64) float64 { return values[trial] }
}

func TestHalvingDecisions(t *testing.T) {
	nan := math.NaN()
	for name, c := range map[string]struct {
		config spec.EarlyStop
		loss   lossCurve
		want   []int
	}{
		"best third": {spec.EarlyStop{Grace: 2}, levels(1, 5, 6, 2, 7, 0.7), []int{0, 0, 2, 6, 2, 0}},
		"maximize":   {spec.EarlyStop{Grace: 2, Factor: 2, Maximize: true}, levels(5, 1, 6, nan), []int{0, 2, 0, 2}},
		"one bad sample": {spec.EarlyStop{Grace: 60}, func(trial int, step float64) float64 {
			return map[bool]float64{true: 9, false: -float64(trial)}[trial == 2 && step == 60]
		}, []int{0, 0, 0}},
		"ties go on":     {spec.EarlyStop{Grace: 2}, levels(1, 1, 1, 1), []int{0, 0, 0, 0}},
		"NaN is worst":   {spec.EarlyStop{Grace: 2}, levels(9, nan, math.Inf(-1), 8), []int{0, 2, 2, 0}},
		"default, bent":  {spec.EarlyStop{}, func(trial int, step float64) float64 { return float64(trial)/100 + 1/step }, []int{0, 0, 3, 3}},
		"default, apart": {spec.EarlyStop{}, func(trial int, step float64) float64 { return float64(trial) - step/100 }, []int{0, 0, 3, 3}},
		"default, straight": {
			spec.EarlyStop{}, func(trial int, step float64) float64 { return -step / float64(trial+1) }, []int{0, 0, 27, 27},
		},
		"default, warm-up": {
			spec.EarlyStop{}, func(trial int, step float64) float64 { return -step * step / float64(trial+1) }, []int{0, 0, 0, 0},
		},
	} {
		c.config.Metric = "loss"
		if got, _ := race(NewHalving(c.config), len(c.want), 100, c.loss); !slices.Equal(got, c.want) {
			t.Errorf("%s: stopped at %v, want %v", name, got, c.want)
		}
	}
}

func TestHalvingByDefaultSeldomActsOnNoise(t *testing.T) {
	const races, trials = 20, 27
	random, stopped := rand.New(rand.NewPCG(1, 1)), 0
	for range races {
		stoppedAt, _ := race(NewHalving(spec.EarlyStop{Metric: "loss"}), trials, 30, func(int, float64) float64 { return random.NormFloat64() })
		stopped += len(slices.DeleteFunc(stoppedAt, func(step int) bool { return step == 0 }))
	}
	if stopped > races*trials/5 {
		t.Errorf("stopped %d of %d", stopped, races*trials)
	}
}

func TestHalvingComparesASampleOnce(t *testing.T) {
	h := NewHalving(spec.EarlyStop{Metric: "loss", Grace: 1})
	if _, reached := h.Observe(1, run.Sample{Metric: "other", Step: 100}); reached != nil {
		t.Errorf("another metric reached %v", reached)
	}
	if _, reached := h.Observe(1, run.Sample{Metric: "loss", Step: 100}); len(reached) != 1 || reached[0].Step != 81 {
		t.Errorf("reached %v", reached)
	}
}

func TestHalvingSurvivesRestarts(t *testing.T) {
	const trials, steps = 40, 90
	loss := func(trial int, step float64) float64 {
		if trial == 7 {
			return math.NaN()
		}
		return math.Sin(float64(trial)) + (2+math.Cos(float64(3*trial)))/step
	}
	config := spec.EarlyStop{Metric: "loss"}
	want, all := race(NewHalving(config), trials, steps, loss)
	for kept := 0; kept <= len(all); kept += 3 {
		var saved []Rung
		data, err := json.Marshal(slices.Concat(all[:kept], all[:kept]))
		if err != nil || json.Unmarshal(data, &saved) != nil {
			t.Fatal(err)
		}
		h := NewHalving(config)
		for _, r := range saved {
			h.Restore(r)
		}
		if got, rungs := race(h, trials, steps, loss); !slices.Equal(got, want) || len(rungs) != len(all)-kept {
			t.Fatalf("after %d rungs: %d more, stopped at %v, want %v", kept, len(rungs), got, want)
		}
		if got, rungs := race(h, trials, steps, loss); !slices.Equal(got, want) || rungs != nil {
			t.Fatalf("read again: reached %v, stopped at %v", rungs, got)
		}
	}
}

func TestHalvingKeepsTheBestOfConcurrentTrials(t *testing.T) {
	h := NewHalving(spec.EarlyStop{Metric: "loss"})
	var group sync.WaitGroup
	for trial := range 16 {
		group.Go(func() {
			for step := 1.0; step < 100; step++ {
				if stop, _ := h.Observe(trial, run.Sample{Metric: "loss", Step: step, Value: run.Number(float64(trial) + 1/step)}); stop && trial == 0 {
					t.Errorf("the best was stopped at %v", step)
				}
			}
		})
	}
	group.Wait()
}
