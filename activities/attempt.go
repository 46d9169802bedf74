package activities

import (
	"context"
	"time"

	"go.temporal.io/sdk/activity"

	"github.com/trainyard/trainyard/internal/verdict"
	"github.com/trainyard/trainyard/internal/watch"
)

// Submission is an order for one attempt, and the output folder that it will write to.
type Submission struct {
	watch.Order
	Output    string `json:"output"`
	Continues bool   `json:"continues,omitempty"`
}

// Submit hands an attempt to the poller, which sends it to the scheduler now or as soon as it can.
func (a *Activities) Submit(ctx context.Context, in Submission) (watch.Progress, error) {
	ctx, stop := a.keepAlive(ctx, nil)
	defer stop()
	if err := a.shareOutput(ctx, in); err != nil {
		return watch.Progress{}, err
	}
	return a.Poller.Submit(ctx, []watch.Order{in.Order})[0], nil
}

// Watch stays pending, at no cost, until the poller completes it with the attempt's outcome.
func (a *Activities) Watch(_ context.Context, order watch.Order) (watch.Outcome, error) {
	a.Poller.Watch(order)
	return watch.Outcome{}, activity.ErrResultPending
}

// Cancel has the poller end an attempt. Watch completes once the scheduler has given it up.
func (a *Activities) Cancel(_ context.Context, order watch.Order) error {
	a.Poller.Stop(verdict.StopCancel, order)
	return nil
}

// Case is an ended attempt, and what its job has left.
type Case struct {
	Evidence verdict.Evidence
	Policy   verdict.Policy
	Tally    verdict.Tally
	Ran      time.Duration
}

// Judgement says why an attempt ended, and whether there is another.
type Judgement struct {
	Verdict  verdict.Verdict  `json:"verdict"`
	Decision verdict.Decision `json:"decision"`
}

// Judge is an activity so that its result is in the history, where a later change of the rules can't alter it.
func (*Activities) Judge(_ context.Context, c Case) (Judgement, error) {
	judged := verdict.Judge(c.Evidence)
	return Judgement{judged, verdict.Decide(c.Policy, c.Tally, judged, c.Ran)}, nil
}
