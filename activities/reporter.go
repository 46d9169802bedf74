package activities

import (
	"context"
	"errors"

	"go.temporal.io/sdk/temporal"

	"github.com/trainyard/trainyard/internal/ledger"
	"github.com/trainyard/trainyard/internal/verdict"
	"github.com/trainyard/trainyard/internal/watch"
	"github.com/trainyard/trainyard/run"
)

// Reporter carries the poller's news to the workflows. It implements watch.Reporter.
type Reporter struct{ ledger.Book }

// Progress puts the news in a heartbeat, where `status` and the UI find it. Only a notable change is worth
// a signal, which costs a workflow task.
func (r Reporter) Progress(ctx context.Context, order watch.Order, progress watch.Progress, notable bool) error {
	err := r.RecordActivityHeartbeatByID(ctx, r.Namespace, string(order.ID), "", ledger.WatchID(order.Token()), progress)
	if err != nil || !notable {
		return err
	}
	progress.Metrics = nil
	return r.SignalWorkflow(ctx, string(order.ID), "", ledger.ProgressSignal, progress)
}

// FailedAttemptType is the type of the error that ends the Watch of an attempt that failed. Its details are the outcome.
const FailedAttemptType = "AttemptFailed"

// FailureOf is nil unless the attempt failed. Its Watch then fails too, so that the UI's timeline tells the truth.
func FailureOf(outcome watch.Outcome) error {
	if judged := verdict.Judge(outcome.Evidence); judged.State == run.Failed {
		return temporal.NewNonRetryableApplicationError(judged.Reason, FailedAttemptType, nil, outcome)
	}
	return nil
}

// Ended completes the attempt's Watch.
func (r Reporter) Ended(ctx context.Context, order watch.Order, outcome watch.Outcome) error {
	err := r.CompleteActivityByID(ctx, r.Namespace, string(order.ID), "", ledger.WatchID(order.Token()), outcome, FailureOf(outcome))
	if ledger.Gone(err) {
		if wanted, wantErr := r.wanted(ctx, order); wantErr != nil || !wanted {
			return wantErr
		}
	}
	return err
}

// wanted reports whether a workflow waits for an attempt, or is about to.
func (r Reporter) wanted(ctx context.Context, order watch.Order) (bool, error) {
	record, err := r.Get(ctx, order.ID)
	if errors.Is(err, ledger.ErrNotFound) {
		return r.launching(ctx, order)
	} else if err != nil {
		return false, err
	}
	if !record.Open || record.Job == nil || record.Nonce != order.Nonce {
		return false, nil
	}
	last := record.Status.Last()
	return last == nil || last.Number < order.Attempt || last.Number == order.Attempt && record.Job.Live(), nil
}

// launching reports whether an attempt belongs to a wave whose workflows are still being started.
func (r Reporter) launching(ctx context.Context, order watch.Order) (bool, error) {
	campaign, err := r.campaignOf(ctx, order)
	if campaign == nil {
		return false, err
	}
	if order.Trial() > campaign.Cursor.Drawn {
		return true, nil
	}
	// The wave may have been completed since the trial was looked for.
	_, err = r.Get(ctx, order.ID)
	if errors.Is(err, ledger.ErrNotFound) {
		return false, nil
	}
	return true, err
}

// campaignOf is nil unless the order is a trial's, and its campaign is still going.
func (r Reporter) campaignOf(ctx context.Context, order watch.Order) (*ledger.Campaign, error) {
	id, trial := order.ID.Split()
	if trial == 0 {
		return nil, nil
	}
	record, err := r.Get(ctx, id)
	if errors.Is(err, ledger.ErrNotFound) || err == nil && (!record.Open || record.Nonce != order.Nonce) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return record.Campaign, nil
}
