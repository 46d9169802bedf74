package watch

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/trainyard/trainyard/internal/backend"
	"github.com/trainyard/trainyard/internal/verdict"
	"github.com/trainyard/trainyard/run"
)

// How long to hold back after the site has refused even one more job, or after a submission has failed.
const (
	afterFull    = 10 * time.Second
	afterFailure = 3 * time.Second
)

// submitLoop sends held attempts to the scheduler as room appears.
func (p *Poller) submitLoop() {
	for next := time.Duration(0); p.sleep(next, p.submitSoon); {
		var shares map[*liveRun][]*attempt
		shares, next = p.share()
		for r, attempts := range shares {
			p.submit(r, attempts)
		}
		if len(shares) > 0 {
			p.inboxSoon.ring()
			p.markWaiting()
			p.sleep(p.traits.Pace, nil)
			next = 0
		}
	}
}

// share divides the room under max_jobs among the runs. The run with the fewest jobs goes first,
// so that a large campaign can't keep a lone job waiting. It also says when to look again.
func (p *Poller) share() (shares map[*liveRun][]*attempt, next time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	shares, next = map[*liveRun][]*attempt{}, forever
	var ready []*liveRun
	for _, r := range p.runs {
		r.held = slices.DeleteFunc(r.held, func(a *attempt) bool { return !a.sendable() })
		if len(r.held) == 0 || r.paused {
			continue
		}
		if wait := time.Until(r.notBefore); wait > 0 {
			next = min(next, wait)
		} else {
			ready = append(ready, r)
		}
	}
	room, jobs := p.room(len(ready) > 0)
	for ; room > 0 && len(ready) > 0; room-- {
		r := slices.MinFunc(ready, func(a, b *liveRun) int { return jobs[a] - jobs[b] })
		shares[r], r.held = append(shares[r], r.held[0]), r.held[1:]
		jobs[r]++
		if len(r.held) == 0 || len(shares[r]) == r.window {
			ready = slices.DeleteFunc(ready, func(other *liveRun) bool { return other == r })
		}
	}
	if room <= 0 {
		for _, r := range ready {
			r.waiting = fmt.Sprintf("the cluster's max_jobs (%d) is reached", p.Cluster.MaxJobs)
		}
	}
	if len(shares) == 0 {
		p.markWaitingLocked()
	}
	return shares, next
}

// room is how many more jobs max_jobs allows, and how many each run has.
func (p *Poller) room(needed bool) (int, map[*liveRun]int) {
	room, jobs := math.MaxInt, map[*liveRun]int{}
	if p.Cluster.MaxJobs == 0 || !needed {
		return room, jobs
	}
	room = p.Cluster.MaxJobs
	for _, a := range p.attempts {
		if a.sent() && !a.freed {
			jobs[a.run]++
			room--
		}
	}
	return room, jobs
}

// markWaiting lets Submit return for the attempts that have to wait.
func (p *Poller) markWaiting() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.markWaitingLocked()
}

func (p *Poller) markWaitingLocked() {
	for _, r := range p.runs {
		if r.paused {
			r.waiting = "the campaign is paused"
		} else if r.waiting == "" && r.unsent.text == "" {
			continue
		}
		for _, a := range r.held {
			a.markTried()
		}
	}
}

// submit sends a run's attempts, in as few batches as the backend allows.
func (p *Poller) submit(r *liveRun, attempts []*attempt) {
	tasks, byTask, err := p.prepare(r, attempts)
	if err != nil {
		p.settleSubmission(r, attempts, "", nil, fmt.Errorf("%w: %w", backend.ErrNotSent, err))
		return
	}
	groups := slices.Collect(slices.Chunk(tasks, 1))
	if batcher, ok := p.Backend.(backend.Batcher); ok && len(tasks) > 0 {
		groups = batcher.Split(p.ctx, tasks)
	}
	// A submission in progress may finish while the worker stops, which spares the next one a search.
	ctx, cancel := context.WithCancel(context.WithoutCancel(p.ctx))
	defer cancel()
	defer context.AfterFunc(p.ctx, func() { time.AfterFunc(2*time.Second, cancel) })()
	for i, group := range groups {
		batch := backend.Batch{Name: backend.BatchName(group[0]), Run: r.folder}
		members, err := p.enlist(&batch, group, byTask)
		if len(members) == 0 {
			continue
		}
		var ids []string
		if err == nil {
			ids, err = p.Backend.Submit(ctx, batch)
		}
		if !p.settleSubmission(r, members, batch.Name, ids, err) || p.ctx.Err() != nil {
			p.mu.Lock()
			for _, task := range slices.Concat(groups[i+1:]...) {
				r.held = append(r.held, byTask[task.ID])
			}
			slices.SortStableFunc(r.held, func(a, b *attempt) int { return a.Trial() - b.Trial() })
			p.mu.Unlock()
			return
		}
	}
}

