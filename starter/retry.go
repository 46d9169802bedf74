package starter

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/trainyard/trainyard/internal/ledger"
	"github.com/trainyard/trainyard/internal/pause"
	"github.com/trainyard/trainyard/internal/runfolder"
	"github.com/trainyard/trainyard/internal/verdict"
	"github.com/trainyard/trainyard/run"
)

// ErrNothingToRetry means that everything in a run has succeeded.
var ErrNothingToRetry = errors.New("nothing to retry")

// Retry runs again what did not succeed, on the code that was frozen: a job, one trial, or a campaign's trials.
// Attempts go on in the same folder, so they find the job's output and working copy as they were left.
func (c *Client) Retry(ctx context.Context, id run.ID) error {
	book, record, err := c.get(ctx, id)
	if err == nil && record.Open && record.Status.State.Ended() {
		if _, err = c.Follow(ctx, id, nil); err == nil {
			record, err = book.Get(ctx, id)
		}
	}
	if err != nil {
		return err
	}
	status := record.Report()
	campaignID, trial := id.Split()
	switch {
	case record.Campaign != nil:
		return c.retryTrials(ctx, book, record, 0)
	case record.Open:
		return fmt.Errorf("%s is still %s: cancel it first", id, status.State)
	case !ledger.Redoable(status):
		return fmt.Errorf("%w: %s %s", ErrNothingToRetry, id, status.State)
	case trial > 0:
		campaign, err := book.Get(ctx, campaignID)
		if err == nil {
			err = c.retryTrials(ctx, book, campaign, trial)
		}
		if err != nil {
			return err
		}
		return c.awaitRedo(ctx, book, record)
	}
	var first ledger.JobInput
	if err := book.Input(ctx, record, &first); err != nil {
		return err
	}
	again := record.Job.Again()
	return c.restage(ctx, &again.Run, *first.Source, func(source ledger.Source, how ledger.Start) error {
		again.Source = &source
		return book.StartJob(ctx, again, how)
	})
}

// retryTrials redoes one trial, or with 0 all that need it.
func (c *Client) retryTrials(ctx context.Context, book ledger.Book, record *ledger.Record, only int) error {
	campaign, id := record.Campaign, record.Status.ID
	if record.Open && campaign.Halt != nil && len(campaign.InFlight) == 0 {
		_, err := c.Follow(ctx, id, nil)
		if err == nil {
			record, err = book.Get(ctx, id)
		}
		if err != nil {
			return err
		}
		campaign = record.Campaign
	}
	var redo ledger.Numbers
	if only > 0 {
		redo.Add(only)
	} else {
		for trial, err := range book.Trials(ctx, campaign) {
			if err != nil {
				return err
			}
			// The trials of a campaign that was terminated are on their way to being cancelled.
			_, n := trial.Status.ID.Split()
			if n <= campaign.Cursor.Drawn && (ledger.Redoable(trial.Report()) || trial.Open && !record.Open) {
				redo.Add(n)
			}
		}
	}
	switch {
	case record.Open && campaign.Halt != nil:
		return fmt.Errorf("%s is stopping: retry it once it has ended", id)
	case !record.Open && only > campaign.Cursor.Drawn:
		return fmt.Errorf("%s ended while it was launching this trial: retry the whole campaign", id)
	case only == 0 && campaign.Halt != nil && campaign.Halt.Stop == verdict.StopTarget:
		return fmt.Errorf("%w: %s", ErrNothingToRetry, campaign.Halt.Reason)
	case len(redo) == 0 && (record.Open || campaign.Exhausted && len(campaign.InFlight) == 0):
		return fmt.Errorf("%w: no trial of %s has failed or been cancelled", ErrNothingToRetry, id)
	case record.Open:
		if err := book.SignalWorkflow(ctx, string(id), "", ledger.CommandSignal, ledger.Command{Redo: redo}); !ledger.Gone(err) {
			return err
		}
		return fmt.Errorf("%s has just ended: retry it again", id)
	}
	var first ledger.CampaignInput
	if err := book.Input(ctx, record, &first); err != nil {
		return err
	}
	again := ledger.CampaignInput{Campaign: campaign.Again(redo), Only: only > 0}
	return c.restage(ctx, &again.Run, first.Source, func(source ledger.Source, how ledger.Start) error {
		again.Source = source
		return book.StartCampaign(ctx, again, how)
	})
}

// restage starts an ended run again, with this shell's secrets.
func (c *Client) restage(ctx context.Context, state *ledger.Run, source ledger.Source, start func(ledger.Source, ledger.Start) error) error {
	manifest := new(runfolder.Manifest)
	if err := json.Unmarshal(source.Manifest, manifest); err != nil {
		return err
	}
	secrets, err := c.secretsToHand(manifest.Template)
	if err != nil {
		return err
	}
	book, err := c.ready(ctx, manifest.Template.Cluster)
	if err != nil {
		return err
	}
	return c.withSecrets(manifest, secrets, state, source.Archive, func(source ledger.Source) error {
		return start(source, ledger.Start{Again: true, Details: details(book, manifest)})
	})
}

// awaitRedo waits until a campaign has started a trial again, so that following it shows the new run.
func (c *Client) awaitRedo(ctx context.Context, book ledger.Book, old *ledger.Record) error {
	campaignID, _ := old.Status.ID.Split()
	for wait := firstPoll; ; wait = min(2*wait, lastPoll) {
		campaign, err := book.Get(ctx, campaignID)
		if err != nil {
			return err
		}
		if trial, err := book.Get(ctx, old.Status.ID); err != nil || trial.RunID != old.RunID {
			return err
		}
		if !campaign.Open {
			return fmt.Errorf("%s ended without running %s again: %s", campaignID, old.Status.ID, campaign.Report().Reason)
		}
		if err := pause.For(ctx, wait); err != nil {
			return err
		}
	}
}
