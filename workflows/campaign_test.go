package workflows

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/mock"

	"github.com/trainyard/trainyard/activities"
	"github.com/trainyard/trainyard/internal/ledger"
	"github.com/trainyard/trainyard/internal/sweep"
	"github.com/trainyard/trainyard/run"
)

// cost is what each trial reserves from a budget.
const cost = 4

// campaignRig lets a test play the trials. Each time that the campaign waits, the next of its turns is taken.
type campaignRig struct {
	*rig
	turns []turn
	// duringLaunch, if set, is called once.
	duringLaunch func()
}

type turn func(*campaignRig) []activities.Ended

func end(number int, state run.State, used, reserved float64) turn {
	return func(r *campaignRig) []activities.Ended {
		r.note(fmt.Sprint("end ", number))
		return []activities.Ended{{Number: number, State: state, GPUHours: used, Reserved: reserved}}
	}
}

func ask(trial int, more float64) turn {
	return func(r *campaignRig) []activities.Ended {
		r.note(fmt.Sprint("ask ", trial))
		r.SignalWorkflow(ledger.RequestSignal, ledger.Request{Trial: trial, More: more})
		return nil
	}
}

func cancel(r *campaignRig) []activities.Ended {
	r.CancelWorkflow()
	return nil
}

func newCampaignRig(turns ...turn) *campaignRig {
	r := &campaignRig{rig: newRig(), turns: turns}
	r.step("Draw", func(_ context.Context, in activities.Wanted) (activities.Wave, error) {
		wave := activities.Wave{Cursor: in.Cursor}
		for range in.New {
			if in.Affordable != nil {
				if wave.Unaffordable = wave.Cost+cost > *in.Affordable; wave.Unaffordable {
					break
				}
				wave.Cost += cost
			}
			wave.Cursor.Drawn++
			wave.Trials = append(wave.Trials, sweep.Trial{Number: wave.Cursor.Drawn})
		}
		return wave, nil
	})
	r.step("Launch", func(_ context.Context, in activities.Launching) error {
		r.note(fmt.Sprint("launch ", in.Trials[0].Number, "-", in.Trials[len(in.Trials)-1].Number))
		if during := r.duringLaunch; during != nil {
			r.duringLaunch = nil
			during()
		}
		return nil
	})
	r.step("Collect", func(context.Context, activities.Collecting) (activities.Collected, error) {
		r.mu.Lock()
		next := r.turns[0]
		r.turns = r.turns[1:]
		r.mu.Unlock()
		return activities.Collected{Ended: next(r)}, nil
	})
	r.step("Halt", func(_ context.Context, in activities.Halting) error {
		r.note(fmt.Sprint("halt ", slices.Collect(in.InFlight.All())))
		return nil
	})
	r.step("Export", func(context.Context, ledger.Campaign) error { return nil })
	r.keepMemo()
	r.OnSignalExternalWorkflow(mock.Anything, mock.Anything, "", ledger.GrantSignal, mock.Anything).Return(
		func(_, trial, _, _ string, granted any) error {
			r.note(fmt.Sprint("grant ", trial, " ", granted))
			return nil
		})
	return r
}

func campaignInput(trials, parallel int, budget float64) ledger.CampaignInput {
	return ledger.CampaignInput{Staged: true, Status: run.Status{
		ID: "c", State: run.Pending, Counts: &run.Counts{Total: trials}, Parallel: parallel, Budget: budget,
	}}
}

func (r *campaignRig) run(t *testing.T, in ledger.CampaignInput, steps ...string) run.Status {
	t.Helper()
	r.ExecuteWorkflow(Campaign, in)
	equal(t, "the steps", r.events, steps)
	var campaign ledger.Campaign
	r.published(t, &campaign)
	return campaign.Report()
}

func TestTheBudgetAdmitsTrialsAsOthersGiveBackWhatTheyDidNotUse(t *testing.T) {
	r := newCampaignRig(end(1, run.Succeeded, 4, cost), end(2, run.Succeeded, 1, cost), end(3, run.Succeeded, 2, cost))
	status := r.run(t, campaignInput(5, 5, 10), "launch 1-2", "end 1", "end 2", "launch 3-3", "end 3")
	equal(t, "the end", []any{status.State, status.GPUHours, *status.Counts}, []any{run.Succeeded, 7.0, run.Counts{Total: 5, Succeeded: 3, Stopped: 2}})
}

func TestAnotherAttemptWaitsForRoomAndComesBeforeNewTrials(t *testing.T) {
	r := newCampaignRig(ask(1, 3), end(2, run.Succeeded, 0, cost), end(1, run.Succeeded, 4, cost+3), end(3, run.Succeeded, 1, cost))
	r.run(t, campaignInput(3, 2, 8), "launch 1-2", "ask 1", "end 2", "grant c/1 true", "end 1", "launch 3-3", "end 3")
}

func TestWhenEveryTrialWaitsForTheBudgetOneIsRefused(t *testing.T) {
	r := newCampaignRig(ask(1, 1), ask(2, 1), end(1, run.Stopped, 1, cost), end(2, run.Succeeded, 2, cost+1))
	r.run(t, campaignInput(2, 2, 8), "launch 1-2", "ask 1", "ask 2", "grant c/1 false", "end 1", "grant c/2 true", "end 2")
}

func TestARequestThatComesDuringALaunchIsAnsweredAtOnce(t *testing.T) {
	r := newCampaignRig(end(1, run.Succeeded, 2, cost+1))
	r.duringLaunch = func() { ask(1, 1)(r) }
	r.run(t, campaignInput(1, 1, 8), "launch 1-1", "ask 1", "grant c/1 true", "end 1")
}

func TestCancelHaltsAWaveWhileItIsBeingLaunched(t *testing.T) {
	r := newCampaignRig(end(2, run.Cancelled, 0, 0), end(1, run.Cancelled, 0, 0))
	r.OnActivity("Launch", mock.Anything, mock.Anything).After(12 * time.Second).Return(nil)
	r.RegisterDelayedCallback(r.CancelWorkflow, 10*time.Second)
	status := r.run(t, campaignInput(9, 2, 0), "halt []", "halt []", "halt [1 2]", "end 2", "halt [1]", "end 1")
	equal(t, "the end", []any{status.State, *status.Counts}, []any{run.Cancelled, run.Counts{Total: 9, Cancelled: 9}})
}

func TestACancelAndTheTrialsInFlightOutlastContinueAsNew(t *testing.T) {
	var next ledger.CampaignInput
	first := newCampaignRig(end(1, run.Succeeded, 1, 0), func(r *campaignRig) []activities.Ended {
		r.SetCurrentHistoryLength(longHistory + 1)
		return cancel(r)
	})
	first.run(t, campaignInput(9, 2, 0), "launch 1-2", "end 1", "launch 3-3", "halt [2 3]")
	if !first.continued(&next) {
		t.Fatalf("a long history ended with %v", first.GetWorkflowError())
	}
	second := newCampaignRig(end(2, run.Cancelled, 0, 0), end(3, run.Cancelled, 0, 0))
	status := second.run(t, next, "halt [2 3]", "end 2", "halt [3]", "end 3")
	equal(t, "the end", []any{status.State, *status.Counts}, []any{run.Cancelled, run.Counts{Total: 9, Succeeded: 1, Cancelled: 8}})
}
