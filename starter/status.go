package starter

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"

	"github.com/trainyard/trainyard/internal/ledger"
	"github.com/trainyard/trainyard/internal/pause"
	"github.com/trainyard/trainyard/run"
)

// A run is looked at often at first, and then twice a second. Its end is heard of at once.
const (
	firstPoll = 25 * time.Millisecond
	lastPoll  = 500 * time.Millisecond
)

func (c *Client) get(ctx context.Context, id run.ID) (ledger.Book, *ledger.Record, error) {
	book, err := c.Book(ctx)
	if err != nil {
		return book, nil, err
	}
	record, err := book.Get(ctx, id)
	if errors.Is(err, ErrNotFound) {
		err = fmt.Errorf("%w; `trainyard list` shows the runs", err)
	}
	return book, record, err
}

// Status tells how a run stands.
func (c *Client) Status(ctx context.Context, id run.ID) (run.Status, error) {
	status, _, err := c.status(ctx, id)
	return status, err
}

// status also says whether the run is over: its workflow closes a moment after it has its final state.
func (c *Client) status(ctx context.Context, id run.ID) (status run.Status, over bool, err error) {
	book, record, err := c.get(ctx, id)
	if campaign, trial := id.Split(); trial > 0 && errors.Is(err, ErrNotFound) {
		if record, campaignErr := book.Get(ctx, campaign); campaignErr == nil && record.Campaign != nil && trial <= record.Status.Counts.Trials() {
			status = record.Unlaunched(id)
			return status, status.State.Ended(), nil
		}
	}
	if err != nil {
		return status, false, err
	}
	status = record.Report()
	if reason := c.stalled(ctx, book, record); reason != "" {
		status.Reason = reason
	}
	return status, !record.Open, nil
}

// stalled says why nobody is working on an open run, or nothing.
func (c *Client) stalled(ctx context.Context, book ledger.Book, record *ledger.Record) string {
	cluster := record.Status.Cluster
	switch {
	case !record.Open:
	case !c.Embedded():
		if lease, err := book.Lease(ctx, cluster); errors.Is(err, ErrNotFound) || err == nil && !lease.Held {
			return noWorker(cluster, lease)
		}
	case !record.Stalled.IsZero() && time.Since(record.Stalled) > 20*time.Second && time.Since(c.server.Started) > 20*time.Second:
		return fmt.Sprintf("no worker is serving %s; `trainyard doctor` says why", cluster)
	}
	return ""
}

// Follow waits until a run has ended. It calls each, unless nil, with the status as often as it looks, and last
// with the final one. It outlasts an outage of Temporal, and restarts an embedded server that dies.
func (c *Client) Follow(ctx context.Context, id run.ID, each func(run.Status) error) (run.Status, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	closed := make(chan struct{}, 1)
	var last run.Status
	for wait := firstPoll; ; wait = min(wait+wait/4, lastPoll) {
		asking, cancel := context.WithTimeout(ctx, 4*time.Second)
		if last.ID == "" {
			asking = ctx // starting the server can take longer
		}
		status, over, err := c.status(asking, id)
		cancel()
		switch {
		case ctx.Err() != nil:
			return last, ctx.Err()
		case err != nil && last.ID != "" && !errors.Is(err, ErrNotFound):
			if err := c.reconnect(ctx); err != nil {
				return last, err
			}
			status = last
			status.Reason = "Temporal can't be reached just now; the jobs go on"
		case err != nil:
			return last, err
		case last.ID == "" && !over:
			go c.awaitClose(ctx, id, closed)
		}
		if last = status; each != nil {
			if err := each(status); err != nil {
				return status, err
			}
		}
		if over {
			return status, nil
		}
		select {
		case <-closed:
		case <-time.After(wait):
		case <-ctx.Done():
		}
	}
}

// awaitClose rings each time that a workflow run of this id closes.
func (c *Client) awaitClose(ctx context.Context, id run.ID, closed chan<- struct{}) {
	for {
		if book, err := c.Book(ctx); err == nil {
			_, _ = book.GetWorkflowHistory(ctx, string(id), "", true, enumspb.HISTORY_EVENT_FILTER_TYPE_CLOSE_EVENT).Next()
		}
		select {
		case closed <- struct{}{}:
		default:
		}
		if pause.For(ctx, lastPoll) != nil {
			return
		}
	}
}

// TopLevel is the visibility query that matches jobs and campaigns, but not trials.
var TopLevel = fmt.Sprintf("WorkflowType IN ('%s', '%s') AND %s IS NULL", ledger.JobWorkflow, ledger.CampaignWorkflow, ledger.CampaignKey.GetName())

// Filter chooses runs. Its zero value chooses all.
type Filter struct {
	Cluster string
	State   run.State
	Limit   int
}

// List gives the runs that are going, and then the rest, latest first. It leaves out trials.
func (c *Client) List(ctx context.Context, filter Filter) ([]run.Status, error) {
	book, err := c.Book(ctx)
	if err != nil {
		return nil, err
	}
	query, page := TopLevel, ledger.Page
	if filter.Cluster != "" {
		query += " AND " + ledger.Is(ledger.ClusterKey, filter.Cluster)
	}
	if filter.Limit > 0 && filter.State == "" {
		page = min(page, filter.Limit+1)
	}
	runs := []run.Status{}
	for record, err := range book.List(ctx, query, page) {
		if _, noWorkerYet := errors.AsType[*serviceerror.InvalidArgument](err); noWorkerYet {
			break // the first worker adds the search attributes
		}
		if err == nil && record.Open {
			record, err = book.Get(ctx, record.Status.ID)
		}
		if err != nil {
			return nil, err
		}
		if status := record.Report(); filter.State == "" || status.State == filter.State {
			runs = append(runs, status)
		}
		if filter.Limit > 0 && len(runs) == filter.Limit {
			break
		}
	}
	return runs, nil
}

// Results gives a run's status, and its trials so far from best to worst. A lone job is its own only trial.
func (c *Client) Results(ctx context.Context, id run.ID) (status run.Status, trials []run.Status, err error) {
	book, record, err := c.get(ctx, id)
	if err != nil {
		return status, nil, err
	}
	if status = record.Report(); record.Campaign == nil {
		return status, []run.Status{status}, nil
	}
	trials = slices.Grow(trials, record.Campaign.Cursor.Drawn)
	for trial, err := range book.Trials(ctx, record.Campaign) {
		if err != nil {
			return status, nil, err
		}
		trials = append(trials, trial.Report())
	}
	run.Rank(trials, status.Goal)
	return status, trials, nil
}
