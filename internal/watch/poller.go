// Package watch owns a cluster's live attempts, from submission to outcome.
//
// Three loops serve all attempts: one submits what is held as room appears, one asks the scheduler about
// everything in one query, and one reads the notes that job scripts leave when they start and end.
// Each attempt has a goroutine that sleeps until there is news of it, and weighs the evidence.
// An index on disk lets a new poller carry on where the last one stopped.
package watch

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"go.uber.org/zap"
	"golang.org/x/time/rate"

	"github.com/trainyard/trainyard/internal/backend"
	"github.com/trainyard/trainyard/internal/runfolder"
	"github.com/trainyard/trainyard/internal/secret"
	"github.com/trainyard/trainyard/internal/store"
	"github.com/trainyard/trainyard/internal/verdict"
	"github.com/trainyard/trainyard/run"
	"github.com/trainyard/trainyard/spec"
)

// Options configures a Poller.
type Options struct {
	Cluster *spec.Cluster
	Backend backend.Backend
	// Dir holds the index and the inbox. One poller uses it at a time.
	Dir      string
	Handover secret.Handover
	// Mirror, unless nil, gets a redacted copy of the logs, for machines that don't share the disk.
	Mirror   store.Store
	Reporter Reporter
	Log      *zap.Logger
	// Patience defaults to DefaultPatience.
	Patience Patience
}

// Patience says how long a silence must last before it means something.
type Patience struct {
	// Unsent is how long a submission of unknown outcome stays unlisted before it is made again.
	Unsent time.Duration
	// Lost is how long a job stays unlisted, with no sign of life, before it is given up.
	Lost time.Duration
	// Outage is how long the cluster stays out of reach before someone is told.
	Outage time.Duration
}

// DefaultPatience outlasts the lag of Slurm's accounting and the attribute cache of NFS.
var DefaultPatience = Patience{Unsent: 2 * time.Second, Lost: 65 * time.Second, Outage: 10 * time.Minute}

// Poller watches one cluster.
type Poller struct {
	Options
	traits backend.Traits
	ctx    context.Context
	stop   context.CancelFunc
	group  sync.WaitGroup
	// chatter limits reports on waiting trials, of which there can be many thousands.
	chatter *rate.Limiter

	submitSoon, querySoon, inboxSoon bell

	// mu guards what follows, and the shared fields of every attempt and run.
	mu       sync.Mutex
	index    *index
	attempts map[run.Token]*attempt
	runs     map[runfolder.Run]*liveRun
	// strays are copies of attempts that must not run, to be cancelled.
	strays []backend.Handle
	outage trouble
}

// Start takes up the attempts in the index, and watches until Close.
func Start(opts Options) (*Poller, error) {
	if opts.Patience == (Patience{}) {
		opts.Patience = DefaultPatience
	}
	p := &Poller{
		Options: opts, traits: opts.Backend.Traits(), chatter: rate.NewLimiter(10, 200),
		submitSoon: newBell(), querySoon: newBell(), inboxSoon: newBell(),
		attempts: map[run.Token]*attempt{}, runs: map[runfolder.Run]*liveRun{},
	}
	if err := os.MkdirAll(p.inbox(), 0o755); err != nil {
		return nil, err
	}
	index, entries, err := openIndex(filepath.Join(opts.Dir, indexFile))
	if err != nil {
		return nil, fmt.Errorf("read the index of live attempts: %w", err)
	}
	p.index = index
	p.ctx, p.stop = context.WithCancel(context.Background())
	p.admit(entries, true)
	p.querySoon.ring()
	p.group.Go(p.submitLoop)
	p.group.Go(p.queryLoop)
	p.group.Go(p.inboxLoop)
	return p, nil
}

// Close stops watching. It leaves every job as it is.
func (p *Poller) Close() error {
	p.mu.Lock()
	p.stop()
	p.mu.Unlock()
	p.group.Wait()
	return p.index.close()
}

// Submit takes over the orders that it does not have yet. It waits briefly for the scheduler to accept them,
// and tells how each stands. Those that can't be sent now are held, and sent as soon as they can be.
func (p *Poller) Submit(ctx context.Context, orders []Order) []Progress {
	attempts := p.admit(entriesOf(orders, ""), false)
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	progress := make([]Progress, len(attempts))
	for i, a := range attempts {
		select {
		case <-a.tried:
		case <-ctx.Done():
		}
		p.mu.Lock()
		progress[i] = p.progressOf(a)
		a.told = progress[i]
		p.mu.Unlock()
	}
	return progress
}

// Watch says that someone now waits for the order's outcome.
func (p *Poller) Watch(order Order) {
	a := p.admit(entriesOf([]Order{order}, ""), false)[0]
	p.mu.Lock()
	defer p.mu.Unlock()
	a.awaited = true
	a.wake.ring()
}

// Take offers an attempt's outcome, or nil if it has none yet, to someone who does not wait for it yet.
// If take reports that it has kept an outcome, that one is not handed to the Reporter.
func (p *Poller) Take(order Order, take func(*Outcome) (kept bool)) {
	var outcome *Outcome
	p.mu.Lock()
	a := p.attempts[order.Token()]
	if a != nil {
		outcome = a.outcome
	}
	p.mu.Unlock()
	if take(outcome) && outcome != nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		a.taken = true
		a.wake.ring()
	}
}

// Stop ends these attempts, or sees to it that they never start. Their outcomes arrive as usual.
func (p *Poller) Stop(why verdict.Stop, orders ...Order) {
	attempts := p.admit(entriesOf(orders, why), false)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stopLocked(why, attempts...)
}

func (p *Poller) stopLocked(why verdict.Stop, attempts ...*attempt) {
	for _, a := range attempts {
		if a.Stop == "" && !a.over {
			a.Stop = why
			p.save(a)
		}
		a.wake.ring()
	}
}

// Orders lists the attempts whose outcomes have not been handed over.
func (p *Poller) Orders() []Order {
	p.mu.Lock()
	defer p.mu.Unlock()
	orders := make([]Order, 0, len(p.attempts))
	for _, a := range p.attempts {
		orders = append(orders, a.Order)
	}
	return orders
}

// save notes an attempt in the index. If that fails, the claim still keeps it from running twice,
// and its workflow brings it back after a restart.
func (p *Poller) save(a *attempt) {
	if err := p.index.put(a.entry); err != nil {
		p.Log.Warn("could not write the index of live attempts", zap.Error(err))
	}
}

// sleep waits for d, or for the bell. It reports false when the poller is closing.
func (p *Poller) sleep(d time.Duration, b bell) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-p.ctx.Done():
	case <-timer.C:
	case <-b:
	}
	return p.ctx.Err() == nil
}

// forever is a wait that only a bell ends.
const forever = time.Duration(1<<63 - 1)

// bell wakes one goroutine. Rings that come while it is busy count as one.
type bell chan struct{}

func newBell() bell { return make(bell, 1) }

func (b bell) ring() {
	select {
	case b <- struct{}{}:
	default:
	}
}

// trouble is a failure that has lasted since some time. The zero value is none.
type trouble struct {
	text  string
	since time.Time
}

func (t *trouble) note(text string) {
	if t.text == "" {
		t.since = time.Now()
	}
	t.text = text
}

func (t trouble) longerThan(d time.Duration) bool { return t.text != "" && time.Since(t.since) >= d }
