package watch

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/trainyard/trainyard/internal/backend"
)

// How long to hold back after the site has refused even one more job, or after a submission has failed.
const (
	afterFull    = 10 * time.Second
	afterFailure = 3 * time.Second
)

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
