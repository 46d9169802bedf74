package workflows

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/mock"
	"go.temporal.io/sdk/temporal"

	"github.com/trainyard/trainyard/activities"
	"github.com/trainyard/trainyard/internal/ledger"
	"github.com/trainyard/trainyard/internal/verdict"
	"github.com/trainyard/trainyard/internal/watch"
	"github.com/trainyard/trainyard/run"
)

var (
	success    = verdict.Evidence{End: verdict.Exited, ExitCode: new(0)}
	crash      = verdict.Evidence{End: verdict.Exited, ExitCode: new(1)}
	preemption = verdict.Evidence{End: verdict.Preempted}
)

// jobRig ends each attempt as told. An attempt uses one GPU-hour.
func jobRig(end func(attempt int) verdict.Evidence) *rig {
	r := newRig()
	start := r.Now()
	r.step("Submit", func(_ context.Context, in activities.Submission) (watch.Progress, error) {
		r.note(fmt.Sprint("submit ", in.Attempt, " at ", r.Now().Sub(start).Round(time.Minute), in.Exclude))
		return watch.Progress{Attempt: run.Attempt{Number: in.Attempt, State: run.Queued}}, nil
	})
	r.step("Watch", func(_ context.Context, order watch.Order) (watch.Outcome, error) {
		outcome := watch.Outcome{Attempt: run.Attempt{Number: order.Attempt, GPUHours: 1}, Evidence: end(order.Attempt)}
		return outcome, activities.FailureOf(outcome)
	})
	r.step("Cancel", func(_ context.Context, order watch.Order) error {
		r.note(fmt.Sprint("cancel ", order.Attempt))
		return nil
	})
	r.keepMemo()
	return r
}

func inTurn(ends ...verdict.Evidence) func(int) verdict.Evidence {
	return func(attempt int) verdict.Evidence { return ends[min(attempt, len(ends))-1] }
}

func jobInput(id run.ID, policy verdict.Policy) ledger.JobInput {
	return ledger.JobInput{Status: run.Status{ID: id, State: run.Pending}, Nonce: "nonce", Policy: policy}
}

func (r *rig) runJob(t *testing.T, in ledger.JobInput) (job ledger.Job) {
	t.Helper()
	r.ExecuteWorkflow(Job, in)
	r.published(t, &job)
	return job
}

func TestAJobRetriesAsItsPolicySays(t *testing.T) {
	policy := verdict.Policy{Failures: 1, Interruptions: 2, Backoff: time.Minute}
	for name, c := range map[string]struct {
		ends    []verdict.Evidence
		state   run.State
		submits []string
	}{
		"success": {[]verdict.Evidence{success}, run.Succeeded, []string{"submit 1 at 0s []"}},
		"the allowances are separate, and the pause grows": {[]verdict.Evidence{preemption, crash, preemption, success}, run.Succeeded,
			[]string{"submit 1 at 0s []", "submit 2 at 1m0s []", "submit 3 at 3m0s []", "submit 4 at 7m0s []"}},
		"an allowance runs out":            {[]verdict.Evidence{crash}, run.Failed, []string{"submit 1 at 0s []", "submit 2 at 1m0s []"}},
		"a person's cancel is not retried": {[]verdict.Evidence{{End: verdict.Cancelled}}, run.Cancelled, []string{"submit 1 at 0s []"}},
		"a failed node is avoided": {[]verdict.Evidence{{End: verdict.NodeFailure, FailedNode: "n3"}, success}, run.Succeeded,
			[]string{"submit 1 at 0s []", "submit 2 at 1m0s [n3]"}},
	} {
		t.Run(name, func(t *testing.T) {
			r := jobRig(inTurn(c.ends...))
			job := r.runJob(t, jobInput("job", policy))
			equal(t, "the steps", r.events, c.submits)
			equal(t, "the state", job.Status.State, c.state)
			equal(t, "the GPU-hours", job.Status.GPUHours, float64(len(c.submits)))
			equal(t, "the workflow succeeded", r.GetWorkflowError() == nil, c.state == run.Succeeded)
		})
	}
}

func TestATrialThatEndedBeforeItsWorkflowIsJudgedAndRetriedLikeAnyOther(t *testing.T) {
	in := jobInput("c/1", verdict.Policy{Interruptions: 1})
	in.Status.Attempts = []run.Attempt{{Number: 1, State: run.Queued}}
	in.Outcome = &watch.Outcome{Attempt: run.Attempt{Number: 1, GPUHours: 5}, Evidence: preemption}
	r := jobRig(inTurn(crash, success))
	status := r.runJob(t, in).Status
	equal(t, "the steps", r.events, []string{"submit 2 at 0s []"})
	equal(t, "the end", []any{status.State, status.Attempts[0].Class, status.GPUHours}, []any{run.Succeeded, run.Preempted, 6.0})
}

func TestCancelDuringTheBackoffSubmitsNothingMore(t *testing.T) {
	r := jobRig(inTurn(preemption))
	r.RegisterDelayedCallback(r.CancelWorkflow, time.Minute)
	job := r.runJob(t, jobInput("job", verdict.Policy{Interruptions: 5, Backoff: 5 * time.Minute}))
	equal(t, "the steps", r.events, []string{"submit 1 at 0s []"})
	equal(t, "the states", []run.State{job.Status.State, job.Status.Last().State}, []run.State{run.Cancelled, run.Failed})
	equal(t, "the workflow was cancelled", temporal.IsCanceledError(r.GetWorkflowError()), true)
}

