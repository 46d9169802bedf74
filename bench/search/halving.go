package main

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/stat"

	"github.com/trainyard/trainyard/internal/sweep"
	"github.com/trainyard/trainyard/run"
	"github.com/trainyard/trainyard/spec"
)

const sweepSize = 64

// compareHalving trains each trial of a random sweep to the end, and then replays the curves through early stopping.
func compareHalving(seeds int) {
	sweeps := make([][][]float64, seeds)
	for seed := range sweeps {
		random := rand.New(rand.NewPCG(uint64(seed), 0))
		training, validation := spirals(random), spirals(random)
		for range sweepSize {
			sweeps[seed] = append(sweeps[seed], train(randomHyperparameters(random), training, validation, random))
		}
	}

	var gaps, shares []float64
	within := 0
	for _, curves := range sweeps {
		full, _ := replay(curves, func(int, run.Sample) bool { return false })
		halving := sweep.NewHalving(spec.EarlyStop{Metric: "loss"})
		best, spent := replay(curves, func(trial int, s run.Sample) bool {
			stop, _ := halving.Observe(trial, s)
			return stop
		})
		gaps, shares = append(gaps, 100*(best/full-1)), append(shares, 100*float64(spent)/(sweepSize*epochs))
		if best <= 1.01*full {
			within++
		}
	}
	fmt.Printf("Early stopping with default settings: %d trials of %d epochs, %d at a time, %d seeds.\n\n", sweepSize, epochs, parallel, seeds)
	fmt.Println("| Against the full sweep | Median | Mean | Worst |\n|---|--:|--:|--:|")
	row := func(name string, values []float64) {
		fmt.Printf("| %s | %.2f%% | %.2f%% | %.2f%% |\n", name, median(values), stat.Mean(values, nil), slices.Max(values))
	}
	row("Best validation loss is worse by", gaps)
	row("Share of the compute", shares)
	fmt.Printf("\n%d of %d seeds came within 1%%.\n", within, seeds)
}

// replay runs trials an epoch at a time, and gives the best final loss among those that finished, and the epochs spent.
func replay(curves [][]float64, stop func(trial int, s run.Sample) bool) (best float64, spent int) {
	best = math.Inf(1)
	done := make([]int, len(curves))
	var running []int
	for next := 0; next < len(curves) || len(running) > 0; {
		for ; next < len(curves) && len(running) < parallel; next++ {
			running = append(running, next)
		}
		running = slices.DeleteFunc(running, func(trial int) bool {
			loss := curves[trial][done[trial]]
			done[trial]++
			spent++
			if stop(trial, run.Sample{Metric: "loss", Step: float64(done[trial]), Value: run.Number(loss)}) {
				return true
			}
			if done[trial] == epochs && loss < best {
				best = loss
			}
			return done[trial] == epochs
		})
	}
	return best, spent
}
