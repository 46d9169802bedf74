package campaigns

import (
	"context"
	"strings"
	"syscall"
	"testing"

	"github.com/trainyard/trainyard/run"
)

func TestPauseResumeAndSetSteerTheWindow(t *testing.T) {
	w := local(t)
	id := w.Launch(sweepOf(9, "sweep: {parallel: 2}\nrun: if ((N <= 2)); then gate first; else gate rest; fi"))
	w.Await(id, "two running", func(s run.Status) bool { return *s.Counts == run.Counts{Total: 9, Running: 2, Pending: 7} })

	w.Run("pause", id)
	w.Open("first")
	status := w.Await(id, "the first two to end", func(s run.Status) bool { return s.Counts.Succeeded == 2 })
	equal(t, "the state", status.State, run.Paused)
	w.Run("set", id, "parallel=4")
	equal(t, "the counts while paused", *w.Status(id).Counts, run.Counts{Total: 9, Succeeded: 2, Pending: 7})
	equal(t, "the starts while paused", w.Started(id), "1.1 2.1")

	w.Run("resume", id)
	w.Await(id, "four running", func(s run.Status) bool {
		return *s.Counts == run.Counts{Total: 9, Succeeded: 2, Running: 4, Pending: 3}
	})
	equal(t, "a trial beyond the window", w.Status(id+"/9").State, run.Pending)
	w.Open("rest")
	w.Finish(id, run.Succeeded, run.Counts{Total: 9, Succeeded: 9})
	contains(t, w.Expect(2, "pause", id).Stderr, "has ended")
}

func TestMaxJobsHoldsOverTwoCampaigns(t *testing.T) {
	w := local(t, "max_jobs: 3")
	file := sweepOf(6, `run: echo + >>"$NOTES/load"; gate go; sleep 0.2; echo - >>"$NOTES/load"`)
	first, second := w.Launch(file), w.Launch(file)
	w.Await(second, "the reason for waiting", func(s run.Status) bool { return strings.Contains(s.Reason, "max_jobs (3)") })
	w.AwaitStarts(first, 3)
	w.Open("go")
	w.Finish(first, run.Succeeded, run.Counts{Total: 6, Succeeded: 6})
	w.Finish(second, run.Succeeded, run.Counts{Total: 6, Succeeded: 6})
	now, most := 0, 0
	for _, change := range w.Lines("load") {
		now += map[string]int{"+": 1, "-": -1}[change]
		most = max(most, now)
	}
	equal(t, "the most jobs at once", most, 3)
}

func TestPauseHoldsTrialsThatWaitForMaxJobs(t *testing.T) {
	w := local(t, "max_jobs: 1")
	id := w.Launch(sweepOf(3, "run: gate go"))
	w.AwaitStarts(id, 1)
	w.Run("pause", id)
	w.Open("go")
	w.Await(id, "the first to end", func(s run.Status) bool { return s.Counts.Succeeded == 1 })
	w.Run("server", "stop")
	w.Wait(w.Launch("run: 'true'"), run.Succeeded)
	w.Run("cancel", id)
	w.Finish(id, run.Cancelled, run.Counts{Total: 3, Succeeded: 1, Cancelled: 2})
	equal(t, "the starts", w.Started(id), "1.1")
}

func TestCancelOneTrialThenTheCampaignThenRetry(t *testing.T) {
	w := local(t)
	id := w.Launch(sweepOf(6, "sweep: {parallel: 2}\nrun: ((N == 1)) || gate go"))
	w.AwaitStarts(id, 3)
	w.Run("cancel", id+"/2")
	equal(t, "the cancelled trial's commands", w.Running(id+"/2"), 0)
	w.AwaitStarts(id, 4)

	w.Run("cancel", id)
	equal(t, "the commands when cancel returns", w.Running(id), 0)
	w.Finish(id, run.Cancelled, run.Counts{Total: 6, Succeeded: 1, Cancelled: 5})

	w.Open("go")
	w.Run("retry", id)
	w.Finish(id, run.Succeeded, run.Counts{Total: 6, Succeeded: 6})
	equal(t, "the starts", w.Started(id), "1.1 2.1 2.2 3.1 3.2 4.1 4.2 5.1 6.1")
}

func TestCancelReachesATrialBetweenAttempts(t *testing.T) {
	w := local(t)
	id := w.Launch(sweepOf(2, "retry: {failures: 1, backoff: 9m}\nrun: exit 7"))
	w.Await(id+"/2", "the backoff", func(s run.Status) bool { return strings.Contains(s.Reason, "attempt 2 follows") })
	w.Run("cancel", id)
	w.Finish(id, run.Cancelled, run.Counts{Total: 2, Cancelled: 2})
}