func TestACancelledJobWaitsForItsAttemptToEnd(t *testing.T) {
	r := jobRig(nil)
	start := r.Now()
	r.OnActivity("Watch", mock.Anything, mock.Anything).After(time.Hour).Return(watch.Outcome{Attempt: run.Attempt{Number: 1}, Evidence: preemption}, nil)
	r.RegisterDelayedCallback(r.CancelWorkflow, time.Minute)
	job := r.runJob(t, jobInput("job", verdict.Policy{Interruptions: 5}))
	equal(t, "the steps", r.events, []string{"submit 1 at 0s []", "cancel 1"})
	equal(t, "the state", job.Status.State, run.Cancelled)
	equal(t, "the end", job.Status.Ended.Sub(start).Round(time.Minute), time.Hour)
}

func TestRetryOfATerminatedJobEndsItsAttemptFirst(t *testing.T) {
	terminated := jobInput("job", verdict.Policy{}).Job
	terminated.Status.Attempts = []run.Attempt{{Number: 1, State: run.Running}}
	r := jobRig(inTurn(verdict.Evidence{End: verdict.Cancelled, Stop: verdict.StopCancel}, success))
	equal(t, "the state", r.runJob(t, terminated.Again()).Status.State, run.Succeeded)
	equal(t, "the steps", r.events, []string{"cancel 1", "submit 2 at 0s []"})
}

func TestAChainOfAThousandAttemptsStaysSmall(t *testing.T) {
	// The test environment keeps no history, so this stands in for its growth.
	const attempts, eventsEach = 1000, 20
	in, runs, submitted := jobInput("job", verdict.Policy{Checkpoint: true, Marker: true}), 0, 0
	for more := true; more; runs++ {
		var r *rig
		r = jobRig(func(attempt int) verdict.Evidence {
			r.SetCurrentHistoryLength(len(r.events) * eventsEach)
			if attempt == attempts {
				return success
			}
			return verdict.Evidence{End: verdict.TimeLimit, Checkpoint: true,
				Findings: verdict.Findings{Progress: verdict.Progress{Saved: true, Digest: fmt.Sprint(attempt)}}}
		})
		job := r.runJob(t, in)
		if submitted += len(r.events); len(r.memo) > 16<<10 || len(r.events) > longHistory/eventsEach+1 {
			t.Fatalf("a run made %d attempts, and its state has %d bytes", len(r.events), len(r.memo))
		}
		in = ledger.JobInput{}
		if more = r.continued(&in); !more {
			equal(t, "the end", []any{job.Status.State, job.Status.Last().Number, job.Status.GPUHours}, []any{run.Succeeded, attempts, float64(attempts)})
		}
	}
	equal(t, "the submissions and the runs", []int{submitted, runs}, []int{attempts, 14})
}

func TestATrialAsksTheBudgetBeforeAnotherAttempt(t *testing.T) {
	for granted, want := range map[bool]struct {
		state    run.State
		reserved float64
		submits  int
	}{true: {run.Succeeded, 5, 2}, false: {run.Stopped, 4, 1}} {
		r := jobRig(inTurn(preemption, success))
		r.OnSignalExternalWorkflow(mock.Anything, "sweep", "", ledger.RequestSignal, ledger.Request{Trial: 7, More: 1}).Return(nil).Once()
		r.RegisterDelayedCallback(func() { r.SignalWorkflow(ledger.GrantSignal, granted) }, time.Hour)
		in := jobInput("sweep/7", verdict.Policy{Interruptions: 1})
		in.Cost, in.Reserved = 4, 4
		job := r.runJob(t, in)
		equal(t, "the state and the reservation", []any{job.Status.State, job.Reserved}, []any{want.state, want.reserved})
		equal(t, "the steps", r.events, []string{"submit 1 at 0s []", "submit 2 at 1h0m0s []"}[:want.submits])
	}
}

func TestALongOutageIsToldOnce(t *testing.T) {
	r := jobRig(nil)
	r.OnActivity("Notify", mock.Anything, mock.Anything).Return(func(_ context.Context, in activities.Notices) error {
		r.note(fmt.Sprint(in.Event, " ", in.Detail))
		return nil
	})
	r.OnActivity("Watch", mock.Anything, mock.Anything).After(time.Hour).Return(watch.Outcome{Attempt: run.Attempt{Number: 1}, Evidence: success}, nil)
	for _, after := range []time.Duration{10 * time.Minute, 20 * time.Minute} {
		r.RegisterDelayedCallback(func() {
			r.SignalWorkflow(ledger.ProgressSignal, watch.Progress{Outage: true, Attempt: run.Attempt{Number: 1, State: run.Running, Reason: "down"}})
		}, after)
	}
	in := jobInput("job", verdict.Policy{})
	in.Notify = []string{"team"}
	equal(t, "the state", r.runJob(t, in).Status.State, run.Succeeded)
	equal(t, "the steps", r.events, []string{"submit 1 at 0s []", "outage down", "end "})
}
