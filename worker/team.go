package worker

import (
	"context"
	"errors"
	"fmt"
	"os"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/operatorservice/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"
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
	// Load reads the config. It is called every second.
	Load func() (*spec.Config, error)

	settings atomic.Pointer[settings]
	// fleet is nil unless this worker is active.
	fleet atomic.Pointer[Fleet]
	// failure is why the worker could not serve when it last had the lease, or nil.
	failure atomic.Pointer[error]
	// joined means that the worker has offered to take the lease.
	joined atomic.Bool
}

// settings is the last config that was sound, and what is wrong with the one on disk now.
type settings struct {
	cluster  *spec.Cluster
	channels map[string]spec.Channel
	trouble  string
}

// Run serves or stands by until ctx ends. It waits for a Temporal that is down, and leaves every job as it is.
func (t *Team) Run(ctx context.Context) error {
	first := t.read()
	if first.trouble != "" {
		return errors.New(first.trouble)
	}
	t.settings.Store(&first)
	running, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	go t.followConfig(running)
	if err := t.standBy(running, fail); ctx.Err() == nil {
		return err
	}
	t.Log.Info("stopped; the jobs go on")
	return nil
}

// standBy offers to take the lease, until ctx ends.
func (t *Team) standBy(ctx context.Context, fail func(error)) error {
	if err := t.registerAttributes(ctx); err != nil {
		return err
	}
	tuneSDK()
	lease := worker.New(t.Book.Client, ledger.LeaseQueue(t.Cluster), worker.Options{
		Identity:                           identity(),
		MaxConcurrentActivityExecutionSize: 1,
		MaxConcurrentActivityTaskPollers:   1,
		MaxHeartbeatThrottleInterval:       ledger.LeaseTimeout / 4,
		WorkerStopTimeout:                  30 * time.Second,
		OnFatalError:                       fail,
	})
	workflows.Register(lease)
	lease.RegisterActivityWithOptions(t.lead, activity.RegisterOptions{Name: workflows.LeadActivity})
	t.registerCheckup(lease)
	if err := lease.Start(); err != nil {
		return err
	}
	defer lease.Stop()
	t.joined.Store(true)
	t.Log.Info("standing by", zap.String("cluster", t.Cluster), zap.String("worker", identity()), zap.String("version", t.Version))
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
	return context.Cause(ctx)
}

func identity() string {
	host, _ := os.Hostname()
	return fmt.Sprintf("%d@%s", os.Getpid(), host)
}

func (t *Team) read() settings {
	config, err := t.Load()
	if err != nil {
		return settings{trouble: err.Error()}
	}
	cluster, err := config.Cluster(t.Cluster)
	if err != nil {
		return settings{trouble: err.Error()}
	}
	return settings{cluster: cluster, channels: config.Notify}
}

// followConfig takes up a config once it has read the same twice, since a file that is half saved can be valid.
func (t *Team) followConfig(ctx context.Context) {
	for taken, seen := *t.settings.Load(), (settings{}); wait(ctx, nil, time.Second); {
		before := seen
		if seen = t.read(); !reflect.DeepEqual(seen, before) || reflect.DeepEqual(seen, taken) {
			continue
		}
		taken = seen
		next := seen
		if last := t.settings.Load(); next.trouble != "" {
			next.cluster, next.channels = last.cluster, last.channels
			t.Log.Error("the config has a mistake; going on with the last sound one", zap.String("error", next.trouble))
		}
		t.settings.Store(&next)
	}
}

// lead serves the cluster for as long as the lease is ours. It always fails, which passes the lease on.
func (t *Team) lead(ctx context.Context) error {
	beating, stopBeating := context.WithCancel(ctx)
	var beats sync.WaitGroup
	defer beats.Wait()
	defer stopBeating()
	beats.Go(func() {
		for next := time.Duration(0); wait(beating, nil, next); next = ledger.LeaseTimeout / 8 {
			activity.RecordHeartbeat(ctx, t.describe())
		}
	})

	fleet, pause := &Fleet{Options: t.Options}, time.Duration(0)
	for next := time.Duration(0); wait(ctx, activity.GetWorkerStopChannel(ctx), next); next = time.Second {
		now := t.settings.Load()
		err := fleet.Apply(ctx, map[string]*spec.Cluster{t.Cluster: now.cluster}, now.channels, "")[t.Cluster]
		if err != nil && ctx.Err() == nil {
			// Another worker may do better, as it has its own config and its own disk.
			t.Log.Error("can't serve", zap.Error(err))
			t.failure.Store(&err)
			activity.RecordHeartbeat(ctx, t.describe())
			pause = 2 * time.Second
			break
		}
		if err == nil && t.fleet.Swap(fleet) == nil {
			t.failure.Store(nil)
			activity.RecordHeartbeat(ctx, t.describe())
			t.Log.Info("serving", zap.String("cluster", t.Cluster))
		}
	}
	if t.fleet.Swap(nil) != nil {
		t.Log.Info("standing down", zap.String("cluster", t.Cluster))
	}
	return temporal.NewApplicationErrorWithOptions("the worker has stood down", "", temporal.ApplicationErrorOptions{
		Cause: fleet.Stop(), NextRetryDelay: pause, Category: temporal.ApplicationErrorCategoryBenign,
	})
}

func (t *Team) describe() ledger.Lease {
	now := t.settings.Load()
	public := *now.cluster
	public.Secrets, public.Store.Credentials, public.Lepton.Token = nil, "", nil
	lease := ledger.Lease{Cluster: &public, Worker: identity(), Version: t.Version, Trouble: now.trouble}
	if failure := t.failure.Load(); failure != nil {
		lease.Idle, lease.Trouble = true, (*failure).Error()
	}
	return lease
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
