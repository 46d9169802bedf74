package watch

import (
	"context"
	"os"
	"path/filepath"
	"time"

	"go.uber.org/zap"

	"github.com/trainyard/trainyard/internal/backend"
	"github.com/trainyard/trainyard/run"
)

// resendCancel is how long a cancelled job may stay listed before the scheduler is asked again.
const resendCancel = 15 * time.Second

// queryLoop asks the scheduler about all submitted attempts at once, and passes it the cancellations.
func (p *Poller) queryLoop() {
	p.group.Go(func() {
		for {
			select {
			case <-p.traits.Changed:
				p.querySoon.ring()
			case <-p.ctx.Done():
				return
			}
		}
	})
	for next := forever; p.sleep(next, p.querySoon); {
		p.cancel()
		asked, err := p.query()
		pause := p.traits.Pace
		if next = p.traits.Interval; !asked {
			next, pause = min(next, 2*time.Second), 0 // so that a new job's first query comes soon
		} else if err != nil {
			pause = min(next, 2*time.Second)
		}
		p.sleep(pause, nil)
		next -= pause
	}
}

// query reports whether there was anything to ask about.
func (p *Poller) query() (asked bool, err error) {
	var attempts []*attempt
	var handles []backend.Handle
	p.mu.Lock()
	for _, a := range p.attempts {
		if a.sent() && !a.submitting && !a.over {
			attempts, handles = append(attempts, a), append(handles, a.handle())
		}
	}
	if len(handles) == 0 {
		p.outage = trouble{}
	}
	p.mu.Unlock()
	if len(handles) == 0 {
		return false, nil
	}
	ctx, cancel := context.WithTimeout(p.ctx, 2*time.Minute)
	defer cancel()
	statuses, err := p.Backend.Status(ctx, handles)
	if p.ctx.Err() != nil {
		return true, err
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	wasOut := p.outage.text != ""
	if err == nil {
		p.outage = trouble{}
	} else if p.outage.note("the cluster can't be reached: " + err.Error()); !wasOut {
		p.Log.Warn("the cluster can't be reached", zap.Error(err))
	}
	for i, a := range attempts {
		switch {
		case a.Handle.Batch != handles[i].Batch || a.Handle.ID != handles[i].ID: // rebound meanwhile
		case err != nil:
			a.seen.queries = 0
			a.wake.ring()
		case p.see(a, statuses[handles[i].Token]) || wasOut:
			a.wake.ring()
		}
	}
	return true, err
}

// see records the scheduler's word on an attempt, and reports whether its follower should look.
func (p *Poller) see(a *attempt, status backend.Status) bool {
	before, now := a.seen, time.Now()
	if before.Phase == backend.Ended && status.Phase != backend.Ended {
		return true // purged since; the end stands
	}
	a.seen = sighting{Status: status, queries: 1, first: now, last: now}
	if before.Phase == status.Phase && before.queries > 0 {
		a.seen.queries, a.seen.first = before.queries+1, before.first
	}
	if a.Handle.ID == "" && status.ID != "" {
		a.Handle.ID, a.run.unsent = status.ID, trouble{}
		p.save(a)
	}
	return status.Phase != backend.Queued || before.Phase != status.Phase || before.Detail != status.Detail
}

// cancel passes on every cancellation that is due, in one call.
func (p *Poller) cancel() {
	p.mu.Lock()
	strays := p.strays
	p.strays = nil
	var attempts []*attempt
	handles := strays[:len(strays):len(strays)]
	for _, a := range p.attempts {
		if a.doomed && a.sent() && !a.submitting && !a.freed && time.Since(a.cancelSent) > resendCancel {
			attempts, handles = append(attempts, a), append(handles, a.handle())
		}
	}
	p.mu.Unlock()
	if len(handles) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(p.ctx, 2*time.Minute)
	defer cancel()
	err := p.Backend.Cancel(ctx, handles)
	if err != nil && p.ctx.Err() == nil {
		p.Log.Warn("could not cancel; will try again", zap.Int("jobs", len(handles)), zap.Error(err))
		// Running scripts can be told without the scheduler.
		for _, a := range attempts {
			_ = a.dir().Revoke()
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if err != nil {
		p.strays = append(p.strays, strays...)
		return
	}
	for _, a := range attempts {
		a.cancelSent = time.Now()
	}
}

func (p *Poller) inbox() string { return filepath.Join(p.Dir, "inbox") }

// note is the file that an attempt's script creates to have its follower look.
func (p *Poller) note(token run.Token) string { return filepath.Join(p.inbox(), string(token)) }

// inboxLoop reads the scripts' notes. One listing stands in for a look at every attempt's folder, and unlike
// inotify it sees what other hosts write. It looks often while things are happening.
func (p *Poller) inboxLoop() {
	const soonest, latest = 5 * time.Millisecond, 125 * time.Millisecond
	for next := soonest; ; {
		notes, err := os.ReadDir(p.inbox())
		if err != nil {
			_ = os.MkdirAll(p.inbox(), 0o755)
		}
		for _, note := range notes {
			_ = os.Remove(filepath.Join(p.inbox(), note.Name()))
		}
		p.mu.Lock()
		for _, note := range notes {
			if a := p.attempts[run.Token(note.Name())]; a != nil {
				a.wake.ring()
			}
		}
		idle := len(p.attempts) == 0
		p.mu.Unlock()
		// A cluster with a pace of its own gains nothing from being looked at much more often.
		if next = min(next+next/2, latest); len(notes) > 0 {
			next = max(soonest, p.traits.Pace/5)
		}
		wait := next
		if idle {
			wait = forever
		}
		began := time.Now()
		if !p.sleep(wait, p.inboxSoon) {
			return
		}
		if time.Since(began) < wait {
			next = soonest
		}
	}
}
