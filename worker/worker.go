// Package worker wires a cluster's backend, poller and activities to its task queue.
package worker

import (
	"context"
	"errors"
	"io"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/worker"
	"go.uber.org/zap"

	"github.com/trainyard/trainyard/activities"
	"github.com/trainyard/trainyard/internal/backend"
	"github.com/trainyard/trainyard/internal/ledger"
	"github.com/trainyard/trainyard/internal/secret"
	"github.com/trainyard/trainyard/internal/store"
	"github.com/trainyard/trainyard/internal/watch"
	"github.com/trainyard/trainyard/run"
	"github.com/trainyard/trainyard/spec"
	"github.com/trainyard/trainyard/workflows"
)

// Options is what the workers of one process share.
type Options struct {
	Book ledger.Book
	Log  *zap.Logger
	// Handover is where the CLI leaves secrets. A team's worker has none.
	Handover secret.Handover
	// Link gives a run's page in the UI, for notices.
	Link func(run.ID) string
	// NewBackend defaults to the function of that name.
	NewBackend func(*spec.Cluster, *zap.Logger) (backend.Backend, error)
}

// Worker is a cluster's active worker. There must be one at a time.
type Worker struct {
	// stops undoes each part, and runs in reverse.
	stops  []func() error
	poller *watch.Poller
}

// tuneSDK sets what all workers of a process share.
var tuneSDK = sync.OnceFunc(func() {
	// Memory stays flat however many trials wait. One that is evicted replays a handful of events.
	worker.SetStickyWorkflowCacheSize(1500)
	// Otherwise the SDK hashes the whole binary before its first task.
	worker.SetBinaryChecksum("trainyard")
})

// Start serves a cluster until Stop.
func Start(ctx context.Context, o Options, cluster *spec.Cluster, channels map[string]spec.Channel) (_ *Worker, err error) {
	tuneSDK()
	w, log := &Worker{}, o.Log.With(zap.String("cluster", cluster.Name))
	defer func() {
		if err != nil {
			err = errors.Join(err, w.Stop())
		}
	}()
	steps := &activities.Activities{Book: o.Book, Cluster: cluster, Channels: channels, Handover: o.Handover, Link: o.Link, Log: log}
	if o.NewBackend == nil {
		o.NewBackend = NewBackend
	}
	if steps.Backend, err = o.NewBackend(cluster, log); err != nil {
		return nil, err
	}
	if closer, ok := steps.Backend.(io.Closer); ok {
		w.stops = append(w.stops, closer.Close)
	}
	if cluster.Store.URL != "" {
		if steps.Store, err = store.OpenS3(cluster.Store); err != nil {
			return nil, err
		}
	}
	// Several Temporals can share a root. Each has an index of its own, and never sees the others' jobs.
	namespace, err := o.Book.WorkflowService().DescribeNamespace(ctx, &workflowservice.DescribeNamespaceRequest{Namespace: o.Book.Namespace})
	if err != nil {
		return nil, err
	}
	steps.Poller, err = watch.Start(watch.Options{
		Cluster: cluster, Backend: steps.Backend, Handover: o.Handover, Mirror: steps.Store, Log: log,
		Dir:      filepath.Join(cluster.Root, "live", cluster.Name+"."+namespace.GetNamespaceInfo().GetId()),
		Reporter: activities.Reporter{Book: o.Book},
	})
	if err != nil {
		return nil, err
	}
	w.poller, w.stops = steps.Poller, append(w.stops, steps.Poller.Close)

	queue := worker.New(o.Book.Client, ledger.TaskQueue(cluster.Name), worker.Options{
		WorkerStopTimeout:                       3 * time.Second,
		MaxConcurrentWorkflowTaskExecutionSize:  64,
		MaxConcurrentWorkflowTaskPollers:        8,
		MaxConcurrentEagerActivityExecutionSize: 64,
		// A login node that is swapping is slow, not deadlocked.
		DeadlockDetectionTimeout: 8 * time.Second,
	})
	workflows.Register(queue)
	queue.RegisterActivity(steps)
	if err := queue.Start(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var reconciling sync.WaitGroup
	reconciling.Go(func() { activities.Reconcile(ctx, steps) })
	w.stops = append(w.stops, func() error {
		cancel()
		reconciling.Wait()
		queue.Stop()
		return nil
	})
	return w, nil
}

// Stop lets the steps in progress finish, and leaves every job as it is.
func (w *Worker) Stop() (err error) {
	for _, stop := range slices.Backward(w.stops) {
		err = errors.Join(err, stop())
	}
	w.stops = nil
	return err
}
