package starter

import (
	"context"
	"errors"
	"fmt"

	"github.com/trainyard/trainyard/internal/ledger"
	"github.com/trainyard/trainyard/internal/pause"
	"github.com/trainyard/trainyard/run"
)

// Cancel asks a run to end its jobs. Follow tells when they are gone. A run that has ended is left as it is.
func (c *Client) Cancel(ctx context.Context, id run.ID) error {
	book, record, err := c.get(ctx, id)
	if errors.Is(err, ErrNotFound) {
		status, err := c.Status(ctx, id)
		if err != nil || status.State.Ended() {
			return err
		}
		campaign, trial := id.Split()
		return c.command(ctx, campaign, ledger.Command{Cancel: trial}, func(now *ledger.Record) bool {
			return now.Campaign.Cancelled.Has(trial) || trial <= now.Campaign.Cursor.Drawn
		})
	}
	if err != nil || !record.Open {
		return err
	}
	if err := book.CancelWorkflow(ctx, string(id), ""); !ledger.Gone(err) {
		return err
	}
	return nil
}

// Pause stops a campaign from submitting trials, or lets it go on. Those that the scheduler has are left alone.
func (c *Client) Pause(ctx context.Context, id run.ID, paused bool) error {
	return c.command(ctx, id, ledger.Command{Paused: &paused}, func(now *ledger.Record) bool { return now.Campaign.Paused == paused })
}

// SetParallel changes how many trials a campaign keeps in flight.
func (c *Client) SetParallel(ctx context.Context, id run.ID, parallel int) error {
	return c.command(ctx, id, ledger.Command{Parallel: parallel}, func(now *ledger.Record) bool { return now.Status.Parallel == parallel })
}

// command signals a running campaign, and waits until it has obeyed or ended.
func (c *Client) command(ctx context.Context, id run.ID, command ledger.Command, obeyed func(*ledger.Record) bool) error {
	book, record, err := c.get(ctx, id)
	switch {
	case err != nil:
		return err
	case record.Campaign == nil:
		return fmt.Errorf("%s is a job, and this is for campaigns", id)
	case !record.Open:
		return fmt.Errorf("%s has ended (%s)", id, record.Report().State)
	}
	if err := book.SignalWorkflow(ctx, string(id), "", ledger.CommandSignal, command); err != nil {
		return err
	}
	for ; err == nil && record.Open && !obeyed(record); record, err = book.Get(ctx, id) {
		if reason := c.stalled(ctx, book, record); reason != "" {
			return fmt.Errorf("the cluster %w: %s; the change takes effect then", ErrUnreachable, reason)
		}
		if err := pause.For(ctx, firstPoll); err != nil {
			return err
		}
	}
	return err
}
