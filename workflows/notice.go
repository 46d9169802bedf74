package workflows

import (
	"errors"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/trainyard/trainyard/activities"
)

// Notice delivers one notice to each of its channels, and keeps trying a dead one for about an hour.
func Notice(ctx workflow.Context, in activities.Notices) error {
	patient := temporal.RetryPolicy{InitialInterval: time.Second, MaximumInterval: 5 * time.Minute, MaximumAttempts: 20}
	deliveries := make([]workflow.Future, len(in.Channels))
	for i, channel := range in.Channels {
		deliveries[i] = workflow.ExecuteActivity(workflow.WithRetryPolicy(step(ctx, channel), patient), steps.Deliver, channel, in)
	}
	var failures error
	for _, delivery := range deliveries {
		failures = errors.Join(failures, delivery.Get(ctx, nil))
	}
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	return errors.Join(failures, workflow.ExecuteActivity(optional(ctx, "handed-over secrets"), steps.Forget, in).Get(ctx, nil))
}
