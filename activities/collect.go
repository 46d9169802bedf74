package activities

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"time"

	"go.temporal.io/sdk/activity"

	"github.com/trainyard/trainyard/internal/ledger"
	"github.com/trainyard/trainyard/internal/pause"
	"github.com/trainyard/trainyard/internal/watch"
	"github.com/trainyard/trainyard/run"
)

const (
	// linger is how long Collect waits for more trials to end, so that the next wave is worth its cost.
	linger = time.Second
	// mostCollected keeps a result small.
	mostCollected = 500
)

// Collecting is the trials that a campaign waits for.
type Collecting struct {
	Sweep
	InFlight ledger.Numbers `json:"in_flight"`
	Goal     run.Goal       `json:"goal,omitzero"`
	// Outage is what the campaign believes. Collect returns when that is no longer so, or after Within.
	Outage bool          `json:"outage,omitempty"`
	Within time.Duration `json:"within"`
}

// Collected is the trials that have ended, and the best of them.
type Collected struct {
	Ended  []Ended      `json:"ended,omitempty"`
	Best   *run.Status  `json:"best,omitempty"`
	Census watch.Census `json:"census,omitzero"`
}

// Ended is a trial's end in brief.
type Ended struct {
	Number   int       `json:"number"`
	State    run.State `json:"state"`
	Class    run.Class `json:"class,omitempty"`
	Reason   string    `json:"reason,omitempty"`
	Cause    string    `json:"cause,omitempty"`
	GPUHours float64   `json:"gpu_hours,omitempty"`
	Reserved float64   `json:"reserved,omitempty"`
}

// Collect waits until some trials have ended. It asks Temporal only about those that the poller no longer has,
// and believes only a closed workflow. So a trial need not report, and one that is terminated is not missed.
func (a *Activities) Collect(ctx context.Context, in Collecting) (Collected, error) {
	c := collector{Activities: a, in: in, pause: map[int]time.Duration{}, due: map[int]time.Time{}}
	inFlight, began := in.InFlight.Len(), time.Now()
	var firstGone time.Time
	var latest atomic.Pointer[watch.Census]
	latest.Store(new(watch.Census))
	ctx, stop := a.keepAlive(ctx, func() watch.Census { return *latest.Load() })
	defer stop()
	for {
		census, changed := a.Poller.Census(in.Folder)
		c.result.Census = census
		latest.Store(&census)
		next := 500 * time.Millisecond
		if gone := inFlight - census.Live(); gone > 0 {
			if firstGone.IsZero() {
				firstGone = time.Now()
			}
			if enough := min((inFlight+3)/4, mostCollected); gone >= enough || time.Since(firstGone) >= linger {
				soonest, err := c.check(ctx)
				if err != nil || len(c.result.Ended) > 0 {
					return c.result, err
				}
				next = min(next, soonest)
			}
		}
		if census.Outage != in.Outage || time.Since(began) >= in.Within {
			return c.result, nil
		}
		select {
		case <-ctx.Done(): // the campaign has moved on, which is no error
			return c.result, nil
		case <-activity.GetWorkerStopChannel(ctx):
			return c.result, nil
		case <-time.After(next):
		case <-changed:
			// The trial's workflow needs a moment to close, and a census of many costs more.
			_ = pause.For(ctx, 5*time.Millisecond+time.Duration(inFlight)*50*time.Microsecond)
		}
	}
}

type collector struct {
	*Activities
	in     Collecting
	result Collected
	// due is when to ask again about a trial that is between attempts, and pause how long that was put off.
	due   map[int]time.Time
	pause map[int]time.Duration
}

// check looks at the trials that have no live attempt, and says how soon to look again.
func (c *collector) check(ctx context.Context) (time.Duration, error) {
	const longest = 5 * time.Second
	soonest, live := longest, c.Poller.Trials(c.in.Folder)
	for number := range c.in.InFlight.All() {
		if live[number] || len(c.result.Ended) == mostCollected {
			delete(c.pause, number)
			continue
		}
		if time.Now().After(c.due[number]) {
			record, err := c.Book.Get(ctx, c.in.ID.Trial(number))
			switch {
			case errors.Is(err, ledger.ErrNotFound):
				c.result.Ended = append(c.result.Ended, Ended{Number: number, State: run.Cancelled})
			case err != nil:
				return 0, err
			case !record.Open:
				c.add(number, record)
			default:
				c.pause[number] = min(max(2*c.pause[number], 10*time.Millisecond), longest)
				c.due[number] = time.Now().Add(c.pause[number])
			}
		}
		soonest = min(soonest, time.Until(c.due[number]))
	}
	return soonest, nil
}

func (c *collector) add(number int, record *ledger.Record) {
	status := record.Report()
	ended := Ended{Number: number, State: status.State, GPUHours: status.GPUHours, Reserved: record.Job.Reserved}
	if record.Job.Live() { // terminated, so what it spent is not known
		ended.GPUHours = max(ended.GPUHours, ended.Reserved)
	}
	if status.State == run.Failed {
		ended.Class, ended.Reason, ended.Cause = status.Class, status.Reason, record.Job.Cause
		if last := status.Last(); last != nil && last.Evidence != "" && !strings.Contains(ended.Reason, last.Evidence) {
			ended.Reason += ": " + last.Evidence
		}
	}
	c.result.Ended = append(c.result.Ended, ended)
	if c.in.Goal.Beats(&status, c.result.Best) {
		c.result.Best = &status
	}
}
