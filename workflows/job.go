package workflows

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/trainyard/trainyard/activities"
	"github.com/trainyard/trainyard/internal/ledger"
	"github.com/trainyard/trainyard/internal/notify"
	"github.com/trainyard/trainyard/internal/verdict"
	"github.com/trainyard/trainyard/internal/watch"
	"github.com/trainyard/trainyard/run"
	"github.com/trainyard/trainyard/spec"
)

// keptAttempts bounds a job's state. Earlier attempts keep their logs and outcomes in the job's folder.
const keptAttempts = 50

// Job sees one job through: Validate, Stage, then Submit, Watch and Judge until an attempt settles it, then Notify.
// A campaign's trial comes staged, with its first attempt submitted.
func Job(ctx workflow.Context, in ledger.JobInput) (run.Status, error) {
	j := &job{JobInput: in, cancellable: ctx, publisher: publisher{state: in.Status.State}}
	// Steps that touch the cluster must finish, whatever the user does meanwhile.
	j.ctx, _ = workflow.NewDisconnectedContext(ctx)
	j.campaign, j.trial = in.Status.ID.Split()
	if err := j.run(); workflow.IsContinueAsNewError(err) {
		return run.Status{}, err
	} else if err != nil {
		breakOff(&j.Status, err)
	}
	j.Status.Ended = workflow.Now(ctx)
	j.show()
	j.tell(spec.EventEnd, "")
	return conclude(j.Status)
}

type job struct {
	ledger.JobInput
	publisher
	ctx, cancellable workflow.Context
	// campaign and trial are the parts of the job's id. trial is 0 for a lone job.
	campaign run.ID
	trial    int
}

func (j *job) run() error {
	if j.Source != nil && !j.Staged {
		if err := prepare(j.cancellable, &j.Run, *j.Source); err != nil {
			return err
		}
		j.Staged = true
	}
	for {
		if !j.Live() {
			if err := j.submit(); err != nil {
				return err
			}
		}
		outcome, err := j.watch()
		if err != nil {
			return err
		}
		judgement, err := j.judge(outcome)
		if err != nil {
			return err
		}
		if j.Leftover {
			if j.Leftover = false; judgement.Verdict.State != run.Succeeded {
				continue
			}
		}
		if !judgement.Decision.Again {
			j.accept(judgement)
			return nil
		}
		if again, err := j.prepareRetry(judgement); !again {
			return err
		}
		if timeToContinue(j.ctx) {
			return workflow.NewContinueAsNewError(j.ctx, Job, j.JobInput)
		}
	}
}

func (j *job) submit() error {
	if err := j.cancellable.Err(); err != nil {
		return err
	}
	status, number := &j.Status, 1
	if last := status.Last(); last != nil {
		number = last.Number + 1
	}
	status.Attempts = append(status.Attempts[max(0, len(status.Attempts)+1-keptAttempts):], run.Attempt{Number: number, Cluster: status.Cluster, State: run.Pending})
	status.State, status.Reason, status.Excluded = run.Pending, "", verdict.Excluded(status.Excluded, workflow.Now(j.ctx))
	j.show() // so that the attempt is known of, even if the workflow is terminated now

	submission := activities.Submission{Order: j.Order(), Output: status.Output, Continues: j.Continues}
	var progress watch.Progress
	if err := workflow.ExecuteActivity(step(j.ctx, j.label()), steps.Submit, submission).Get(j.ctx, &progress); err != nil {
		status.Attempts = status.Attempts[:len(status.Attempts)-1]
		return err
	}
	j.Observe(progress)
	j.show()
	return nil
}

func (j *job) label() string { return fmt.Sprint("attempt ", j.Status.Last().Number) }

// watch waits for the attempt to end. Even a cancelled job waits, so that nothing is left running.
func (j *job) watch() (outcome watch.Outcome, err error) {
	if known := j.Outcome; known != nil {
		j.Outcome = nil
		return *known, nil
	}
	order := j.Order()
	watching := workflow.ExecuteActivity(workflow.WithActivityOptions(j.ctx, workflow.ActivityOptions{
		ActivityID: ledger.WatchID(order.Token()),
		Summary:    j.label(),
		// The poller completes it. A timeout only reminds the poller of the attempt.
		StartToCloseTimeout: 7 * 24 * time.Hour,
		RetryPolicy:         &temporal.RetryPolicy{MaximumInterval: time.Second},
	}), steps.Watch, order)

	ended, cancelled, outage := false, false, false
	for !ended {
		if !cancelled && (j.Leftover || j.cancellable.Err() != nil) {
			cancelled = true
			if err := workflow.ExecuteActivity(step(j.ctx, j.label()), steps.Cancel, order).Get(j.ctx, nil); err != nil {
				return outcome, err
			}
		}
		events := workflow.NewSelector(j.ctx).AddFuture(watching, func(f workflow.Future) { ended, err = true, f.Get(j.ctx, &outcome) })
		if !cancelled {
			events.AddReceive(j.cancellable.Done(), func(workflow.ReceiveChannel, bool) {})
		}
		events.AddReceive(workflow.GetSignalChannel(j.ctx, ledger.ProgressSignal), func(news workflow.ReceiveChannel, _ bool) {
			var progress watch.Progress
			news.Receive(j.ctx, &progress)
			j.Observe(progress)
			j.show()
			if progress.Outage && !outage {
				j.tell(spec.EventOutage, progress.Attempt.Reason)
			}
			outage = progress.Outage
		})
		events.Select(j.ctx)
	}
	if failure, ok := errors.AsType[*temporal.ApplicationError](err); ok && failure.Type() == activities.FailedAttemptType {
		err = failure.Details(&outcome)
	}
	return outcome, err
}

