package workflows

import (
	"fmt"
	"slices"

	"github.com/dustin/go-humanize/english"
	"go.temporal.io/sdk/workflow"

	"github.com/trainyard/trainyard/activities"
	"github.com/trainyard/trainyard/internal/ledger"
	"github.com/trainyard/trainyard/internal/verdict"
	"github.com/trainyard/trainyard/run"
)

const (
	// openingFailures is how many first trials must fail alike for the campaign to be taken as broken.
	openingFailures = 10
	keptFailures    = 5
)

// count takes in the trials that have ended, and halts the campaign if they call for it.
func (c *campaign) count(collected activities.Collected) {
	status := &c.Status
	c.Census = collected.Census
	for _, ended := range collected.Ended {
		c.InFlight.Remove(ended.Number)
		c.Requests = slices.DeleteFunc(c.Requests, func(r ledger.Request) bool { return r.Trial == ended.Number })
		status.Counts.Add(ended.State, 1)
		status.GPUHours += ended.GPUHours
		c.Reserved -= ended.Reserved
		if ended.State == run.Failed {
			c.Failed++
			failure := run.Failure{ID: status.ID.Trial(ended.Number), Class: ended.Class, Reason: ended.Reason}
			status.Failures = append(status.Failures[max(0, len(status.Failures)+1-keptFailures):], failure)
		}
		c.checkFailures(ended)
	}
	if len(c.InFlight) == 0 {
		c.Reserved = 0
	}
	if best := collected.Best; best != nil && status.Goal.Beats(best, status.Best) {
		status.Best = best
	}
	if best := status.Best; best != nil && len(collected.Ended) > 0 {
		value := best.Metrics[status.Goal.Metric]
		if c.Halt == nil && c.Target != nil && status.Goal.Loss(value) <= status.Goal.Loss(run.Number(*c.Target)) {
			c.Halt = &ledger.Halt{State: run.Succeeded, Rest: run.Stopped, Stop: verdict.StopTarget,
				Reason: fmt.Sprintf("%s reached the target with %s %s", best.ID, status.Goal.Metric, value)}
		}
	}
}

// checkFailures halts a campaign that fails too often, or that is broken from the start.
// Trials that are running may yet be of use, so they go on.
func (c *campaign) checkFailures(ended activities.Ended) {
	opening := &c.Opening
	switch {
	case ended.State == run.Cancelled:
	case ended.Cause != "" && (opening.Count == 0 || ended.Cause == opening.Cause):
		opening.Cause, opening.Count = ended.Cause, opening.Count+1
	default:
		opening.Over = true
	}
	halt := ledger.Halt{State: run.Failed, Rest: run.Cancelled, Class: ended.Class, Stop: verdict.StopCancel, SpareRunning: true}
	switch {
	case c.Halt != nil || ended.State != run.Failed:
		return
	case c.MaxFailures != nil && c.Failed >= *c.MaxFailures:
		halt.Reason = fmt.Sprintf("%s failed, and max_failures is %d; the last: %s", english.Plural(c.Failed, "trial", ""), *c.MaxFailures, ended.Reason)
	case c.MaxFailures == nil && !opening.Over && opening.Count >= openingFailures:
		halt.Reason = fmt.Sprintf("the first %d trials all failed for one cause: %s", opening.Count, ended.Reason)
	default:
		return
	}
	c.Halt = &halt
}

// haltFor halts the campaign because it was cancelled, or because a step failed for good.
func (c *campaign) haltFor(err error) {
	var end run.Status
	breakOff(&end, err)
	if c.Halt == nil || end.State == run.Cancelled {
		c.Halt = &ledger.Halt{State: end.State, Rest: run.Cancelled, Class: end.Class, Reason: end.Reason, Stop: verdict.StopCancel}
	}
}

func (c *campaign) stopTrials() {
	halting := activities.Halting{Sweep: c.sweep(), InFlight: c.InFlight, Stop: c.Halt.Stop, SpareRunning: c.Halt.SpareRunning}
	if err := workflow.ExecuteActivity(step(c.ctx, ""), steps.Halt, halting).Get(c.ctx, nil); err != nil {
		workflow.GetLogger(c.ctx).Warn("could not stop the trials; will try again", "error", err)
	}
}

func (c *campaign) budgetLeft() float64 { return c.Status.Budget - c.Status.GPUHours - c.Reserved }

// grant answers the trials that want another attempt. They come before new trials. One that does not fit waits
// while any other trial could still end under its reservation.
func (c *campaign) grant() {
	for len(c.Requests) > 0 {
		request := c.Requests[0]
		granted := request.More <= c.budgetLeft()+activities.Rounding
		if !granted && len(c.Requests) < c.InFlight.Len() {
			return
		}
		c.Requests = c.Requests[1:]
		err := workflow.SignalExternalWorkflow(c.ctx, string(c.Status.ID.Trial(request.Trial)), "", ledger.GrantSignal, granted).Get(c.ctx, nil)
		if granted && err == nil {
			c.Reserved += request.More
		}
	}
}

// settle gives the campaign its final state. It succeeds when no trial failed.
func (c *campaign) settle() {
	status, counts := &c.Status, c.Status.Counts
	status.State, status.Class, status.Reason, status.Ended = c.Halt.State, c.Halt.Class, c.Halt.Reason, workflow.Now(c.ctx)
	if status.State != run.Succeeded || counts.Failed == 0 {
		return
	}
	status.State, status.Class, status.Reason = run.Failed, run.Unknown, fmt.Sprintf("%d of %s failed", counts.Failed, english.Plural(counts.Trials(), "trial", ""))
	if len(status.Failures) > 0 {
		status.Class = status.Failures[len(status.Failures)-1].Class
	}
	if c.Halt.Reason != "" {
		status.Reason += "; " + c.Halt.Reason
	}
}
