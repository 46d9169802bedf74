package workflows

import (
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"
	"go.temporal.io/sdk/workflow"

	"github.com/trainyard/trainyard/activities"
	"github.com/trainyard/trainyard/internal/ledger"
	"github.com/trainyard/trainyard/internal/notify"
	"github.com/trainyard/trainyard/internal/verdict"
	"github.com/trainyard/trainyard/run"
	"github.com/trainyard/trainyard/spec"
)

// largestWave keeps a wave's points well under Temporal's limit on a payload.
const largestWave = 1000

// Campaign validates and stages once, and then keeps a window of trials in flight: it launches a wave,
// collects those that have ended, and launches again. Each trial is a Job workflow.
func Campaign(ctx workflow.Context, in ledger.CampaignInput) (run.Status, error) {
	c := &campaign{CampaignInput: in, cancellable: ctx, publisher: publisher{state: in.Status.State}}
	c.ctx, _ = workflow.NewDisconnectedContext(ctx)
	if !c.Staged {
		if err := prepare(ctx, &c.Run, c.Source); err != nil {
			c.haltFor(err)
		}
		c.Staged = true
	}
	if err := c.run(); err != nil {
		return run.Status{}, err
	}
	c.finish()
	return conclude(c.Report())
}

type campaign struct {
	ledger.CampaignInput
	publisher
	ctx, cancellable workflow.Context
	// unaffordable means that the last draw was cut short by the budget.
	unaffordable bool
	// launching means that a wave has jobs which InFlight does not hold yet.
	launching bool
}

// run returns an error only to continue as new.
func (c *campaign) run() error {
	for {
		c.listen()
		c.grant()
		c.launch()
		if c.Halt != nil && len(c.InFlight) > 0 {
			c.stopTrials()
		}
		if inbox := c.inbox(); inbox.HasPending() {
			continue
		}
		if len(c.InFlight) == 0 && (c.Halt != nil || !c.hasWork()) {
			return nil
		}
		c.show()
		if timeToContinue(c.ctx) {
			return workflow.NewContinueAsNewError(c.ctx, Campaign, c.CampaignInput)
		}
		c.collect()
	}
}

func (c *campaign) sweep() activities.Sweep {
	return activities.Sweep{ID: c.Status.ID, Nonce: c.Nonce, Folder: c.Folder}
}

func (c *campaign) hasWork() bool { return len(c.Redo) > 0 || !c.Exhausted && !c.Only }

// inbox selects on everything that the campaign can be told.
func (c *campaign) inbox() workflow.Selector {
	inbox := workflow.NewSelector(c.ctx)
	on(c.ctx, inbox, ledger.CommandSignal, c.obey)
	on(c.ctx, inbox, ledger.RequestSignal, func(request ledger.Request) { c.Requests = append(c.Requests, request) })
	on(c.ctx, inbox, ledger.SuspectSignal, func(suspect run.Exclusion) {
		c.Status.Excluded = verdict.Exclude(c.Status.Excluded, suspect.Node, suspect.Class, workflow.Now(c.ctx))
	})
	if c.Halt == nil || c.Halt.State != run.Cancelled {
		inbox.AddReceive(c.cancellable.Done(), func(workflow.ReceiveChannel, bool) { c.haltFor(c.cancellable.Err()) })
	}
	return inbox
}

func on[T any](ctx workflow.Context, inbox workflow.Selector, signal string, handle func(T)) {
	inbox.AddReceive(workflow.GetSignalChannel(ctx, signal), func(channel workflow.ReceiveChannel, _ bool) {
		var value T
		channel.Receive(ctx, &value)
		handle(value)
	})
}

func (c *campaign) listen() {
	for inbox := c.inbox(); inbox.HasPending(); inbox = c.inbox() {
		inbox.Select(c.ctx)
	}
}

