package watch

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/trainyard/trainyard/internal/backend"
	"github.com/trainyard/trainyard/internal/verdict"
	"github.com/trainyard/trainyard/run"
)

// mostAtOnce is how many single jobs may be on their way together. An API can take a second over each.
const mostAtOnce = 8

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

// submit sends a run's attempts, in as few batches as the backend allows.
func (p *Poller) submit(r *liveRun, attempts []*attempt) {
	tasks, byTask, err := p.prepare(r, attempts)
	if err != nil {
		p.settleSubmission(r, attempts, "", nil, fmt.Errorf("%w: %w", backend.ErrNotSent, err))
		return
	}
	groups, widest := slices.Collect(slices.Chunk(tasks, 1)), mostAtOnce
	if batcher, ok := p.Backend.(backend.Batcher); ok && len(tasks) > 0 {
		// Batches go one by one: two that raced would swap whole stretches of a sweep in the queue.
		groups, widest = batcher.Split(p.ctx, tasks), 1
	}
	// A submission in progress may finish while the worker stops, which spares the next one a search.
	ctx, cancel := context.WithCancel(context.WithoutCancel(p.ctx))
	defer cancel()
	defer context.AfterFunc(p.ctx, func() { time.AfterFunc(2*time.Second, cancel) })()
	// One goes first and alone, so that a cluster that is full or down is asked once.
	for width := 1; len(groups) > 0; width = min(2*width, widest) {
		round := groups[:min(width, len(groups))]
		groups = groups[len(round):]
		if !p.send(ctx, r, round, byTask) || p.ctx.Err() != nil {
			p.mu.Lock()
			for _, task := range slices.Concat(groups...) {
				r.held = append(r.held, byTask[task.ID])
			}
			slices.SortStableFunc(r.held, func(a, b *attempt) int { return a.Trial() - b.Trial() })
			p.mu.Unlock()
			return
		}
	}
}

// submission is one batch on its way, and the backend's answer.
type submission struct {
	backend.Batch
	members []*attempt
	ids     []string
	err     error
}

// send submits these groups at the same time, and reports whether more can be sent now.
func (p *Poller) send(ctx context.Context, r *liveRun, groups [][]backend.Task, byTask map[run.ID]*attempt) (goOn bool) {
	round, err := p.enlist(r, groups, byTask)
	var sending sync.WaitGroup
	for _, s := range round {
		if s.err = err; err == nil {
			sending.Go(func() { s.ids, s.err = p.Backend.Submit(ctx, s.Batch) })
		}
	}
	sending.Wait()
	// Failures come last, so that no success undoes the pause that they call for.
	goOn = true
	for _, failed := range []bool{false, true} {
		for _, s := range round {
			if (s.err != nil) == failed {
				goOn = p.settleSubmission(r, s.members, s.Name, s.ids, s.err) && goOn
			}
		}
	}
	return goOn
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
		if err := noteGiven(a.Order, secrets); err != nil {
			return nil, nil, err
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

// enlist makes a batch of the tasks in each group that are still wanted, and has the index record them before
// they are sent. After a crash, a batch's name is how its jobs are found.
func (p *Poller) enlist(r *liveRun, groups [][]backend.Task, byTask map[run.ID]*attempt) (round []*submission, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, tasks := range groups {
		s := &submission{Name: backend.BatchName(tasks[0]), Run: r.folder}
		for _, task := range tasks {
			if a := byTask[task.ID]; a.sendable() {
				p.rebind(a, backend.Handle{Batch: s.Name, Index: len(s.members)})
				a.submitting = true
				s.members, s.Tasks = append(s.members, a), append(s.Tasks, task)
			}
		}
		if len(s.members) > 0 {
			round = append(round, s)
		}
	}
	if err := p.index.sync(); err != nil {
		return round, fmt.Errorf("%w: %w", backend.ErrNotSent, err)
	}
	return round, nil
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
