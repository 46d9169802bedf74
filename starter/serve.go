package starter

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.uber.org/zap"

	"github.com/trainyard/trainyard/internal/ledger"
	"github.com/trainyard/trainyard/internal/server"
	"github.com/trainyard/trainyard/internal/store"
	"github.com/trainyard/trainyard/run"
	"github.com/trainyard/trainyard/spec"
	"github.com/trainyard/trainyard/worker"
)

// lastConfigFile keeps the clusters that were last served. Their jobs are still watched after a restart
// with a config that is broken, or that has dropped them.
const lastConfigFile = "served.json"

// Serve runs the embedded server, with a worker for each cluster, until ctx ends or it is stopped.
func (c *Client) Serve(ctx context.Context) error {
	return server.Serve(ctx, c.serverOptions(), c.Log, func(ctx context.Context, self server.Info, reload <-chan chan<- error) error {
		book, err := dialServer(ctx, self, c.Log)
		if err != nil {
			return err
		}
		defer book.Close()
		h := host{Client: c, fleet: &worker.Fleet{
			Book: book, Log: c.Log, Handover: c.handover(), NewBackend: c.NewBackend,
			Link: func(id run.ID) string { return self.PlainLink(string(id)) },
		}}
		h.recall(ctx)
		for {
			select {
			case answer := <-reload:
				answer <- h.refresh(ctx)
			case <-time.After(3 * time.Second):
				_ = h.refresh(ctx) // it logs
			case <-ctx.Done():
				return h.fleet.Stop()
			}
		}
	})
}

// host keeps the embedded server's workers in step with the config.
type host struct {
	*Client
	fleet *worker.Fleet
	// served is the config, with any dropped clusters that still had runs.
	served    spec.Config
	saved     []byte
	complaint string
}

func (h *host) recall(ctx context.Context) {
	if h.saved, _ = os.ReadFile(h.file(lastConfigFile)); json.Unmarshal(h.saved, &h.served) != nil || h.served.Clusters == nil {
		h.served = spec.Config{Clusters: map[string]*spec.Cluster{}}
	}
	maps.DeleteFunc(h.served.Clusters, func(name string, _ *spec.Cluster) bool {
		open, err := h.fleet.Book.CountWorkflow(ctx, &workflowservice.CountWorkflowExecutionsRequest{
			Query: "ExecutionStatus = 'Running' AND " + ledger.Is(ledger.ClusterKey, name),
		})
		return err == nil && open.GetCount() == 0
	})
}

func (h *host) refresh(ctx context.Context) error {
	shell := h.readShell()
	failure := shell.enter()
	if config, err := spec.LoadConfig(shell.Config); err != nil {
		failure = err
	} else {
		maps.Copy(h.served.Clusters, config.Clusters)
		h.served.Notify = config.Notify
	}
	if data, err := json.Marshal(h.served); err == nil && !bytes.Equal(data, h.saved) && store.WriteFile(h.file(lastConfigFile), data, 0o600) == nil {
		h.saved = data
	}
	failures := h.fleet.Apply(ctx, h.served.Clusters, h.served.Notify, fmt.Sprint(shell.Env))
	for _, name := range slices.Sorted(maps.Keys(failures)) {
		failure = errors.Join(failure, failures[name])
	}
	if failure != nil && failure.Error() != h.complaint {
		h.complaint = failure.Error()
		h.Log.Error("the config can't be applied", zap.Error(failure))
	}
	return failure
}

// Worker prepares a team's worker for a cluster. It does not need Temporal to be up yet.
func (c *Client) Worker(cluster string) (*worker.Team, error) {
	if c.Embedded() {
		return nil, errors.New("the embedded server has its own workers; to serve a team's Temporal, set TEMPORAL_ADDRESS or TEMPORAL_PROFILE")
	}
	config, err := c.Config()
	if err != nil {
		return nil, err
	}
	known, err := config.Cluster(cluster)
	if err != nil {
		return nil, err
	}
	options := withOurSettings(*c.team, c.Log)
	connection, err := client.NewLazyClient(options)
	if err != nil {
		return nil, err
	}
	c.book = ledger.Book{Client: connection, Namespace: options.Namespace}
	return &worker.Team{
		Book: c.book, Log: c.Log, Link: c.Link,
		Cluster: known.Name, Version: c.program.Version,
		Load: func() (*spec.Config, error) { return spec.LoadConfig(spec.ConfigPath()) },
	}, nil
}
