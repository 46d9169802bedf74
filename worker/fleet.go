package worker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"

	"go.uber.org/zap"

	"github.com/trainyard/trainyard/spec"
)

// Fleet keeps a worker running for each of some clusters, through changes of the config.
type Fleet struct {
	Options

	mu      sync.Mutex
	members map[string]member
}

type member struct {
	*Worker
	// settings stands for all that the worker was started with.
	settings string
}

// Apply starts a worker for each of the clusters, and restarts one whose settings have changed. A restart loses
// nothing, since a worker keeps its state in Temporal and under the root. Workers of other clusters go on,
// because they may still have jobs. revision restarts every worker when it changes.
func (f *Fleet) Apply(ctx context.Context, clusters map[string]*spec.Cluster, channels map[string]spec.Channel, revision string) (failures map[string]error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.members == nil {
		f.members = map[string]member{}
	}
	failures = map[string]error{}
	for name, cluster := range clusters {
		if err := f.apply(ctx, cluster, channels, revision); err != nil {
			failures[name] = fmt.Errorf("cluster %s: %w", name, err)
		}
	}
	return failures
}

func (f *Fleet) apply(ctx context.Context, cluster *spec.Cluster, channels map[string]spec.Channel, revision string) error {
	settings, err := json.Marshal([]any{cluster, channels, revision})
	old, running := f.members[cluster.Name]
	if err != nil || running && old.settings == string(settings) {
		return err
	}
	if running {
		f.Log.Info("the config has changed; restarting the worker", zap.String("cluster", cluster.Name))
		delete(f.members, cluster.Name)
		if err := old.Stop(); err != nil {
			f.Log.Warn("the worker did not stop cleanly", zap.Error(err))
		}
	}
	started, err := Start(ctx, f.Options, cluster, channels)
	if err == nil {
		f.members[cluster.Name] = member{started, string(settings)}
	}
	return err
}

// Stop stops every worker.
func (f *Fleet) Stop() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	stopped := make(chan error)
	for _, m := range f.members {
		go func() { stopped <- m.Stop() }()
	}
	var failures error
	for range f.members {
		failures = errors.Join(failures, <-stopped)
	}
	f.members = nil
	return failures
}
