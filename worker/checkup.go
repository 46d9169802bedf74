package worker

import (
	"context"
	"os"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"
	"go.uber.org/zap"

	"github.com/trainyard/trainyard/internal/backend"
	"github.com/trainyard/trainyard/internal/doctor"
	"github.com/trainyard/trainyard/internal/ledger"
	"github.com/trainyard/trainyard/spec"
)

// Examine checks a cluster, its store and its secrets from this process.
func Examine(ctx context.Context, cluster *spec.Cluster, log *zap.Logger) []doctor.Finding {
	return doctor.Cluster(ctx, cluster, func() (backend.Backend, error) { return NewBackend(cluster, log) }, os.LookupEnv)
}

// registerCheckup lets `doctor` on a laptop see what only a worker can. The activity is local because the lease
// takes the one slot for others.
func (t *Team) registerCheckup(w worker.Worker) {
	const name = "Examine"
	w.RegisterActivityWithOptions(func(ctx context.Context, send bool) ([]doctor.Finding, error) {
		now := t.settings.Load()
		return append(Examine(ctx, now.cluster, t.Log), doctor.Channels(ctx, t.Cluster, now.channels, os.LookupEnv, send)...), nil
	}, activity.RegisterOptions{Name: name})
	w.RegisterWorkflowWithOptions(func(ctx workflow.Context, send bool) (findings []doctor.Finding, err error) {
		ctx = workflow.WithLocalActivityOptions(ctx, workflow.LocalActivityOptions{ScheduleToCloseTimeout: 3 * doctor.Patience})
		err = workflow.ExecuteLocalActivity(ctx, name, send).Get(ctx, &findings)
		return findings, err
	}, workflow.RegisterOptions{Name: ledger.CheckupWorkflow})
}