// judge has the rules weigh the outcome, and records the attempt's end.
func (j *job) judge(outcome watch.Outcome) (judgement activities.Judgement, err error) {
	attempt := outcome.Attempt
	ended := activities.Case{Evidence: outcome.Evidence, Policy: j.Policy, Tally: j.Tally}
	if !attempt.Started.IsZero() {
		ended.Ran = attempt.Ended.Sub(attempt.Started)
	}
	if err := workflow.ExecuteLocalActivity(local(j.ctx, j.label()), steps.Judge, ended).Get(j.ctx, &judgement); err != nil {
		return judgement, err
	}
	judged, status := judgement.Verdict, &j.Status
	attempt.State, attempt.Class, attempt.Reason, attempt.Evidence = judged.State, judged.Class, judged.Reason, judged.Evidence
	*status.Last() = attempt
	status.GPUHours += attempt.GPUHours
	if metrics := outcome.Evidence.Findings.Metrics; len(metrics) > 0 {
		status.Metrics = metrics
	}
	if judged.Node != "" {
		status.Excluded = verdict.Exclude(status.Excluded, judged.Node, judged.Class, workflow.Now(j.ctx))
		// A campaign that has ended needs no warning.
		_ = j.signalCampaign(ledger.SuspectSignal, run.Exclusion{Node: judged.Node, Class: judged.Class})
	}
	j.Tally = judgement.Decision.Tally
	return judgement, nil
}

// accept makes the last attempt's verdict the job's.
func (j *job) accept(judgement activities.Judgement) {
	judged, status := judgement.Verdict, &j.Status
	status.State, status.Class, status.Reason, status.Advice = judged.State, judged.Class, judged.Reason, judged.Advice
	if why := judgement.Decision.Reason; why != "" {
		status.Reason += "; " + why
	}
	if judged.Shared {
		j.Cause = judged.Signature
	}
}

// prepareRetry says that there will be another attempt, waits out the backoff, and has the budget cover it.
func (j *job) prepareRetry(judgement activities.Judgement) (again bool, err error) {
	if err := j.cancellable.Err(); err != nil {
		return false, err
	}
	last, delay := j.Status.Last(), judgement.Decision.Delay
	plan := fmt.Sprintf("attempt %d follows", last.Number+1)
	if delay > 0 {
		plan += " in " + spec.FormatDuration(delay)
	}
	j.Status.State, j.Status.Reason = run.Pending, fmt.Sprintf("attempt %d ended (%s); %s", last.Number, last.Class, plan)
	j.show()
	j.tell(spec.EventRetry, plan)
	if delay > 0 {
		if err := workflow.NewTimerWithOptions(j.cancellable, delay, workflow.TimerOptions{Summary: j.Status.Reason}).Get(j.cancellable, nil); err != nil {
			return false, err
		}
	}
	if granted := j.reserve(); j.cancellable.Err() != nil {
		return false, j.cancellable.Err()
	} else if !granted {
		j.accept(judgement)
		j.Status.State, j.Status.Reason = run.Stopped, last.Reason+"; the campaign's budget allows no further attempt"
		return false, nil
	}
	return true, nil
}

// reserve has the campaign set aside what the next attempt can cost.
func (j *job) reserve() (granted bool) {
	needed := j.Status.GPUHours + j.Cost
	if j.Cost == 0 || needed <= j.Reserved {
		return true
	}
	if j.signalCampaign(ledger.RequestSignal, ledger.Request{Trial: j.trial, More: needed - j.Reserved}) != nil {
		return false
	}
	workflow.NewSelector(j.ctx).
		AddReceive(workflow.GetSignalChannel(j.ctx, ledger.GrantSignal), func(answer workflow.ReceiveChannel, _ bool) { answer.Receive(j.ctx, &granted) }).
		AddReceive(j.cancellable.Done(), func(workflow.ReceiveChannel, bool) {}).
		Select(j.ctx)
	if granted {
		j.Reserved = needed
	}
	return granted
}

func (j *job) signalCampaign(signal string, value any) error {
	if j.trial == 0 {
		return nil
	}
	return workflow.SignalExternalWorkflow(j.ctx, string(j.campaign), "", signal, value).Get(j.ctx, nil)
}

// tell sends a notice about a lone job. A campaign speaks for its trials.
func (j *job) tell(event spec.Event, detail string) {
	if j.trial == 0 {
		announce(j.ctx, &j.Run, notify.Notice{Event: event, Status: j.Status, Detail: detail})
	}
}

// show publishes the job's state, and words it for the UI.
func (j *job) show() {
	j.publish(j.ctx, &j.Status, j.Job)
	var details strings.Builder
	details.WriteString(headline(j.Status))
	for _, attempt := range j.Status.Attempts[max(0, len(j.Status.Attempts)-10):] {
		fmt.Fprintf(&details, "\n- Attempt %d: %s %s %s", attempt.Number, attempt.State,
			ledger.Markdown(string(attempt.Class), 100), ledger.Markdown(attempt.Evidence, 500))
	}
	workflow.SetCurrentDetails(j.ctx, details.String())
}

func headline(status run.Status) string {
	return "**" + string(status.State) + "** " + ledger.Markdown(status.Reason, 1000) + "\n"
}
