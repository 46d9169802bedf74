package crash

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	enumspb "go.temporal.io/api/enums/v1"

	"github.com/trainyard/trainyard/internal/testlab"
	"github.com/trainyard/trainyard/internal/testlab/witness"
	"github.com/trainyard/trainyard/run"
)

// killSoon starts the server if it has died, and kills it a while after ready has returned.
func killSoon(t *testing.T, w *witness.Witness, after time.Duration, ready func()) {
	server := serve(w)
	ready()
	time.Sleep(after)
	signal(t, server, syscall.SIGKILL)
	injected.Add(1)
}

// longHistory is the number of events after which a campaign continues as new.
const longHistory = 1500

func TestTwentyKillsDuringFiveHundredTrials(t *testing.T) {
	t.Parallel()
	const trials, parallel, rounds = 500, 24, 10
	w, dice := witness.New(t, testlab.Slurm(t, false)), dice(t)
	upTo := func(limit time.Duration) time.Duration { return time.Duration(dice.Int64N(int64(limit))) }
	id := w.Launch(witness.SweepOf(trials, fmt.Sprintf("sweep: {parallel: %d}\nrun: ((N < %d)) || gate last; %s", parallel, trials, everyFifthFails)))
	var aged []string
	for round := range rounds {
		// More starts than the window holds show that this server has launched a wave itself, and is at work.
		atWork := func() { w.AwaitStarts(id, min(len(w.Starts(id))+parallel+1+dice.IntN(10), trials)) }
		if round%5 == 4 {
			killSoon(t, w, upTo(30*time.Millisecond), func() { aged = append(aged, w.Age(w.Dial(), id, longHistory)) })
		} else {
			killSoon(t, w, upTo(300*time.Millisecond), atWork)
		}
		t.Logf("%d trials had started", len(w.Starts(id)))
		// The next is killed while it catches up.
		killSoon(t, w, upTo(time.Second), func() {})
	}
	w.Open("last")
	_, results := w.Finish(id, run.Failed, run.Counts{Total: trials, Succeeded: trials * 4 / 5, Failed: trials / 5})
	wantVerdicts(t, results)
	if started := len(w.Starts(id)); started != trials || len(results) != trials {
		t.Errorf("%d commands ran and %d trials are listed, want %d", started, len(results), trials)
	}
	for _, runID := range aged {
		described, err := w.Dial().DescribeWorkflowExecution(t.Context(), id, runID)
		if status := described.GetWorkflowExecutionInfo().GetStatus(); status != enumspb.WORKFLOW_EXECUTION_STATUS_CONTINUED_AS_NEW {
			t.Errorf("a long history did not continue as new: %v, %v", status, err)
		}
	}
}

func TestKillsDuringAnAdaptiveSearchWithEarlyStopping(t *testing.T) {
	t.Parallel()
	const trials, parallel = 36, 6
	w, dice := witness.New(t, ""), dice(t)
	id := w.Launch(fmt.Sprintf(`
params: {x: {range: [0, 999], int: true}}
metrics: {loss: 'step (?P<step>\d+) loss=(\S+)'}
sweep: {search: tpe, trials: %d, parallel: %d, seed: %d, minimize: loss, early_stop: {grace: 1, factor: 2}}
run: |
  x=${{ x }}
  echo "$TRAINYARD_ID $x" >>"$NOTES/points"
  for step in 1 2 3; do echo "step $step loss=$(((x - 300) ** 2 + 9 - step))"; sleep 0.8; done
`, trials, parallel, *seed))
	for range 4 {
		killSoon(t, w, time.Duration(dice.IntN(1500))*time.Millisecond, func() { w.AwaitStarts(id, min(len(w.Starts(id))+parallel, trials)) })
	}
	n, results := w.Wait(id, run.Succeeded).Counts, w.Audit(id)
	if n.Total != trials || n.Succeeded == 0 || n.Stopped == 0 || n.Succeeded+n.Stopped != trials || len(results) != trials {
		t.Errorf("%d trials are listed, and the counts are %+v", len(results), *n)
	}
	var recorded []string
	seen := map[string]bool{}
	for _, trial := range results {
		x := trial.Params["x"]
		if _, scored := trial.Metrics["loss"]; seen[x] || !scored {
			t.Errorf("%s repeats x=%s, or has lost its metrics: %v", trial.ID, x, trial.Metrics)
		}
		seen[x], recorded = true, append(recorded, string(trial.ID)+" "+x)
	}
	slices.Sort(recorded)
	if ran := slices.Sorted(slices.Values(w.Lines("points"))); !slices.Equal(ran, recorded) {
		t.Errorf("the jobs ran\n%s\nand the results say\n%s", strings.Join(ran, ", "), strings.Join(recorded, ", "))
	}
}
