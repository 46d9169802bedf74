package starter

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"

	"github.com/trainyard/trainyard/internal/ledger"
	"github.com/trainyard/trainyard/run"
	"github.com/trainyard/trainyard/spec"
)

// ClusterStatus is a cluster with its workers and its load.
type ClusterStatus struct {
	Name    string       `json:"name"`
	Backend spec.Backend `json:"backend"`
	Default bool         `json:"default"`
	// Worker is the active worker, as PID@HOST. It is empty while there is none.
	Worker  string   `json:"worker"`
	Standby []string `json:"standby,omitempty"`
	// Version is that of the last active worker.
	Version string `json:"version,omitempty"`
	Trouble string `json:"trouble,omitempty"`
	MaxJobs int    `json:"max_jobs,omitempty"`
	// Running, Queued and Pending count lone jobs and trials.
	Running int `json:"running"`
	Queued  int `json:"queued"`
	Pending int `json:"pending"`

	settings *spec.Cluster
}

// ClusterNames lists the config's clusters and, on a team, those that have had a worker.
func (c *Client) ClusterNames(ctx context.Context) ([]string, error) {
	config, err := c.Config()
	if err != nil {
		return nil, err
	}
	names := slices.Sorted(maps.Keys(config.Clusters))
	if c.Embedded() {
		return names, nil
	}
	book, err := c.Book(ctx)
	if err != nil {
		return nil, err
	}
	served, err := servedClusters(ctx, book)
	if len(served) > 0 || len(names) > 1 {
		// Every config has the built-in clusters, but they are no part of a team until a worker serves them.
		names = slices.DeleteFunc(names, func(name string) bool {
			builtIn := name == string(spec.BackendLocal) || name == string(spec.BackendSlurm)
			return builtIn && (len(served) > 0 || name != config.DefaultCluster)
		})
	}
	return slices.Compact(slices.Sorted(slices.Values(append(names, served...)))), err
}

// Clusters lists the clusters by name.
func (c *Client) Clusters(ctx context.Context) ([]ClusterStatus, error) {
	book, err := c.Book(ctx)
	if err != nil {
		return nil, err
	}
	clusters, err := c.survey(ctx, "")
	if err != nil {
		return nil, err
	}
	for record, err := range openRuns(ctx, book) {
		if err != nil {
			return nil, err
		}
		status := record.Report()
		counts := status.Counts
		if counts == nil {
			counts = new(run.Counts)
			counts.Add(status.State, 1)
		}
		if i := slices.IndexFunc(clusters, func(cluster ClusterStatus) bool { return cluster.Name == status.Cluster }); i >= 0 {
			clusters[i].Running += counts.Running
			clusters[i].Queued += counts.Queued
			clusters[i].Pending += counts.Pending
		}
	}
	return clusters, nil
}

// openRuns yields the jobs and campaigns that are going, as they are now.
func openRuns(ctx context.Context, book ledger.Book) iter.Seq2[*ledger.Record, error] {
	return func(yield func(*ledger.Record, error) bool) {
		for record, err := range book.List(ctx, "ExecutionStatus = 'Running' AND "+TopLevel, ledger.Page) {
			if _, noWorkerYet := errors.AsType[*serviceerror.InvalidArgument](err); noWorkerYet {
				return
			}
			if err == nil {
				record, err = book.Get(ctx, record.Status.ID)
			}
			if !yield(record, err) {
				return
			}
		}
	}
}

// survey finds the workers of every cluster, or only of the one named.
func (c *Client) survey(ctx context.Context, only string) (clusters []ClusterStatus, err error) {
	names := []string{only}
	if only == "" {
		if names, err = c.ClusterNames(ctx); err != nil {
			return nil, err
		}
	}
	usual, _ := c.Cluster(ctx, "") // there need be no default
	for _, name := range names {
		settings, err := c.Cluster(ctx, name)
		if err != nil && (only != "" || Unreachable(err)) {
			return nil, err
		} else if err != nil {
			continue // its first worker has yet to say a word
		}
		cluster := ClusterStatus{
			Name: name, Backend: settings.Backend, MaxJobs: settings.MaxJobs, Default: usual != nil && usual.Name == name, settings: settings,
		}
		if !c.Embedded() {
			err = c.findWorkers(ctx, &cluster)
		} else if info, startErr := c.StartServer(ctx, name); startErr != nil {
			cluster.Trouble = startErr.Error()
		} else {
			cluster.Worker, cluster.Version = fmt.Sprintf("%d@%s", info.PID, info.Host), info.Version
		}
		if err != nil {
			return nil, err
		}
		clusters = append(clusters, cluster)
	}
	return clusters, nil
}

func (c *Client) findWorkers(ctx context.Context, cluster *ClusterStatus) error {
	// A worker that stands by asks for the lease once a minute, and Temporal lists it for longer.
	const lately = 80 * time.Second
	book, err := c.Book(ctx)
	if err != nil {
		return err
	}
	lease, err := book.Lease(ctx, cluster.Name)
	if cluster.Trouble = noWorker(cluster.Name, lease); errors.Is(err, ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	if cluster.Version = lease.Version; !lease.Held {
		return nil
	}
	cluster.Worker, cluster.Trouble = lease.Worker, lease.Trouble
	queue, err := book.DescribeTaskQueue(ctx, ledger.LeaseQueue(cluster.Name), enumspb.TASK_QUEUE_TYPE_ACTIVITY)
	for _, poller := range queue.GetPollers() {
		if poller.GetIdentity() != lease.Worker && time.Since(poller.GetLastAccessTime().AsTime()) < lately {
			cluster.Standby = append(cluster.Standby, poller.GetIdentity())
		}
	}
	slices.Sort(cluster.Standby)
	return err
}