func (c *campaign) obey(command ledger.Command) {
	if command.Parallel > 0 {
		c.Status.Parallel = command.Parallel
	}
	for number := range command.Redo.All() {
		c.Redo.Add(number)
	}
	if command.Cancel > c.Cursor.Drawn {
		c.Cancelled.Add(command.Cancel)
	} else if command.Cancel > 0 {
		// It was launched while the command was on its way. If it has ended too, there is nothing to do.
		_ = workflow.RequestCancelExternalWorkflow(c.ctx, string(c.Status.ID.Trial(command.Cancel)), "").Get(c.ctx, nil)
	}
	if command.Paused != nil && c.Folder != "" {
		c.Paused = *command.Paused
		if err := workflow.ExecuteActivity(optional(c.ctx, ""), steps.Pause, c.sweep(), c.Paused).Get(c.ctx, nil); err != nil {
			workflow.GetLogger(c.ctx).Warn("could not record a pause in the run's folder", "error", err)
		}
	}
}

// launch fills the window, as far as there are trials to run and budget for them.
func (c *campaign) launch() {
	c.unaffordable = false
	for c.Halt == nil && !c.Paused && c.hasWork() && len(c.Requests) == 0 && !c.unaffordable {
		wanted := c.wanted()
		if wanted.New == 0 && len(wanted.Redo) == 0 {
			return
		}
		if err := c.launchWave(wanted); err != nil {
			c.haltFor(err)
		}
		c.listen()
		c.grant()
	}
	if c.unaffordable && len(c.InFlight) == 0 && c.Halt == nil {
		c.Halt = &ledger.Halt{State: run.Succeeded, Rest: run.Stopped, Reason: fmt.Sprintf(
			"the budget of %s GPU-hours can't cover another trial", run.Number(c.Status.Budget))}
	}
}

func (c *campaign) wanted() activities.Wanted {
	wanted := activities.Wanted{Sweep: c.sweep(), Cursor: c.Cursor}
	room := min(max(c.Status.Parallel-c.InFlight.Len(), 0), largestWave)
	for number := range c.Redo.All() {
		if len(wanted.Redo) == room {
			break
		} else if !c.InFlight.Has(number) {
			wanted.Redo = append(wanted.Redo, number)
		}
	}
	if !c.Exhausted && !c.Only {
		wanted.New = min(room-len(wanted.Redo), c.Status.Counts.Trials()-c.Cursor.Drawn)
	}
	if c.Status.Budget > 0 {
		wanted.Affordable = new(c.budgetLeft())
	}
	return wanted
}

// launchWave owns a wave until each of its trials has a workflow. The state moves on only then.
func (c *campaign) launchWave(wanted activities.Wanted) error {
	var wave activities.Wave
	if err := workflow.ExecuteLocalActivity(local(c.ctx, ""), steps.Draw, wanted).Get(c.ctx, &wave); err != nil {
		return err
	}
	if size := len(wave.Trials) + len(wave.Redo); size > 0 {
		c.Status.Excluded = verdict.Excluded(c.Status.Excluded, workflow.Now(c.ctx))
		if c.Status.State != run.Running || size == largestWave {
			c.show()
		}
		launching := activities.Launching{Sweep: c.sweep(), Trials: wave.Trials, Redo: wave.Redo, Cancelled: c.Cancelled, Excluded: c.Status.Excluded}
		if err := c.await(workflow.ExecuteActivity(step(c.ctx, english.Plural(size, "trial", "")), steps.Launch, launching)); err != nil {
			return err
		}
	}
	counts := c.Status.Counts
	for i, trial := range wave.Trials {
		if c.InFlight.Add(trial.Number); i < wave.Relaunched {
			c.Redo.Add(trial.Number)
		}
	}
	for _, redo := range wave.Redo {
		c.Redo.Remove(redo.Number)
		c.InFlight.Add(redo.Number)
		counts.Add(redo.Was, -1)
		c.Status.Failures = slices.DeleteFunc(c.Status.Failures, func(f run.Failure) bool { return f.ID == c.Status.ID.Trial(redo.Number) })
		// Its hours so far come back with its end. Until then they count as reserved.
		if c.Status.GPUHours -= redo.GPUHours; c.Status.Budget > 0 {
			c.Reserved += redo.GPUHours
		}
	}
	for _, number := range wave.Dropped {
		c.Redo.Remove(number)
	}
	c.Cursor, c.unaffordable = wave.Cursor, wave.Unaffordable
	c.Reserved += wave.Cost
	if wave.Exhausted || c.Cursor.Drawn >= counts.Trials() {
		c.Exhausted, counts.Total = true, counts.Rejected+c.Cursor.Drawn
	}
	return nil
}

