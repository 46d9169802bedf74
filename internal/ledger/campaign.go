package ledger

import (
	"time"

	"github.com/trainyard/trainyard/internal/sweep"
	"github.com/trainyard/trainyard/internal/verdict"
	"github.com/trainyard/trainyard/internal/watch"
	"github.com/trainyard/trainyard/run"
)

// Campaign is the state of a campaign. Its size does not grow with the number of trials.
// Status.Counts holds only the rejected and the ended: Record.Status adds the rest.
type Campaign struct {
	Run
	Target      *float64 `json:"target,omitempty"`
	MaxFailures *int     `json:"max_failures,omitempty"`

	Cursor    sweep.Cursor `json:"cursor,omitzero"`
	Exhausted bool         `json:"exhausted,omitempty"`
	// InFlight holds the trials that have been launched and not collected, and Redo those to run again.
	InFlight Numbers `json:"in_flight,omitempty"`
	Redo     Numbers `json:"redo,omitempty"`
	// Cancelled holds the trials that were cancelled before their turn.
	Cancelled Numbers `json:"cancelled,omitempty"`
	// Reserved is what the budget has set aside for the trials in flight, and Requests their pleas for more.
	Reserved float64   `json:"reserved,omitempty"`
	Requests []Request `json:"requests,omitempty"`

	// Failed counts the failures since the campaign was started or retried.
	Failed int `json:"failed,omitempty"`
	// Opening tracks whether the first trials to end all failed for one cause.
	Opening Opening      `json:"opening,omitzero"`
	Paused  bool         `json:"paused,omitempty"`
	Halt    *Halt        `json:"halt,omitempty"`
	Census  watch.Census `json:"census,omitzero"`
}

// CampaignInput starts a Campaign workflow.
type CampaignInput struct {
	Campaign
	Source Source `json:"source"`
	Staged bool   `json:"staged,omitempty"`
	// Only limits the campaign to the trials in Redo.
	Only bool `json:"only,omitempty"`
}

// Opening is the run of equal failures that a campaign began with.
type Opening struct {
	Cause string `json:"cause,omitempty"`
	Count int    `json:"count,omitempty"`
	// Over means that some trial ended otherwise.
	Over bool `json:"over,omitempty"`
}

// Halt is a campaign's reason to start no more trials, and to stop those that it has.
type Halt struct {
	// State is the campaign's own in the end, unless a trial failed. Rest is that of the trials that never started.
	State  run.State    `json:"state"`
	Rest   run.State    `json:"rest"`
	Class  run.Class    `json:"class,omitempty"`
	Reason string       `json:"reason"`
	Stop   verdict.Stop `json:"stop,omitempty"`
	// SpareRunning lets trials that have started go on to their end.
	SpareRunning bool `json:"spare_running,omitempty"`
}

// Command is what a user can tell a running campaign. Unset fields change nothing.
type Command struct {
	Paused   *bool   `json:"paused,omitempty"`
	Parallel int     `json:"parallel,omitempty"`
	Redo     Numbers `json:"redo,omitempty"`
	// Cancel is a trial that has no workflow to cancel yet.
	Cancel int `json:"cancel,omitempty"`
}

// Request asks a campaign to raise a trial's reservation, so that it can make another attempt.
type Request struct {
	Trial int     `json:"trial"`
	More  float64 `json:"more"`
}

// Again is the state from which an ended campaign runs these trials once more, and goes on with any that it never started.
func (c Campaign) Again(redo Numbers) Campaign {
	status := &c.Status
	status.State, status.Class, status.Reason, status.Advice, status.Ended = run.Pending, "", "", "", time.Time{}
	status.Failures, c.Cancelled = nil, nil
	c.Redo, c.Failed, c.Opening, c.Paused, c.Halt = redo, 0, Opening{}, false, nil
	return c
}

// Report is the campaign's status, with every trial counted.
func (c *Campaign) Report() run.Status {
	status, counts := c.Status, *c.Status.Counts
	status.Counts = &counts
	rest := counts.Trials() - counts.Ended()
	if status.State.Ended() {
		counts.Add(c.rest(), rest)
		return status
	}
	counts.Running = min(c.Census.Running, rest)
	counts.Queued = min(c.Census.Queued, rest-counts.Running)
	counts.Pending = rest - counts.Running - counts.Queued
	if status.Reason == "" {
		status.Reason = c.Census.Reason
	}
	return status
}

// rest is the state of the trials that an ended campaign has not collected.
func (c *Campaign) rest() run.State {
	if c.Halt == nil {
		return run.Cancelled
	}
	return c.Halt.Rest
}