// prepare resolves each attempt's job. One that can never be resolved is refused, and left out.
func (p *Poller) prepare(r *liveRun, attempts []*attempt) ([]backend.Task, map[run.ID]*attempt, error) {
	manifest, err := r.loadPresent()
	if errors.Is(err, fs.ErrNotExist) {
		p.refuse(verdict.BadSetup, deleted(r), attempts...)
		return nil, nil, nil
	} else if err != nil {
		return nil, nil, err
	}
	secrets, err := p.secretsOf(r, true)
	if err != nil {
		p.refuse(verdict.BadSetup, err.Error(), attempts...)
		return nil, nil, nil
	}
	tasks, byTask := make([]backend.Task, 0, len(attempts)), map[run.ID]*attempt{}
	for _, a := range attempts {
		job, err := manifest.Template.Resolve(a.Trial(), a.Point)
		if err != nil {
			p.refuse(verdict.Rejected, err.Error(), a)
			continue
		}
		task := backend.NewTask(r.folder, manifest, job, a.Trial(), a.Attempt)
		task.Inbox, task.Exclude, task.Secrets = p.note(task.Token), a.Exclude, secrets
		tasks, byTask[task.ID] = append(tasks, task), a
	}
	return tasks, byTask, nil
}

func deleted(r *liveRun) string { return fmt.Sprintf("the run's folder %s was deleted", r.folder) }

func (p *Poller) refuse(end verdict.End, why string, attempts ...*attempt) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, a := range attempts {
		a.refuse(end, why)
	}
}

func (a *attempt) refuse(end verdict.End, why string) {
	a.refusal = &verdict.Evidence{End: end, Detail: why}
	a.markTried()
	a.wake.ring()
}

// enlist fills the batch with the tasks that are still wanted, and has the index record it before it is sent.
// After a crash, that name is how the jobs are found.
func (p *Poller) enlist(batch *backend.Batch, tasks []backend.Task, byTask map[run.ID]*attempt) ([]*attempt, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	var members []*attempt
	for _, task := range tasks {
		if a := byTask[task.ID]; a.sendable() {
			p.rebind(a, backend.Handle{Batch: batch.Name, Index: len(members)})
			a.submitting = true
			members, batch.Tasks = append(members, a), append(batch.Tasks, task)
		}
	}
	if err := p.index.sync(); err != nil {
		return members, fmt.Errorf("%w: %w", backend.ErrNotSent, err)
	}
	return members, nil
}

// settleSubmission acts on the backend's answer, and reports whether more can be sent now.
func (p *Poller) settleSubmission(r *liveRun, members []*attempt, batch string, ids []string, err error) (goOn bool) {
	rejection, rejected := errors.AsType[*backend.Rejection](err)
	full, unsent := errors.Is(err, backend.ErrFull), errors.Is(err, backend.ErrNotSent)
	if err != nil {
		p.Log.Info("submission failed", zap.String("batch", batch), zap.Int("jobs", len(members)), zap.Error(err))
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	r.adjust(len(members), err, rejected)
	var back []*attempt
	for i, a := range members {
		switch {
		case batch != "" && !a.submitting: // its job has made the claim meanwhile
			if err == nil && a.Handle.Batch != batch {
				p.strays = append(p.strays, backend.Handle{Token: a.Token(), Folder: a.dir(), Batch: batch, Index: i, ID: ids[i]})
			}
		case err == nil:
			p.rebind(a, backend.Handle{Batch: batch, Index: i, ID: ids[i]})
		case rejected:
			p.rebind(a, backend.Handle{})
			a.refuse(verdict.Rejected, rejection.Reason)
		case full || unsent:
			p.rebind(a, backend.Handle{})
			back = append(back, a)
		default:
			// The outcome is unknown, so the handle stays until queries have found the job or ruled it out.
			a.submitting = false
			if errors.Is(err, backend.ErrUnexplained) {
				a.doubts, a.doubt = a.doubts+1, err.Error()
			}
			p.querySoon.ring()
		}
		a.markTried()
		a.wake.ring()
	}
	r.held = append(back, r.held...)
	return err == nil || rejected
}

// adjust sets how much the run offers next, and when. A site's limit is found by halving.
func (r *liveRun) adjust(offered int, err error, rejected bool) {
	switch {
	case err == nil || rejected:
		r.unsent, r.waiting = trouble{}, ""
		if r.window *= 2; len(r.held) == 0 {
			r.window = 0
		}
	case errors.Is(err, backend.ErrFull):
		r.unsent, r.waiting, r.window = trouble{}, err.Error(), max(offered/2, 1)
		if offered == 1 {
			r.notBefore = time.Now().Add(afterFull)
		}
	default:
		r.unsent.note(err.Error())
		r.notBefore = time.Now().Add(min(afterFailure+time.Since(r.unsent.since)/4, time.Minute))
	}
}

// free gives back an attempt's place under max_jobs and under the site's limit.
func (p *Poller) free(a *attempt) {
	if a.freed {
		return
	}
	a.freed = true
	if r := a.run; r.window > 0 && r.unsent.text == "" && time.Until(r.notBefore) > time.Second {
		r.notBefore = time.Now().Add(time.Second)
	}
	p.submitSoon.ring()
}