// await waits for a launch. The wave's jobs are submitted long before its last workflow starts, so a cancel does not wait.
func (c *campaign) await(launch workflow.Future) error {
	c.launching = true
	defer func() { c.launching = false }()
	_ = workflow.Await(c.cancellable, launch.IsReady) // a cancel leaves it unready
	// The halt is repeated, since it can come before the submission.
	for wait := time.Second; !launch.IsReady(); wait *= 2 {
		c.haltFor(c.cancellable.Err())
		c.stopTrials()
		c.show()
		_, _ = workflow.AwaitWithTimeout(c.ctx, wait, launch.IsReady) // c.ctx is never cancelled
	}
	return launch.Get(c.ctx, nil)
}

// collect waits for trials to end, or for something in the inbox.
func (c *campaign) collect() {
	inbox := c.inbox()
	if len(c.InFlight) == 0 {
		inbox.Select(c.ctx)
		return
	}
	collecting := activities.Collecting{Sweep: c.sweep(), InFlight: c.InFlight, Goal: c.Status.Goal, Outage: c.Census.Outage, Within: time.Hour}
	if c.Halt != nil {
		collecting.Within = 10 * time.Second // a trial can slip into another attempt, so the halt is repeated
	}
	// Collect changes nothing, so its result can be dropped.
	ctx, abandon := workflow.WithCancel(c.ctx)
	defer abandon()
	inbox.AddFuture(workflow.ExecuteActivity(step(ctx, english.Plural(c.InFlight.Len(), "trial", "")+" in flight"), steps.Collect, collecting), func(f workflow.Future) {
		var collected activities.Collected
		if err := f.Get(c.ctx, &collected); err != nil {
			c.haltFor(err)
			return
		}
		newOutage := collected.Census.Outage && !c.Census.Outage
		c.count(collected)
		if newOutage {
			announce(c.ctx, &c.Run, notify.Notice{Event: spec.EventOutage, Status: c.Report(), Detail: c.Census.Reason})
		}
	}).Select(c.ctx)
}

func (c *campaign) finish() {
	if c.Halt == nil {
		c.Halt = &ledger.Halt{State: run.Succeeded, Rest: run.Cancelled}
		if !c.Exhausted {
			c.Halt.State, c.Halt.Reason = run.Stopped, "some trials have never started; retry the campaign to run them"
		}
	}
	if c.Cursor.Drawn > 0 {
		c.show() // so that a retry waits for the end, and is not sent to a campaign that no longer listens
		if err := workflow.ExecuteActivity(optional(c.ctx, "results.csv and results.json"), steps.Export, c.Campaign).Get(c.ctx, nil); err != nil {
			workflow.GetLogger(c.ctx).Warn("could not write the results to the run's folder", "error", err)
		}
	}
	c.settle()
	c.show()
	announce(c.ctx, &c.Run, notify.Notice{Event: spec.EventEnd, Status: c.Report()})
}

// show publishes the campaign's state, and words it for the UI.
func (c *campaign) show() {
	if status := &c.Status; !status.State.Ended() {
		status.State, status.Reason = run.Running, ""
		if c.Halt != nil && len(c.InFlight) == 0 && !c.launching {
			status.Reason = "writing the results"
		} else if c.Halt != nil {
			status.Reason = "stopping: " + c.Halt.Reason
		} else if c.Paused {
			status.State = run.Paused
		}
	}
	c.publish(c.ctx, &c.Status, c.Campaign)
	report := c.Report()
	n := report.Counts
	details := headline(report) + fmt.Sprintf("\n- %d of %d ended: %d succeeded, %d failed, %d stopped, %d cancelled",
		n.Ended(), n.Trials(), n.Succeeded, n.Failed, n.Stopped, n.Cancelled)
	if best := report.Best; best != nil {
		details += "\n- " + ledger.Markdown(fmt.Sprintf("Best: %s, with %s %s", best.ID, report.Goal.Metric, best.Metrics[report.Goal.Metric]), 500)
	}
	workflow.SetCurrentDetails(c.ctx, details)
}
