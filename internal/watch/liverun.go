package watch

import (
	"errors"
	"io/fs"
	"os"
	"sync"
	"time"

	"github.com/trainyard/trainyard/internal/runfolder"
	"github.com/trainyard/trainyard/internal/verdict"
	"github.com/trainyard/trainyard/run"
)

// pausedFile marks, in a run's folder, that its held attempts must stay held.
const pausedFile = "paused"

// liveRun is what the attempts of one job or campaign share.
type liveRun struct {
	folder runfolder.Run

	// loading guards manifest and secrets, which are read once.
	loading  sync.Mutex
	manifest *runfolder.Manifest
	secrets  map[string]string
	// retired holds values that have been rotated, which jobs from before may still print.
	retired []string
	rungs   *rungs

	// The poller's mutex guards the rest.
	attempts map[run.Token]*attempt
	// held lists attempts to submit, oldest first. Some may have been stopped since.
	held   []*attempt
	paused bool
	// waiting says why attempts are held, and unsent is set while submitting fails.
	waiting string
	unsent  trouble
	// window is how many attempts to offer next, once the site has refused more. 0 is no limit.
	window    int
	notBefore time.Time
	// changed is closed and replaced when an attempt has been handed over.
	changed chan struct{}
	used    time.Time
}

func (p *Poller) runLocked(folder runfolder.Run) *liveRun {
	r := p.runs[folder]
	if r == nil {
		for name, idle := range p.runs {
			if len(idle.attempts) == 0 && time.Since(idle.used) > time.Minute {
				delete(p.runs, name)
			}
		}
		_, err := os.Stat(folder.File(pausedFile))
		r = &liveRun{folder: folder, attempts: map[run.Token]*attempt{}, changed: make(chan struct{}), paused: err == nil}
		p.runs[folder] = r
	}
	r.used = time.Now()
	return r
}

func (p *Poller) runOf(folder runfolder.Run) *liveRun {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.runLocked(folder)
}

func (r *liveRun) touch() {
	close(r.changed)
	r.changed, r.used = make(chan struct{}), time.Now()
}

func (r *liveRun) load() (*runfolder.Manifest, error) {
	r.loading.Lock()
	defer r.loading.Unlock()
	if r.manifest != nil {
		return r.manifest, nil
	}
	var err error
	r.manifest, err = r.folder.ReadManifest()
	return r.manifest, err
}

// Stage stores a run's manifest in its folder. A retry stages again, with another handover.
func (p *Poller) Stage(folder runfolder.Run, manifest *runfolder.Manifest) error {
	if err := folder.WriteManifest(manifest); err != nil {
		return err
	}
	r := p.runOf(folder)
	r.loading.Lock()
	r.manifest, r.secrets = manifest, nil
	r.loading.Unlock()
	return p.Pause(folder, false)
}

// Manifest gives what Stage stored.
func (p *Poller) Manifest(folder runfolder.Run) (*runfolder.Manifest, error) {
	return p.runOf(folder).loadPresent()
}

// loadPresent is load for what would start more work. It notices that the run's folder has been deleted.
func (r *liveRun) loadPresent() (*runfolder.Manifest, error) {
	if _, err := os.Stat(r.folder.File(runfolder.ManifestFile)); err != nil {
		return nil, err
	}
	return r.load()
}

// Pause holds back, or lets go, the attempts of a run that the scheduler does not have yet.
func (p *Poller) Pause(folder runfolder.Run, paused bool) error {
	p.mu.Lock()
	p.runLocked(folder).paused = paused
	p.mu.Unlock()
	p.submitSoon.ring()
	var err error
	if paused {
		err = os.WriteFile(folder.File(pausedFile), nil, 0o644)
	} else {
		err = os.Remove(folder.File(pausedFile))
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// StopRun stops a run's live attempts, or only those that have not started. It returns the trials that it has
// dealt with either way: the others are between attempts.
func (p *Poller) StopRun(folder runfolder.Run, why verdict.Stop, spareRunning bool) map[int]bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	trials := map[int]bool{}
	for _, a := range p.runLocked(folder).attempts {
		trials[a.Trial()] = trials[a.Trial()] || !a.over
		if !spareRunning || a.started.IsZero() {
			p.stopLocked(why, a)
		}
	}
	return trials
}

// Trials gives the trials of a run that have an attempt here.
func (p *Poller) Trials(folder runfolder.Run) map[int]bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	attempts := p.runLocked(folder).attempts
	trials := make(map[int]bool, len(attempts))
	for _, a := range attempts {
		trials[a.Trial()] = true
	}
	return trials
}

// Census counts a run's live attempts.
// The channel is closed when the next of that run's outcomes has been handed over.
func (p *Poller) Census(folder runfolder.Run) (Census, <-chan struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	r := p.runLocked(folder)
	var census Census
	votes := map[string]int{}
	for _, a := range r.attempts {
		now := p.progressOf(a)
		census.Outage = census.Outage || now.Outage
		switch now.Attempt.State {
		case run.Pending:
			census.Pending++
		case run.Queued:
			census.Queued++
		default:
			census.Running++
			if p.outage.text == "" {
				continue
			}
		}
		if reason := now.Attempt.Reason; reason != "" {
			if votes[reason]++; votes[reason] > votes[census.Reason] {
				census.Reason = reason
			}
		}
	}
	return census, r.changed
}
