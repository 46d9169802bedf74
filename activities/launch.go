package activities

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/trainyard/trainyard/internal/ledger"
	"github.com/trainyard/trainyard/internal/runfolder"
	"github.com/trainyard/trainyard/internal/sweep"
	"github.com/trainyard/trainyard/internal/verdict"
	"github.com/trainyard/trainyard/internal/watch"
	"github.com/trainyard/trainyard/run"
)

// inParallel is how many requests one step has open with Temporal.
const inParallel = 8

// Launching is a wave to launch.
type Launching struct {
	Sweep
	Trials   []sweep.Trial   `json:"trials,omitempty"`
	Redo     []Redo          `json:"redo,omitempty"`
	Excluded []run.Exclusion `json:"excluded,omitempty"`
	// Cancelled trials get a workflow like the rest, but never reach the scheduler.
	Cancelled ledger.Numbers `json:"cancelled,omitempty"`
}

// Launch submits the first attempts of a wave together, and then starts a Job workflow for each trial.
func (a *Activities) Launch(ctx context.Context, in Launching) error {
	ctx, stop := a.keepAlive(ctx, nil)
	defer stop()
	manifest, err := a.manifest(in.Folder)
	if err != nil {
		return err
	}
	jobs, orders := make([]ledger.Job, len(in.Trials)), make([]watch.Order, len(in.Trials))
	for i, trial := range in.Trials {
		jobs[i] = a.newTrial(in, manifest, trial)
		if orders[i] = jobs[i].Order(); in.Cancelled.Has(trial.Number) {
			a.Poller.Stop(verdict.StopCancel, orders[i])
		}
	}
	var group errgroup.Group
	group.SetLimit(inParallel)
	for i, progress := range a.Poller.Submit(ctx, orders) {
		jobs[i].Observe(progress)
		group.Go(func() error { return a.startTrial(ctx, jobs[i]) })
	}
	for _, redo := range in.Redo {
		group.Go(func() error { return a.redo(ctx, in, redo) })
	}
	return group.Wait()
}

// startTrial gives a trial that has already ended, as in a cancelled wave, its outcome. That halves the workflow's cost.
func (a *Activities) startTrial(ctx context.Context, job ledger.Job) (err error) {
	a.Poller.Take(job.Order(), func(outcome *watch.Outcome) bool {
		err = a.Book.StartJob(ctx, ledger.JobInput{Job: job, Outcome: outcome}, ledger.Start{})
		return err == nil
	})
	return unlessExists(err)
}

func (a *Activities) newTrial(in Launching, manifest *runfolder.Manifest, trial sweep.Trial) ledger.Job {
	template, folder := manifest.Template, in.Folder.Job(trial.Number)
	state := ledger.Job{Point: trial.Point, Nonce: in.Nonce, Folder: in.Folder, Status: run.Status{
		ID: in.ID.Trial(trial.Number), Kind: run.KindJob, Name: template.Name, Cluster: template.Cluster, User: template.User,
		State: run.Pending, Started: time.Now(), Params: template.Params(trial.Point), Excluded: in.Excluded,
		Folder: string(folder), Axes: template.AxisNames(),
		Attempts: []run.Attempt{{Number: 1, Cluster: template.Cluster, State: run.Pending}},
	}}
	// The poller refuses a trial that can't be resolved, with the reason.
	if job, err := template.Resolve(trial.Number, trial.Point); err == nil {
		state.Policy = verdict.PolicyOf(job)
		state.Status.Output, state.Status.Workdir = a.places(manifest, job, folder)
		if job.Sweep.Budget.GPUHours > 0 {
			state.Cost = job.Resources.GPUHours(job.Resources.Time)
			state.Reserved = state.Cost
		}
	}
	return state
}

// redo starts an ended trial again. Its workflow submits for itself, and the poller gathers those into batches.
func (a *Activities) redo(ctx context.Context, in Launching, redo Redo) error {
	record, err := a.Book.Get(ctx, in.ID.Trial(redo.Number))
	if errors.Is(err, ledger.ErrNotFound) || err == nil && record.RunID != redo.RunID {
		return nil
	} else if err != nil {
		return err
	}
	again := record.Job.Again()
	if again.Status.Excluded = in.Excluded; again.Cost > 0 {
		again.Reserved = redo.GPUHours + again.Cost
	}
	return unlessExists(a.Book.StartJob(ctx, again, ledger.Start{Again: true}))
}

func unlessExists(err error) error {
	if errors.Is(err, ledger.ErrExists) {
		return nil
	}
	return err
}

// Halting is a campaign's wish to stop the trials that it has in flight.
type Halting struct {
	Sweep
	InFlight     ledger.Numbers `json:"in_flight"`
	Stop         verdict.Stop   `json:"stop"`
	SpareRunning bool           `json:"spare_running,omitempty"`
}

// Halt stops the live attempts with one request to the scheduler, and cancels the trials that are between attempts.
func (a *Activities) Halt(ctx context.Context, in Halting) error {
	ctx, stop := a.keepAlive(ctx, nil)
	defer stop()
	handled := a.Poller.StopRun(in.Folder, in.Stop, in.SpareRunning)
	var group errgroup.Group
	group.SetLimit(inParallel)
	for number := range in.InFlight.All() {
		if !handled[number] {
			group.Go(func() error { return cancelWorkflow(ctx, a.Book, in.ID.Trial(number)) })
		}
	}
	return group.Wait()
}

func cancelWorkflow(ctx context.Context, book ledger.Book, id run.ID) error {
	if err := book.CancelWorkflow(ctx, string(id), ""); !ledger.Gone(err) {
		return err
	}
	return nil
}

// Pause holds back, or lets go, the campaign's trials that the scheduler does not have yet.
func (a *Activities) Pause(_ context.Context, campaign Sweep, paused bool) error {
	return a.Poller.Pause(campaign.Folder, paused)
}
