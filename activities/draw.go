package activities

import (
	"context"
	"errors"
	"io/fs"
	"math"
	"os"
	"slices"
	"sync"

	"github.com/trainyard/trainyard/internal/ledger"
	"github.com/trainyard/trainyard/internal/runfolder"
	"github.com/trainyard/trainyard/internal/sweep"
	"github.com/trainyard/trainyard/run"
	"github.com/trainyard/trainyard/spec"
)

// Sweep names a campaign for its steps.
type Sweep struct {
	ID     run.ID        `json:"id"`
	Nonce  string        `json:"nonce"`
	Folder runfolder.Run `json:"folder"`
}

// Wanted asks for the next wave: first the trials in Redo, then up to New new ones.
type Wanted struct {
	Sweep
	Cursor sweep.Cursor
	Redo   []int
	New    int
	// Affordable is what is left of the budget, or nil if there is none.
	Affordable *float64
}

// Wave is the trials to launch next.
type Wave struct {
	Trials []sweep.Trial `json:"trials,omitempty"`
	// Relaunched is how many of the first Trials were launched before, by a campaign that was terminated meanwhile.
	Relaunched int    `json:"relaunched,omitempty"`
	Redo       []Redo `json:"redo,omitempty"`
	// Dropped lists trials in Wanted.Redo that turned out not to need it.
	Dropped []int        `json:"dropped,omitempty"`
	Cursor  sweep.Cursor `json:"cursor"`
	// Cost is the most that the wave can spend, if there is a budget. Unaffordable means that the budget cut it short.
	Cost         float64 `json:"cost,omitempty"`
	Unaffordable bool    `json:"unaffordable,omitempty"`
	Exhausted    bool    `json:"exhausted,omitempty"`
}

// Redo is a trial that runs again, and how it had been counted.
type Redo struct {
	Number   int       `json:"number"`
	Was      run.State `json:"was"`
	GPUHours float64   `json:"gpu_hours,omitempty"`
	// RunID is the workflow run that had ended.
	RunID string `json:"run_id"`
}

func (a *Activities) manifest(folder runfolder.Run) (*runfolder.Manifest, error) {
	manifest, err := a.Poller.Manifest(folder)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, refuse("the run's folder " + string(folder) + " was deleted")
	}
	return manifest, err
}

// Draw chooses a wave. It changes nothing, and its result in the history is what fixes each trial's point.
func (a *Activities) Draw(ctx context.Context, in Wanted) (Wave, error) {
	manifest, err := a.manifest(in.Folder)
	if err != nil {
		return Wave{}, err
	}
	template, wave := manifest.Template, Wave{Cursor: in.Cursor}
	afford := func(point spec.Point) bool {
		if in.Affordable == nil {
			return true
		}
		resources, _ := template.Resources(point) // a point that can't be resolved is refused, and costs nothing
		cost := resources.GPUHours(resources.Time)
		if wave.Unaffordable = wave.Cost+cost > *in.Affordable+Rounding; !wave.Unaffordable {
			wave.Cost += cost
		}
		return !wave.Unaffordable
	}
	if len(in.Redo) > 0 {
		a.history.forget(in.Nonce)
	}
	for _, number := range in.Redo {
		record, err := a.Book.Get(ctx, in.ID.Trial(number))
		switch {
		case err != nil && !errors.Is(err, ledger.ErrNotFound):
			return Wave{}, err
		case err != nil || record.Open || !ledger.Redoable(record.Report()):
			wave.Dropped = append(wave.Dropped, number)
		case !afford(record.Job.Point):
			return wave, nil
		default:
			wave.Redo = append(wave.Redo, Redo{number, record.Report().State, record.Status.GPUHours, record.RunID})
		}
	}
	if in.New == 0 {
		return wave, nil
	}
	var seen []sweep.Observation
	if config := template.Base().Sweep; config.Search == spec.TPE {
		if seen, err = a.observations(ctx, in, config.Goal()); err != nil {
			return Wave{}, err
		}
	}
	wave.Trials, wave.Cursor, err = sweep.Draw(template, in.Cursor, in.New, seen)
	wave.Exhausted = len(wave.Trials) < in.New
	for i, trial := range wave.Trials {
		if !afford(trial.Point) {
			wave.Trials, wave.Exhausted = wave.Trials[:i], false
			_, wave.Cursor, err = sweep.Draw(template, in.Cursor, i, seen)
			break
		}
	}
	if err != nil {
		return Wave{}, refuse(err.Error())
	}
	for _, trial := range wave.Trials {
		if _, err := os.Stat(string(in.Folder.Job(trial.Number))); err != nil {
			break
		}
		wave.Relaunched++
	}
	return wave, nil
}

// Rounding is the error that sums of GPU-hours may have.
const Rounding = 1e-9

// history remembers the trials of adaptive searches that can't change any more, by the campaign's nonce.
type history struct {
	sync.Mutex
	settled map[string]map[int]sweep.Observation
}

func (h *history) forget(nonce string) {
	h.Lock()
	defer h.Unlock()
	delete(h.settled, nonce)
}

// observations gives every trial so far, as Temporal has it. So a search learns nothing that a restart could lose.
func (a *Activities) observations(ctx context.Context, in Wanted, goal run.Goal) ([]sweep.Observation, error) {
	a.history.Lock()
	defer a.history.Unlock()
	if a.history.settled == nil {
		a.history.settled = map[string]map[int]sweep.Observation{}
	}
	settled := a.history.settled[in.Nonce]
	if settled == nil {
		settled = map[int]sweep.Observation{}
		a.history.settled[in.Nonce] = settled
	}
	seen := make([]sweep.Observation, 0, in.Cursor.Drawn)
	for number := 1; number <= in.Cursor.Drawn; number++ {
		observation, known := settled[number]
		if !known {
			record, err := a.Book.Get(ctx, in.ID.Trial(number))
			if errors.Is(err, ledger.ErrNotFound) {
				continue
			} else if err != nil {
				return nil, err
			}
			status := record.Report()
			observation = sweep.Observation{Point: record.Job.Point, State: status.State, Loss: math.NaN()}
			if loss, ok := goal.Score(status.Metrics); ok {
				observation.Loss = loss
			}
			if !record.Open && !slices.Contains(in.Redo, number) {
				settled[number] = observation
			}
		}
		seen = append(seen, observation)
	}
	return seen, nil
}
