// Package workflows holds Trainyard's decisions: what a job and a campaign do next.
//
// Running workflows are replayed by later releases. A change that adds, removes or reorders an activity,
// a timer, a signal or an upsert needs workflow.GetVersion, and the recorded histories must still replay.
package workflows

import (
	"errors"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/trainyard/trainyard/activities"
	"github.com/trainyard/trainyard/internal/ledger"
	"github.com/trainyard/trainyard/internal/notify"
	"github.com/trainyard/trainyard/run"
	"github.com/trainyard/trainyard/spec"
)

// Register makes the workflows known to a worker or a replayer.
func Register(registry interface{ RegisterWorkflow(workflow any) }) {
	registry.RegisterWorkflow(Job)
	registry.RegisterWorkflow(Campaign)
	registry.RegisterWorkflow(Notice)
	registry.RegisterWorkflow(Cluster)
}

// steps only names activities: it is never called.
var steps *activities.Activities

// longHistory is the number of events after which a run continues as new. It keeps a replay short.
const longHistory = 1500

func timeToContinue(ctx workflow.Context) bool {
	info := workflow.GetInfo(ctx)
	return info.GetContinueAsNewSuggested() || info.GetCurrentHistoryLength() > longHistory
}

// step is the context of an activity that is tried until it succeeds or refuses. Heartbeats, not a time limit,
// tell when its worker has died.
func step(ctx workflow.Context, summary string) workflow.Context {
	return workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		Summary:             summary,
		StartToCloseTimeout: 24 * time.Hour,
		HeartbeatTimeout:    activities.HeartbeatTimeout,
		RetryPolicy:         &temporal.RetryPolicy{InitialInterval: 500 * time.Millisecond, MaximumInterval: 10 * time.Second},
	})
}

// optional is the context of a step that the run ends without, if it keeps failing.
func optional(ctx workflow.Context, summary string) workflow.Context {
	return workflow.WithRetryPolicy(step(ctx, summary), temporal.RetryPolicy{MaximumAttempts: 4})
}

// local is the context of an activity that runs within the workflow's task, which spares two round trips.
func local(ctx workflow.Context, summary string) workflow.Context {
	return workflow.WithLocalActivityOptions(ctx, workflow.LocalActivityOptions{
		Summary:             summary,
		StartToCloseTimeout: 10 * time.Minute,
		RetryPolicy:         &temporal.RetryPolicy{MaximumInterval: 10 * time.Second},
	})
}

// prepare validates and stages a run.
func prepare(ctx workflow.Context, state *ledger.Run, source ledger.Source) error {
	if err := workflow.ExecuteActivity(step(ctx, "cluster, secrets and channels"), steps.Validate, source).Get(ctx, nil); err != nil {
		return err
	}
	var staged activities.Staged
	if err := workflow.ExecuteActivity(step(ctx, "frozen code and the run's folder"), steps.Stage, source).Get(ctx, &staged); err != nil {
		return err
	}
	state.Folder = staged.Folder
	state.Status.Folder, state.Status.Output, state.Status.Workdir = string(staged.Folder), staged.Output, staged.Workdir
	return nil
}

// breakOff gives a run the end that a step's error stands for.
func breakOff(status *run.Status, err error) {
	status.State, status.Class, status.Reason = run.Failed, run.Unknown, err.Error()
	if temporal.IsCanceledError(err) {
		status.State, status.Class, status.Reason = run.Cancelled, "", "cancelled"
	} else if cause, ok := errors.AsType[*temporal.ApplicationError](err); ok {
		if status.Reason = cause.Message(); cause.Type() == activities.RefusedType {
			status.Class = run.SubmitRejected
		}
	}
}

// publisher keeps the memo and the search attributes up to date.
type publisher struct {
	state run.State
	class run.Class
}

func (p *publisher) publish(ctx workflow.Context, status *run.Status, memo any) {
	err := workflow.UpsertMemo(ctx, map[string]any{ledger.MemoKey: memo})
	var changes []temporal.SearchAttributeUpdate
	if status.State != p.state {
		changes = append(changes, ledger.StateKey.ValueSet(string(status.State)))
	}
	if status.Class != p.class && status.Class != "" {
		changes = append(changes, ledger.ClassKey.ValueSet(string(status.Class)))
	}
	if changes != nil {
		err = errors.Join(err, workflow.UpsertTypedSearchAttributes(ctx, changes...))
	}
	if err != nil {
		workflow.GetLogger(ctx).Error("could not publish the run's state", "error", err)
	}
	p.state, p.class = status.State, status.Class
}

// announce tells the run's channels. The end is always announced, since that also removes the run's secrets.
func announce(ctx workflow.Context, state *ledger.Run, notice notify.Notice) {
	if len(state.Notify) == 0 && notice.Event != spec.EventEnd {
		return
	}
	notices := activities.Notices{Notice: notice, Channels: state.Notify, Handover: state.Handover}
	if err := workflow.ExecuteActivity(optional(ctx, string(notice.Event)), steps.Notify, notices).Get(ctx, nil); err != nil {
		workflow.GetLogger(ctx).Warn("could not send a notice", "error", err)
	}
}

// conclude closes the workflow as the run ended, so that the UI's list tells the truth.
func conclude(status run.Status) (run.Status, error) {
	switch status.State {
	case run.Failed:
		message := status.Reason
		if last := status.Last(); last != nil && last.Evidence != "" {
			message += ": " + last.Evidence
		}
		return status, temporal.NewNonRetryableApplicationError(message, string(status.Class), nil, status)
	case run.Cancelled:
		return status, temporal.NewCanceledError(status)
	}
	return status, nil
}
