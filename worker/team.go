package worker

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/operatorservice/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"
	"go.uber.org/zap"

	"github.com/trainyard/trainyard/internal/ledger"
	"github.com/trainyard/trainyard/spec"
	"github.com/trainyard/trainyard/workflows"
)

// Team is a worker beside one cluster, on a team's Temporal. Several can run: the one that holds the cluster's
// lease is active, and the others stand by.
type Team struct {
	Options
	Cluster string
	Version string
	// Config is read again every few seconds.
	Config func() (*spec.Config, error)

	active atomic.Bool
}

// Active reports whether this worker holds the lease.
func (t *Team) Active() bool { return t.active.Load() }

// Run serves or stands by until ctx ends.
func (t *Team) Run(ctx context.Context) error {
	if err := t.registerAttributes(ctx); err != nil {
		return err
	}
	tuneSDK()
	lease := worker.New(t.Book.Client, ledger.LeaseQueue(t.Cluster), worker.Options{
		MaxConcurrentActivityExecutionSize: 1,
		MaxConcurrentActivityTaskPollers:   1,
		MaxHeartbeatThrottleInterval:       ledger.LeaseTimeout / 4,
		WorkerStopTimeout:                  30 * time.Second,
	})
	workflows.Register(lease)
	lease.RegisterActivityWithOptions(t.lead, activity.RegisterOptions{Name: workflows.LeadActivity})
	if err := lease.Start(); err != nil {
		return err
	}
	defer lease.Stop()
	// Someone can end the lease's workflow in the UI, so it is started again and again.
	for next := time.Duration(0); wait(ctx, nil, next); next = 15 * time.Second {
		_, err := t.Book.ExecuteWorkflow(ctx, client.StartWorkflowOptions{
			ID: ledger.ClusterID(t.Cluster), TaskQueue: ledger.LeaseQueue(t.Cluster),
			WorkflowIDConflictPolicy: enumspb.WORKFLOW_ID_CONFLICT_POLICY_USE_EXISTING,
			StaticSummary:            ledger.Markdown("the lease of "+t.Cluster+"'s active worker", 300),
		}, ledger.ClusterWorkflow)
		if err != nil && ctx.Err() == nil {
			t.Log.Warn("Temporal can't be reached", zap.Error(err))
		}
	}
	return nil
}

// lead serves the cluster for as long as the lease is ours. It always fails, which passes the lease on.
func (t *Team) lead(ctx context.Context) error {
	var announced atomic.Pointer[ledger.Lease]
	beating, stopBeating := context.WithCancel(ctx)
	var beats sync.WaitGroup
	defer beats.Wait()
	defer stopBeating()
	beats.Go(func() {
		for wait(beating, nil, ledger.LeaseTimeout/8) {
			if lease := announced.Load(); lease != nil {
				activity.RecordHeartbeat(ctx, lease)
			}
		}
	})

	fleet := &Fleet{Options: t.Options}
	var complaint string
	for next := time.Duration(0); wait(ctx, activity.GetWorkerStopChannel(ctx), next); next = 2 * time.Second {
		config, err := t.Config()
		var cluster *spec.Cluster
		if err == nil {
			cluster, err = config.Cluster(t.Cluster)
		}
		if err == nil {
			if announced.Swap(t.describe(cluster)) == nil {
				activity.RecordHeartbeat(ctx, announced.Load())
			}
			err = fleet.Apply(ctx, map[string]*spec.Cluster{t.Cluster: cluster}, config.Notify, "")[t.Cluster]
		}
		switch {
		case err == nil && !t.active.Swap(true):
			t.Log.Info("serving", zap.String("cluster", t.Cluster))
		case err != nil && err.Error() != complaint:
			complaint = err.Error()
			t.Log.Error("the config can't be applied", zap.Error(err))
		}
	}
	t.active.Store(false)
	return errors.Join(errors.New("the worker has stood down"), fleet.Stop())
}

func (t *Team) describe(cluster *spec.Cluster) *ledger.Lease {
	public := *cluster
	public.Secrets, public.Store.Credentials = nil, ""
	host, _ := os.Hostname()
	return &ledger.Lease{Cluster: &public, Worker: fmt.Sprintf("%d@%s", os.Getpid(), host), Version: t.Version}
}

// registerAttributes adds the search attributes that the namespace lacks, and waits until they can be used.
// It also waits for a Temporal that is still starting.
func (t *Team) registerAttributes(ctx context.Context) error {
	for try := 1; ; try++ {
		var missing []string
		var err error
		for _, name := range ledger.Attributes() {
			_, err = t.Book.CountWorkflow(ctx, &workflowservice.CountWorkflowExecutionsRequest{Namespace: t.Book.Namespace, Query: name + " = 'x'"})
			if _, unknown := errors.AsType[*serviceerror.InvalidArgument](err); unknown {
				missing = append(missing, name)
			} else if err != nil {
				break
			}
		}
		if err == nil && missing == nil {
			return nil
		}
		if missing != nil {
			request := &operatorservice.AddSearchAttributesRequest{Namespace: t.Book.Namespace, SearchAttributes: map[string]enumspb.IndexedValueType{}}
			for _, name := range missing {
				request.SearchAttributes[name] = enumspb.INDEXED_VALUE_TYPE_KEYWORD
			}
			_, err = t.Book.OperatorService().AddSearchAttributes(ctx, request)
			if _, denied := errors.AsType[*serviceerror.PermissionDenied](err); denied {
				return fmt.Errorf("the namespace %s needs the Keyword search attributes %v, and this worker may not add them: %w", t.Book.Namespace, missing, err)
			}
		}
		if err != nil && try%10 == 1 {
			t.Log.Warn("waiting for Temporal", zap.Error(err))
		}
		if !wait(ctx, nil, min(time.Duration(try)*200*time.Millisecond, 3*time.Second)) {
			return ctx.Err()
		}
	}
}

// wait reports false if ctx ended, or stop was closed, before d had passed.
func wait(ctx context.Context, stop <-chan struct{}, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-stop:
	case <-time.After(d):
		return true
	}
	return false
}
