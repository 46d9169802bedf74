package watch

import (
	"encoding/json"
	"os"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/trainyard/trainyard/internal/backend"
	"github.com/trainyard/trainyard/internal/runfolder"
	"github.com/trainyard/trainyard/internal/verdict"
	"github.com/trainyard/trainyard/run"
)

// attempt is what the poller's loops and the attempt's follower share.
type attempt struct {
	run  *liveRun
	wake bell
	// tried is closed once the attempt has been sent, or been found to have to wait.
	tried     chan struct{}
	markTried func()

	// The poller's mutex guards the rest.
	standing
	// doubts counts submissions that failed for no reason that the backend knows, and doubt is the last.
	doubts int
	doubt  string
	// cancelSent is when the scheduler last took a request to cancel.
	cancelSent time.Time
	// told is what was last reported.
	told Progress
	// outcome is set while it waits to be handed over, and taken once it has gone another way.
	outcome *Outcome
	taken   bool
}

// standing is the part of an attempt that its follower copies and weighs.
type standing struct {
	entry
	// submitting is set while the backend's Submit runs.
	submitting bool
	// refusal ends an attempt that can't be submitted.
	refusal *verdict.Evidence
	seen    sighting
	// started is when the script made its claim.
	started time.Time
	// doomed asks the query loop to cancel the job. It is set once the claim has been dealt with.
	doomed bool
	// freed means that the job no longer counts towards max_jobs, and over that it has its outcome.
	freed, over bool
	// awaited means that a report will find someone waiting.
	awaited bool
}

// sighting is the scheduler's latest word, and how long it has been saying so.
type sighting struct {
	backend.Status
	// queries is the number of successful queries in a row that gave this phase, from first to last.
	queries     int
	first, last time.Time
}

// admit starts following each entry that is new, and returns the attempts in order.
func (p *Poller) admit(entries []entry, restored bool) []*attempt {
	attempts := make([]*attempt, len(entries))
	outcomes := make([]*Outcome, len(entries))
	for i, e := range entries {
		p.mu.Lock()
		attempts[i] = p.attempts[e.Token()]
		p.mu.Unlock()
		if attempts[i] == nil {
			outcomes[i] = recall(&entries[i])
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, e := range entries {
		if attempts[i] != nil {
			continue
		}
		if attempts[i] = p.attempts[e.Token()]; attempts[i] == nil {
			attempts[i] = p.add(e, outcomes[i], restored)
		}
	}
	return attempts
}

// recall looks for what an earlier life of this attempt left in its folder: an outcome, or a job that has the claim.
func recall(e *entry) *Outcome {
	if data, err := os.ReadFile(e.dir().File(runfolder.OutcomeFile)); err == nil {
		if outcome := new(Outcome); json.Unmarshal(data, outcome) == nil {
			return outcome
		}
	}
	if !e.sent() {
		if claim, _ := e.dir().Claim(); claim != nil && !claim.Withdrawn() {
			e.Handle = backend.Handle{Batch: claim.Batch, Index: claim.Index, ID: claim.ID}
		}
	}
	return nil
}

func (p *Poller) add(e entry, outcome *Outcome, restored bool) *attempt {
	a := &attempt{run: p.runLocked(e.Folder), wake: newBell(), tried: make(chan struct{})}
	a.markTried = sync.OnceFunc(func() { close(a.tried) })
	// An outcome from an earlier life is offered at once: whoever awaited it may have had it, and won't ask again.
	a.entry, a.awaited, a.over, a.freed = e, restored || outcome != nil, outcome != nil, outcome != nil
	if a.Submitted.IsZero() {
		a.Submitted = time.Now()
	}
	if p.ctx.Err() != nil {
		a.markTried()
		return a
	}
	if restored {
		a.told = p.progressOf(a)
	} else {
		p.save(a)
	}
	p.attempts[e.Token()], a.run.attempts[e.Token()] = a, a
	if a.sendable() {
		a.run.held = append(a.run.held, a)
		p.submitSoon.ring()
	} else {
		a.markTried()
	}
	p.inboxSoon.ring()
	p.group.Go(func() { (&follower{Poller: p, a: a, order: e.Order}).follow(outcome) })
	return a
}

func (a *attempt) sendable() bool { return !a.sent() && !a.over && a.Stop == "" && a.refusal == nil }

// handle is the attempt's handle as a backend takes it.
func (a *attempt) handle() backend.Handle {
	handle := a.Handle
	handle.Token, handle.Folder = a.Token(), a.dir()
	return handle
}

// rebind points the attempt at another job, or at none. What was seen of the old one no longer counts.
func (p *Poller) rebind(a *attempt, handle backend.Handle) {
	a.Handle, a.seen, a.submitting, a.cancelSent = handle, sighting{}, false, time.Time{}
	p.save(a)
}

// forget drops an attempt whose outcome has been handed over.
func (p *Poller) forget(a *attempt) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.attempts, a.Token())
	delete(a.run.attempts, a.Token())
	a.run.touch()
	if err := p.index.remove(a.Token()); err != nil {
		p.Log.Warn("could not write the index of live attempts", zap.Error(err))
	}
}

// progressOf describes a live attempt, all but its metrics.
func (p *Poller) progressOf(a *attempt) Progress {
	now := run.Attempt{
		Number: a.Attempt, Cluster: p.Cluster.Name, BackendID: a.Handle.ID, Submitted: a.Submitted,
		Nodes: a.seen.Nodes, Shell: a.seen.Shell, Started: a.started,
	}
	problem := p.outage
	switch {
	case a.Handle.ID == "":
		now.State, now.Reason = run.Pending, a.run.waiting
		if a.run.unsent.text != "" {
			problem = a.run.unsent
		}
	case a.started.IsZero() && a.seen.Phase != backend.Running:
		now.State, now.Reason = run.Queued, a.seen.Detail
	default:
		now.State, now.Reason = run.Running, a.seen.Detail
	}
	switch {
	case problem.text != "":
		now.Reason = problem.text
	case a.Stop != "":
		now.Reason = "stopping"
	case a.seen.Phase == backend.Ended:
		now.Reason = "ended; waiting for the last of its log"
	case a.seen.Phase == backend.Absent && a.seen.queries > 1 && a.Handle.ID != "":
		now.Reason = "the scheduler does not list the job"
	}
	return Progress{Attempt: now, Outage: problem.longerThan(p.Patience.Outage)}
}
