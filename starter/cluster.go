package starter

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/trainyard/trainyard/internal/ledger"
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
	if ownErr == nil {
		name = own.Name
	}
	book, err := c.Book(ctx)
	if err != nil {
		return nil, err
	}
	lease, err := book.Lease(ctx, name)
	switch {
	case errors.Is(err, ErrNotFound) && ownErr != nil:
		return nil, fmt.Errorf("%w; no worker has served it either, and `trainyard clusters` lists those that have one", ownErr)
	case errors.Is(err, ErrNotFound):
		return own, nil
	case err != nil:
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

// storeOf opens a cluster's store. It is nil if there is none.
func (c *Client) storeOf(ctx context.Context, name string) (store.Store, error) {
	cluster, err := c.Cluster(ctx, name)
	if err != nil || cluster.Store.URL == "" {
		return nil, err
	}
	return store.OpenS3(cluster.Store)
}

func noWorker(cluster string) string {
	return fmt.Sprintf("no worker is serving %s; start one beside it with `trainyard worker --cluster %s`", cluster, cluster)
}

// awaitWorker gives a team's worker that is just starting, or taking over, a moment to appear.
func (c *Client) awaitWorker(ctx context.Context, book ledger.Book, cluster string) error {
	for deadline := time.Now().Add(4 * time.Second); ; {
		lease, err := book.Lease(ctx, cluster)
		switch {
		case err == nil && lease.Held:
			return nil
		case err != nil && !errors.Is(err, ErrNotFound):
			return err
		case time.Now().After(deadline):
			return fmt.Errorf("the cluster %w: %s", ErrUnreachable, noWorker(cluster))
		}
		if err := pause(ctx, 100*time.Millisecond); err != nil {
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

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}
