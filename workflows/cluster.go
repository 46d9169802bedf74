package workflows

import (
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/trainyard/trainyard/internal/ledger"
)

// LeadActivity is the activity whose holder is a cluster's active worker.
const LeadActivity = "Lead"

// Cluster is the lease on a team's cluster: one activity that is retried for ever, and that Temporal gives to one
// worker at a time. So several workers can stand by with no lock on a shared disk, and max_jobs has one keeper.
func Cluster(ctx workflow.Context) error {
	ctx = workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		StartToCloseTimeout: 10 * 365 * 24 * time.Hour,
		HeartbeatTimeout:    ledger.LeaseTimeout,
		RetryPolicy:         &temporal.RetryPolicy{InitialInterval: 200 * time.Millisecond, BackoffCoefficient: 1},
	})
	return workflow.ExecuteActivity(ctx, LeadActivity).Get(ctx, nil)
}