func TestRetryRerunsOnlyWhatDidNotSucceed(t *testing.T) {
	w := local(t)
	id := w.Launch(sweepOf(5, `run: ((N < 3)) || test -e "$NOTES/mended"`))
	status, _ := w.Finish(id, run.Failed, run.Counts{Total: 5, Succeeded: 2, Failed: 3})
	contains(t, status.Reason, "3 of 5 trials failed")

	w.Open("mended")
	contains(t, w.Expect(0, "retry", id+"/1").Stderr, "nothing to retry")
	w.Run("retry", id+"/4")
	w.Finish(id, run.Failed, run.Counts{Total: 5, Succeeded: 3, Failed: 2})
	w.Run("retry", id)
	w.Finish(id, run.Succeeded, run.Counts{Total: 5, Succeeded: 5})
	equal(t, "the starts", w.Started(id), "1.1 2.1 3.1 3.2 4.1 4.2 5.1 5.2")
	equal(t, "the runs in the list", strings.Count(w.Run("list", "--json"), `"kind": "campaign"`), 1)
}

func TestRetryWhileTheCampaignRuns(t *testing.T) {
	w := local(t)
	id := w.Launch(sweepOf(3, "run: if ((N == 1)); then gate go; else ((TRAINYARD_ATTEMPT > 1)); fi"))
	w.Await(id, "two failures", func(s run.Status) bool { return s.Counts.Failed == 2 })
	w.Run("retry", id+"/2")
	w.Run("retry", id, "--detach")
	status := w.Await(id, "two successes", func(s run.Status) bool { return s.Counts.Succeeded == 2 })
	equal(t, "the latest failures", len(status.Failures), 0)
	w.Open("go")
	w.Finish(id, run.Succeeded, run.Counts{Total: 3, Succeeded: 3})
	equal(t, "the starts", w.Started(id), "1.1 2.1 2.2 3.1 3.2")
}

func TestATerminatedTrialFreesItsSlot(t *testing.T) {
	w := slurm(t)
	id := w.Launch(sweepOf(3, "sweep: {parallel: 1}\nrun: ((N > 1)) || gate never"))
	w.Await(id+"/1", "the first trial", func(s run.Status) bool { return s.State == run.Running })
	w.Temporal("workflow", "terminate", "--workflow-id", id+"/1")
	w.Finish(id, run.Succeeded, run.Counts{Total: 3, Succeeded: 2, Cancelled: 1})
	contains(t, w.Status(id+"/1").Reason, "terminated")
}

func TestATerminatedCampaignLeavesNothingGoingAndCanBeRetried(t *testing.T) {
	w := local(t)
	// Trial 1 ends, 2 waits for another attempt, 3 runs, and 4 is never launched.
	id := w.Launch(sweepOf(4, `
sweep: {parallel: 2}
retry: {failures: 1, backoff: 9m}
run: case $N in 1) ;; 2) ((TRAINYARD_ATTEMPT > 1)) ;; *) gate go ;; esac
`))
	w.Await(id+"/2", "the backoff", func(s run.Status) bool { return strings.Contains(s.Reason, "attempt 2 follows") })
	w.AwaitStarts(id, 3)
	w.Temporal("workflow", "terminate", "--workflow-id", id)
	w.Wait(id+"/3", run.Cancelled)
	w.Wait(id+"/2", run.Cancelled)
	w.Finish(id, run.Cancelled, run.Counts{Total: 4, Succeeded: 1, Cancelled: 3})

	w.Open("go")
	w.Run("retry", id)
	w.Finish(id, run.Succeeded, run.Counts{Total: 4, Succeeded: 4})
	equal(t, "the starts", w.Started(id), "1.1 2.1 2.2 3.1 3.2 4.1")
}

func TestTheSweepOutlivesItsTerminal(t *testing.T) {
	w := local(t)
	terminal := w.Command(context.Background(), "run", "--id", "left-alone", w.Write("job.yaml", sweepOf(4, "sweep: {parallel: 2}\nrun: gate go")))
	terminal.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := terminal.Start(); err != nil {
		t.Fatal(err)
	}
	w.AwaitStarts("left-alone", 2)
	if err := syscall.Kill(-terminal.Process.Pid, syscall.SIGHUP); err != nil || terminal.Wait() == nil {
		t.Fatalf("the command outlived its terminal: %v", err)
	}
	w.Open("go")
	w.AwaitStarts("left-alone", 4)
	contains(t, w.Expect(0, "wait", "left-alone").Stderr, "4 succeeded")
	w.Audit("left-alone")
}
