package watch

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"sync"

	"github.com/trainyard/trainyard/internal/sweep"
	"github.com/trainyard/trainyard/run"
	"github.com/trainyard/trainyard/spec"
)

// rungs is a campaign's early stopping, with its decisions kept in the run's folder. It lives here rather than
// in the workflow because series stay out of Temporal's history.
type rungs struct {
	mu      sync.Mutex
	halving *sweep.Halving
	path    string
}

// rungsFor is nil unless the job asks for early stopping.
func (r *liveRun) rungsFor(job *spec.Job) *rungs {
	if job.Sweep.EarlyStop == nil {
		return nil
	}
	r.loading.Lock()
	defer r.loading.Unlock()
	if r.rungs == nil {
		r.rungs = &rungs{halving: sweep.NewHalving(*job.Sweep.EarlyStop), path: r.folder.File("rungs.jsonl")}
		// With no file, trials are compared afresh, which stops fewer.
		data, _ := os.ReadFile(r.rungs.path)
		for line := range bytes.Lines(data) {
			var rung sweep.Rung
			if json.Unmarshal(line, &rung) == nil {
				r.rungs.halving.Restore(rung)
			}
		}
	}
	return r.rungs
}

func (r *rungs) observe(trial int, sample run.Sample) (stop bool, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	stop, reached := r.halving.Observe(trial, sample)
	if len(reached) == 0 {
		return stop, nil
	}
	file, err := os.OpenFile(r.path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return stop, err
	}
	for _, rung := range reached {
		err = errors.Join(err, json.NewEncoder(file).Encode(rung))
	}
	return stop, errors.Join(err, file.Close())
}
