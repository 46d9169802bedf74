package campaigns

import (
	"slices"
	"testing"

	"github.com/trainyard/trainyard/run"
)

func TestGridRunsWhatThePlanSays(t *testing.T) {
	w := local(t)
	file := w.Write("grid.yaml", `
params:
  lr: [1e-4, 3.10]
  size: [{batch: 8, tp: 1}, {batch: 32, tp: 2}]
resources: {gpus: [1, 2]}
constraints:
  - {check: size.tp <= resources.gpus, message: too few GPUs}
run: echo ${{ lr }} ${{ size.batch }} ${{ size.tp }} ${{ resources.gpus }} >>"$NOTES/points"
`)
	var plan struct {
		Points, Accepted, Rejected int
		Trials                     []struct {
			Params   map[string]string
			Rejected string
		}
	}
	w.JSON(&plan, "plan", file, "--json")
	equal(t, "points, accepted and rejected", []int{plan.Points, plan.Accepted, plan.Rejected, len(plan.Trials)}, []int{8, 6, 2, 8})
	for _, trial := range plan.Trials {
		if trial.Rejected != "" {
			contains(t, trial.Rejected, "too few GPUs")
			equal(t, "a rejected point's size.tp", trial.Params["size.tp"], "2")
		}
	}
	equal(t, "the server's pid after plan", w.ServerPID(), 0)

	w.Finish(w.Start(file), run.Succeeded, run.Counts{Total: 8, Rejected: 2, Succeeded: 6})
	equal(t, "the points", slices.Sorted(slices.Values(w.Lines("points"))),
		[]string{"1e-4 32 2 2", "1e-4 8 1 1", "1e-4 8 1 2", "3.10 32 2 2", "3.10 8 1 1", "3.10 8 1 2"})
}

func TestEightRandomDrawsFromSixPointsAreSixTrials(t *testing.T) {
	w := local(t)
	id := w.Launch(`
params: {a: [1, 2, 3], b: [x, y]}
sweep: {search: random, trials: 8, seed: 7, parallel: 4}
run: echo ${{ a }}${{ b }} >>"$NOTES/points"
`)
	w.Finish(id, run.Succeeded, run.Counts{Total: 6, Succeeded: 6})
	equal(t, "the points", slices.Sorted(slices.Values(w.Lines("points"))), []string{"1x", "1y", "2x", "2y", "3x", "3y"})
}

func TestReachingTheTargetStopsTheRest(t *testing.T) {
	w := local(t)
	id := w.Launch(sweepOf(10, `
metrics: {loss: 'loss=(\S+)'}
sweep: {minimize: loss, target: 0.5, parallel: 2}
run: |
  case $N in 1) gate never ;; 2) echo loss=0.9 ;; *) echo loss=0.4 ;; esac
`))
	status, _ := w.Finish(id, run.Succeeded, run.Counts{Total: 10, Succeeded: 2, Stopped: 8})
	contains(t, status.Reason, id+"/3 reached the target")
	equal(t, "the starts", w.Started(id), "1.1 2.1 3.1")

	contains(t, w.Expect(0, "retry", id).Stderr, "nothing to retry", "reached the target")
	equal(t, "the starts after retry", w.Started(id), "1.1 2.1 3.1")
}

func TestEarlyStoppingFreesTheWorseTrials(t *testing.T) {
	w := local(t)
	// Each trial is worse than the one before. Those from the fourth would never end by themselves.
	id := w.Launch(sweepOf(6, `
metrics: {loss: 'step (?P<step>\d+) loss=(\S+)'}
sweep: {minimize: loss, parallel: 1, early_stop: {grace: 2, factor: 2}}
run: |
  for step in 1 2 3; do echo "step $step loss=$N.$((9 - step))"; done
  ((N < 4)) || gate never
`))
	status := w.Wait(id, run.Succeeded)
	equal(t, "the best trial", status.Best.ID, run.ID(id).Trial(1))
	trials := w.Audit(id)
	for i, trial := range trials[3:] {
		equal(t, "the state and class", []any{trial.State, trial.Class}, []any{run.Stopped, run.EarlyStop})
		equal(t, "the loss", trial.Metrics["loss"], []run.Number{4.6, 5.6, 6.6}[i])
	}
	contains(t, w.Expect(0, "retry", id).Stderr, "nothing to retry")
}
