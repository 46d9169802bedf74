package campaigns

import (
	"testing"

	"github.com/trainyard/trainyard/run"
)

func TestTheBudgetHoldsWhileTheServerIsStopped(t *testing.T) {
	w := local(t)
	// A trial reserves 4 GPU-seconds, and uses them all. The budget is 10.
	id := w.Launch(sweepOf(5, `
resources: {gpus: 1, time: 4s}
sweep: {budget: {gpu_hours: 0.00278}}
run: gate never
`))
	w.AwaitStarts(id, 2)
	w.Run("server", "stop")
	w.Until("the time limit", func() bool { return w.Running(id) == 0 })
	status, _ := w.Finish(id, run.Failed, run.Counts{Total: 5, Failed: 2, Stopped: 3})
	contains(t, status.Reason, "can't cover another trial")
	equal(t, "the starts", w.Started(id), "1.1 2.1")
}

func TestWhatATrialDoesNotUseGoesBackToTheBudget(t *testing.T) {
	w := local(t)
	id := w.Launch(sweepOf(5, "resources: {gpus: 1, time: 1h}\nsweep: {budget: {gpu_hours: 2.5}}\nrun: gate go"))
	w.Await(id, "two running", func(s run.Status) bool { return *s.Counts == run.Counts{Total: 5, Running: 2, Pending: 3} })
	w.Open("go")
	w.Finish(id, run.Succeeded, run.Counts{Total: 5, Succeeded: 5})
}

func TestFurtherAttemptsNeedTheBudgetToo(t *testing.T) {
	w := local(t)
	const file = `
resources: {gpus: 1, time: 1h}
retry: {failures: 1, backoff: 10ms}
run: sleep 0.1; ((TRAINYARD_ATTEMPT > 1))
`
	roomy := w.Launch(sweepOf(6, file), "--set", "sweep.budget.gpu_hours=2.5")
	w.Finish(roomy, run.Succeeded, run.Counts{Total: 6, Succeeded: 6})

	// Both want a second attempt. There is room for one only once the other has given up.
	tight := w.Launch(sweepOf(2, file), "--set", "sweep.budget.gpu_hours=2")
	_, trials := w.Finish(tight, run.Succeeded, run.Counts{Total: 2, Succeeded: 1, Stopped: 1})
	contains(t, trials[1].Reason, "budget allows no further attempt")
	w.Run("retry", tight)
	status, trials := w.Finish(tight, run.Succeeded, run.Counts{Total: 2, Succeeded: 2})
	if rest := status.GPUHours - trials[0].GPUHours - trials[1].GPUHours; status.GPUHours == 0 || rest*rest > 1e-18 {
		t.Errorf("the campaign used %v GPU-hours, and its trials %v and %v", status.GPUHours, trials[0].GPUHours, trials[1].GPUHours)
	}
}

func TestMaxFailuresStopsTheCampaignAndSparesWhatRuns(t *testing.T) {
	w := local(t)
	id := w.Launch(sweepOf(9, "sweep: {parallel: 2, max_failures: 2}\nrun: ((N == 1)) && gate go"))
	status := w.Await(id, "the halt", func(s run.Status) bool { return s.Counts.Failed >= 2 })
	contains(t, status.Reason, "stopping", "max_failures is 2")
	w.Open("go")
	w.Finish(id, run.Failed, run.Counts{Total: 9, Succeeded: 1, Failed: 2, Cancelled: 6})
}

func TestOneImportErrorStopsTwoHundredTrials(t *testing.T) {
	w := local(t, "max_jobs: 1")
	id := w.Launch(sweepOf(200, `
sweep: {parallel: 40}
run: |
  sleep 0.2
  printf '%s\n' 'Traceback (most recent call last):' '  File "train.py", line 1, in <module>' "ModuleNotFoundError: No module named 'torch'" >&2
  exit 1
`))
	contains(t, w.Expect(1, "wait", id).Stderr, "the first 10 trials all failed for one cause", "No module named 'torch'")
	w.Audit(id)
	if n := w.Status(id).Counts; n.Failed < 10 || n.Failed >= 50 || n.Failed+n.Cancelled != 200 {
		t.Errorf("the counts are %+v", *n)
	}
}

func TestRunningOutOfMemoryDoesNotStopTheCampaign(t *testing.T) {
	w := local(t)
	id := w.Launch(sweepOf(16, `
sweep: {parallel: 4}
run: |
  ((N > 14)) || { echo 'torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB' >&2; exit 1; }
`))
	status, _ := w.Finish(id, run.Failed, run.Counts{Total: 16, Succeeded: 2, Failed: 14})
	equal(t, "the class", status.Class, run.CUDAOutOfMemory)
}
