package starter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"go.temporal.io/api/workflowservice/v1"

	"github.com/trainyard/trainyard/internal/ledger"
	"github.com/trainyard/trainyard/internal/pause"
	"github.com/trainyard/trainyard/internal/store"
	"github.com/trainyard/trainyard/spec"
)

// Cluster finds a cluster's settings, or the default cluster's for "". On a team they come from its worker,
// so a laptop needs no config. A `store`, or `defaults`, in the user's own config wins.
func (c *Client) Cluster(ctx context.Context, name string) (*spec.Cluster, error) {
	config, err := c.Config()
	if err != nil {
		return nil, err
	}
	own, ownErr := config.Cluster(name)
	if c.Embedded() {
		return own, ownErr
	}
	book, err := c.Book(ctx)
	if err != nil {
		return nil, err
	}
	lease, err := book.Lease(ctx, cmp.Or(name, config.DefaultCluster))
	if errors.Is(err, ErrNotFound) {
		return c.unserved(ctx, book, config, name)
	} else if err != nil {
		return nil, err
	}
	if ownErr == nil && own.Store.URL != "" {
		lease.Cluster.Store = own.Store
	}
	if ownErr == nil && len(own.Defaults.Layers) > 0 {
		lease.Cluster.Defaults = own.Defaults
	}
	return lease.Cluster, nil
}

// unserved stands in for a cluster that has never had a worker. With no config, the default is the team's only cluster.
func (c *Client) unserved(ctx context.Context, book ledger.Book, config *spec.Config, name string) (*spec.Cluster, error) {
	served, err := servedClusters(ctx, book)
	if err != nil {
		return nil, err
	}
	if _, err := os.Stat(spec.ConfigPath()); err != nil && name == "" && len(served) > 0 {
		if len(served) > 1 {
			return nil, fmt.Errorf("choose from %s with --cluster, or set default_cluster in the config that `trainyard init` writes", strings.Join(served, ", "))
		}
		return c.Cluster(ctx, served[0])
	}
	// The team's clusters are there only to be suggested.
	all := spec.Config{DefaultCluster: config.DefaultCluster, Clusters: maps.Clone(config.Clusters)}
	for _, other := range served {
		if all.Clusters[other] == nil && other != name {
			all.Clusters[other] = &spec.Cluster{}
		}
	}
	return all.Cluster(name)
}

// servedClusters names the clusters that have had a worker, in order.
func servedClusters(ctx context.Context, book ledger.Book) ([]string, error) {
	listed, err := book.ListWorkflow(ctx, &workflowservice.ListWorkflowExecutionsRequest{
		Namespace: book.Namespace, Query: "ExecutionStatus = 'Running' AND WorkflowType = '" + ledger.ClusterWorkflow + "'",
	})
	var names []string
	for _, info := range listed.GetExecutions() {
		if name, ours := strings.CutPrefix(info.GetExecution().GetWorkflowId(), ledger.ClusterID("")); ours {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names, err
}

// storeOf opens a cluster's store. It is nil if there is none.
func (c *Client) storeOf(ctx context.Context, name string) (store.Store, error) {
	cluster, err := c.Cluster(ctx, name)
	if err != nil || cluster.Store.URL == "" {
		return nil, err
	}
	return store.OpenS3(cluster.Store)
}

// noWorker says why nobody serves a cluster. lease is nil if nobody ever has.
func noWorker(cluster string, lease *ledger.Lease) string {
	if lease != nil && lease.Idle {
		return fmt.Sprintf("no worker is serving %s; %s could not: %s", cluster, lease.Worker, lease.Trouble)
	}
	return fmt.Sprintf("no worker is serving %s; start one beside it with `trainyard worker --cluster %s`", cluster, cluster)
}

// awaitWorker gives a team's worker that is just starting, or taking over, a moment to appear.
func (c *Client) awaitWorker(ctx context.Context, book ledger.Book, cluster string) error {
	for deadline := time.Now().Add(3 * time.Second); ; {
		lease, err := book.Lease(ctx, cluster)
		switch {
		case err == nil && lease.Held:
			return nil
		case err != nil && !errors.Is(err, ErrNotFound):
			return err
		case time.Now().After(deadline):
			return fmt.Errorf("the cluster %w: %s", ErrUnreachable, noWorker(cluster, lease))
		}
		if err := pause.For(ctx, 100*time.Millisecond); err != nil {
			return err
		}
	}
}

// ready connects, and sees to it that a worker serves the cluster.
func (c *Client) ready(ctx context.Context, cluster string) (ledger.Book, error) {
	if c.Embedded() {
		if _, err := c.StartServer(ctx, cluster); err != nil {
			return ledger.Book{}, err
		}
	}
	book, err := c.Book(ctx)
	if err == nil && !c.Embedded() {
		err = c.awaitWorker(ctx, book, cluster)
	}
	return book, err
}
