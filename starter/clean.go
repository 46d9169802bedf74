package starter

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"go.temporal.io/api/workflowservice/v1"

	"github.com/trainyard/trainyard/internal/clean"
	"github.com/trainyard/trainyard/internal/ledger"
	"github.com/trainyard/trainyard/internal/runfolder"
)

// PlanClean finds what has been unused for some time on this machine's disks: in the roots of the config's clusters,
// or only of the one named, and in the home's cache. With written, working copies go whole.
func (c *Client) PlanClean(ctx context.Context, only string, unused time.Duration, written bool) (*clean.Plan, error) {
	options := clean.Options{Before: time.Now().Add(-unused), Written: written, Needed: map[string]bool{}}
	config, err := c.Config()
	if err != nil {
		return nil, err
	}
	if only != "" {
		cluster, err := config.Cluster(only)
		if err != nil {
			return nil, err
		}
		options.Roots = []string{cluster.Root}
	} else {
		options.Cache = c.file("cache")
		for _, cluster := range config.Clusters {
			options.Roots = append(options.Roots, cluster.Root)
		}
		slices.Sort(options.Roots)
		options.Roots = slices.Compact(options.Roots)
	}
	book, err := c.Book(ctx)
	if err != nil {
		return nil, err
	}
	namespace, err := book.WorkflowService().DescribeNamespace(ctx, &workflowservice.DescribeNamespaceRequest{Namespace: book.Namespace})
	if err != nil {
		return nil, err
	}
	options.Namespace = namespace.GetNamespaceInfo().GetId()
	for record, err := range openRuns(ctx, book) {
		if err == nil {
			err = noteCode(ctx, book, record, options.Needed)
		}
		if err != nil {
			return nil, err
		}
	}
	options.Ask = func(ctx context.Context, manifest *runfolder.Manifest) (clean.Standing, error) {
		record, err := book.Get(ctx, manifest.Template.ID)
		switch {
		case errors.Is(err, ErrNotFound), err == nil && record.Nonce != manifest.Nonce:
			return clean.Standing{}, nil
		case err != nil:
			return clean.Standing{}, err
		}
		return clean.Standing{Known: true, Open: record.Open, Ended: record.Report().Ended}, nil
	}
	return clean.Survey(ctx, options)
}

// noteCode adds the digest of a run's code. One that has not been staged yet has no folder to tell it.
func noteCode(ctx context.Context, book ledger.Book, record *ledger.Record, digests map[string]bool) error {
	var input struct{ Source ledger.Source }
	if err := book.Input(ctx, record, &input); err != nil {
		return err
	}
	var manifest struct{ Code runfolder.Code }
	err := json.Unmarshal(input.Source.Manifest, &manifest)
	digests[manifest.Code.Digest] = true
	return err
}
