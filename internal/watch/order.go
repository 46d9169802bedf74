package watch

import (
	"context"

	"github.com/trainyard/trainyard/internal/runfolder"
	"github.com/trainyard/trainyard/internal/verdict"
	"github.com/trainyard/trainyard/run"
	"github.com/trainyard/trainyard/spec"
)

// Order names an attempt to run. With the manifest in its run's folder it says all there is to know.
type Order struct {
	ID      run.ID        `json:"id"`
	Attempt int           `json:"attempt"`
	Nonce   string        `json:"nonce"`
	Folder  runfolder.Run `json:"folder"`
	Point   spec.Point    `json:"point,omitempty"`
	Exclude []string      `json:"exclude,omitempty"`
}

// Trial is the trial's number, or 0 for a lone job.
func (o Order) Trial() int {
	_, trial := o.ID.Split()
	return trial
}

// Token identifies the attempt.
func (o Order) Token() run.Token { return run.NewToken(o.Nonce, o.Trial(), o.Attempt) }

func (o Order) dir() runfolder.Attempt { return o.Folder.Job(o.Trial()).Attempt(o.Attempt) }

// Progress is how a live attempt stands. Its Attempt's Reason says what it is waiting for.
type Progress struct {
	Attempt run.Attempt `json:"attempt"`
	Metrics run.Metrics `json:"metrics,omitempty"`
	// Outage means that the cluster has been out of reach for long enough to tell someone.
	Outage bool `json:"outage,omitempty"`
}

// Outcome is how an attempt ended, not yet judged. Nothing of the attempt is still running, unless it succeeded
// a moment ago and the scheduler is tidying up.
type Outcome struct {
	Attempt  run.Attempt      `json:"attempt"`
	Evidence verdict.Evidence `json:"evidence"`
}

// Reporter carries news to whoever placed an order.
type Reporter interface {
	// Progress passes on a change. Notable ones are a new state, and the start or end of an outage.
	Progress(ctx context.Context, order Order, progress Progress, notable bool) error
	// Ended hands over the outcome. It returns nil once nobody is left to wait for it, and is called until then.
	Ended(ctx context.Context, order Order, outcome Outcome) error
}

// Census counts the live attempts of a run.
type Census struct {
	Pending int `json:"pending,omitempty"`
	Queued  int `json:"queued,omitempty"`
	Running int `json:"running,omitempty"`
	// Reason is what most of those that wait are waiting for.
	Reason string `json:"reason,omitempty"`
	Outage bool   `json:"outage,omitempty"`
}

// Live is the number of attempts that have not ended.
func (c Census) Live() int { return c.Pending + c.Queued + c.Running }
