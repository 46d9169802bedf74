package campaigns

import (
	"slices"
	"strings"
	"testing"

	"github.com/trainyard/trainyard/internal/testlab"
	"github.com/trainyard/trainyard/internal/testlab/witness"
	"github.com/trainyard/trainyard/run"
)

func TestAWaveIsAnArrayForEachShapeWithinMaxArraySize(t *testing.T) {
	t.Parallel()
	conf, _ := testlab.PrivateSlurm(t, false, "MaxArraySize=8")
	w := witness.New(t, conf)
	// The short arrays are slow, so one that did not wait its turn would overtake them.
	w.ShimSubmit(`script=$(cat); [[ $script != *array=0-2* ]] || sleep 0.3
grep -o 'array=.*' <<<"$script" >>"$NOTES/arrays"; real "$@" <<<"$script"`)
	id := w.Launch(sweepOf(11, `
resources: {cpus: [1, 2]}
run: test "$SLURM_CPUS_ON_NODE" = ${{ resources.cpus }}
`))
	w.Finish(id, run.Succeeded, run.Counts{Total: 22, Succeeded: 22})
	equal(t, "the calls of sbatch", w.Lines("arrays"), []string{"array=0-7", "array=0-2", "array=0-7", "array=0-2"})
}

func TestTrialsWaitForTheSitesSubmitLimit(t *testing.T) {
	t.Parallel()
	conf, _ := testlab.PrivateSlurm(t, true, "AccountingStorageEnforce=limits")
	testlab.SlurmCommand(t, conf, "sacctmgr", "-i", "modify", "user", "root", "set", "MaxSubmitJobs=5")
	w := witness.New(t, conf)
	w.Until("the controller to learn of the limit", func() bool {
		return strings.Contains(testlab.SlurmCommand(t, conf, "scontrol", "show", "assoc_mgr", "users=root"), "MaxSubmitJobs=5")
	})
	id := w.Launch(sweepOf(12, "run: gate go"))
	w.Await(id, "a full queue, and the reason", func(s run.Status) bool { return s.Counts.Running == 5 && strings.Contains(s.Reason, "MaxSubmitJob") })
	w.Open("go")
	_, trials := w.Finish(id, run.Succeeded, run.Counts{Total: 12, Succeeded: 12})
	for _, trial := range trials {
		equal(t, "the attempts of "+string(trial.ID), len(trial.Attempts), 1)
	}
}

func TestCancelInTheMiddleOfAWave(t *testing.T) {
	w := slurm(t)
	temporal := w.Dial()
	// The wave is two arrays. sbatch has queued the first, and not yet said so.
	w.ShimSubmit(`id=$(real "$@") || exit; echo "$id" >>"$NOTES/queued"; until [[ -e $NOTES/answer ]]; do sleep 0.1; done; echo "$id"`)
	id := w.Launch(sweepOf(15, "sweep: {parallel: 12}\nresources: {cpus: [1, 2]}\nrun: gate never"))
	w.Until("sbatch", func() bool { return len(w.Lines("queued")) > 0 })
	if err := temporal.CancelWorkflow(t.Context(), id, ""); err != nil {
		t.Fatal(err)
	}
	w.Open("answer")
	w.Wait(id, run.Cancelled)
	equal(t, "the jobs in the queue", w.Queued(id), 0)
	w.Finish(id, run.Cancelled, run.Counts{Total: 30, Cancelled: 30})
}

func TestCancelEmptiesTheQueueOfWaitingArrayTasks(t *testing.T) {
	w := slurm(t)
	id := w.Launch(sweepOf(20, "slurm: {sbatch: {begin: now+1hour}}\nrun: 'true'"))
	w.Await(id, "all to be queued", func(s run.Status) bool { return s.Counts.Queued == 20 })
	w.Run("cancel", id+"/7")
	equal(t, "the jobs in the queue", w.Queued(id), 19)
	w.Run("cancel", id)
	equal(t, "the jobs in the queue", w.Queued(id), 0)
	w.Finish(id, run.Cancelled, run.Counts{Total: 20, Cancelled: 20})
}

func TestTerminateInTheMiddleOfAWaveThenRetry(t *testing.T) {
	w := slurm(t)
	temporal := w.Dial()
	w.ShimSubmit(`echo called >>"$NOTES/calls"; until [[ -e $NOTES/answer ]]; do sleep 0.1; done; real "$@"`)
	id := w.Launch(sweepOf(6, "sweep: {parallel: 4}\nrun: gate go"))
	w.Until("sbatch", func() bool { return len(w.Lines("calls")) > 0 })
	if err := temporal.TerminateWorkflow(t.Context(), id, "", ""); err != nil {
		t.Fatal(err)
	}
	w.Open("answer")
	w.Until("the wave to reach the queue", func() bool { return w.Queued(id) > 0 })
	w.Until("the wave to be cancelled", func() bool { return w.Queued(id) == 0 })
	w.Open("go")
	w.Run("retry", id)
	w.Finish(id, run.Succeeded, run.Counts{Total: 6, Succeeded: 6})
}

func TestLaterTrialsAvoidANodeThatFailedOne(t *testing.T) {
	w := slurm(t)
	id := w.Launch(sweepOf(4, `
sweep: {parallel: 1}
retry: {backoff: 10ms}
run: |
  echo "$SLURMD_NODENAME" >>"$NOTES/nodes"
  ((N > 1 || TRAINYARD_ATTEMPT > 1)) || { echo 'RuntimeError: CUDA error: uncorrectable ECC error encountered' >&2; exit 1; }
  ((N == 1)) || scontrol show job "$SLURM_JOB_ID" | grep -q "ExcNodeList=$(head -1 "$NOTES/nodes")"
`))
	status, _ := w.Finish(id, run.Succeeded, run.Counts{Total: 4, Succeeded: 4})
	nodes := w.Lines("nodes")
	if len(status.Excluded) != 1 || status.Excluded[0].Node != nodes[0] || slices.Contains(nodes[1:], nodes[0]) {
		t.Errorf("the attempts ran on %v, and the campaign excludes %+v", nodes, status.Excluded)
	}
}
