package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/trainyard/trainyard/internal/report"
	"github.com/trainyard/trainyard/internal/runfolder"
	"github.com/trainyard/trainyard/internal/store"
	"github.com/trainyard/trainyard/run"
)

const steps = 1000

// campaign makes up a random search with early stopping, failures and preemptions.
type campaign struct {
	report.Report
	random *rand.Rand
	// free holds the time at which each of the cluster's slots has room.
	free []time.Time
}

func writeSynthetic(path string, trials int) (time.Duration, error) {
	start := time.Date(2026, 3, 2, 9, 0, 0, 0, time.UTC)
	c := campaign{random: rand.New(rand.NewPCG(1, 1)), free: slices.Repeat([]time.Time{start}, min(128, 1+trials/8))}
	c.Status = run.Status{
		ID: "synthetic", Name: "synthetic", Kind: run.KindCampaign, Cluster: "h100", State: run.Succeeded, Started: start,
		Axes: []string{"lr", "batch", "dropout", "optimizer"}, Goal: run.Goal{Metric: "loss"}, Counts: &run.Counts{Total: trials},
	}
	for n := 1; n <= trials; n++ {
		c.add(n)
	}
	c.Status.Ended = slices.MaxFunc(c.free, time.Time.Compare)
	c.Written = c.Status.Ended
	unranked := slices.Clone(c.Trials)

	began := time.Now()
	run.Rank(c.Trials, c.Status.Goal)
	var err error
	c.Curves, err = report.ReadCurves(context.Background(), c.Trials, func(_ context.Context, id run.ID, _ int) (io.ReadCloser, error) {
		_, n := id.Split()
		return io.NopCloser(bytes.NewReader(series(n, unranked[n-1]))), nil
	})
	if err == nil {
		err = store.WriteWith(path, 0o644, c.Write)
	}
	return time.Since(began), err
}

func (c *campaign) add(n int) {
	lr, dropout, batch, optimizer := math.Pow(10, -5+3*c.random.Float64()), c.random.Float64()/2, c.random.IntN(4), c.random.IntN(3)
	loss := 1.8 + 0.4*math.Pow(math.Log10(lr)+3.4, 2) + 3*math.Pow(dropout-0.1, 2) + 0.05*float64(batch) + 0.15*float64(optimizer)
	trial := run.Status{ID: c.Status.ID.Trial(n), Kind: run.KindJob, Params: map[string]string{
		"lr": run.Number(lr).String(), "dropout": run.Number(dropout).String(), "batch": strconv.Itoa(32 << batch),
		"optimizer": []string{"adamw", "lion", "sgd"}[optimizer], "epochs": "3",
	}}
	slot := slices.Index(c.free, slices.MinFunc(c.free, time.Time.Compare))
	attempt := func(state run.State, class run.Class, evidence string) {
		a := run.Attempt{Number: len(trial.Attempts) + 1, State: state, Class: class, Evidence: evidence, Nodes: []string{fmt.Sprint("node", slot)}}
		a.Submitted, a.GPUHours = c.free[slot], 8*progress(state)*(1+c.random.Float64()/4)
		a.Started = a.Submitted.Add(time.Duration(c.random.IntN(600)) * time.Second)
		a.Ended = a.Started.Add(time.Duration(a.GPUHours / 8 * float64(time.Hour)))
		c.free[slot], trial.State, trial.Class, trial.Attempts = a.Ended, state, class, append(trial.Attempts, a)
		trial.GPUHours += a.GPUHours
	}
	if c.random.IntN(12) == 0 {
		attempt(run.Failed, run.Preempted, "")
	}
	switch {
	case batch == 3 && c.random.IntN(3) == 0:
		attempt(run.Failed, run.CUDAOutOfMemory, "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB")
	case loss > 2.6 && n > 1:
		attempt(run.Stopped, run.EarlyStop, "")
	default:
		attempt(run.Succeeded, "", "")
	}
	trial.Metrics = run.Metrics{"loss": run.Number(loss), "accuracy": run.Number(1.5 / loss)}
	c.Status.Counts.Add(trial.State, 1)
	c.Trials = append(c.Trials, trial)
}

// progress is how far an attempt gets before it ends so.
func progress(state run.State) float64 {
	return map[run.State]float64{run.Succeeded: 1, run.Stopped: 0.3, run.Failed: 0.2}[state]
}

func series(n int, trial run.Status) (file []byte) {
	random, last := rand.New(rand.NewPCG(2, uint64(n))), steps*progress(trial.State)
	for step := 1.0; step <= last; step++ {
		loss := trial.Metrics["loss"] + run.Number(6*(math.Exp(-step/90)-math.Exp(-last/90))+random.NormFloat64()/100)
		file = runfolder.AppendSample(file, run.Sample{Metric: "loss", Step: step, Value: loss})
		file = runfolder.AppendSample(file, run.Sample{Metric: "accuracy", Step: step, Value: 1.5 / loss})
	}
	return file
}
