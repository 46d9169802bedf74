package report

import (
	"slices"
	"time"

	"github.com/trainyard/trainyard/internal/results"
	"github.com/trainyard/trainyard/run"
)

// data is what the page's script reads. Names stand once, and trials hold their values in the same order.
type data struct {
	Run     run.Status `json:"run"`
	Written time.Time  `json:"written"`
	// Fixed holds the params on which all trials agree, and Params the others.
	Fixed    map[string]string `json:"fixed"`
	Params   []param           `json:"params"`
	Metrics  []string          `json:"metrics"`
	Trials   []trial           `json:"trials"`
	Featured *featured         `json:"featured"`
	NoCurves string            `json:"noCurves,omitempty"`
}

type param struct {
	Name  string `json:"name"`
	Swept bool   `json:"swept"`
}

type featured struct {
	Command string `json:"command"`
	Dir     string `json:"dir"`
	Commit  string `json:"commit"`
	Dirty   bool   `json:"dirty"`
	Output  string `json:"output"`
}

type trial struct {
	Number   int           `json:"n"`
	State    run.State     `json:"state"`
	Class    run.Class     `json:"class,omitempty"`
	Reason   string        `json:"reason,omitempty"`
	Params   []*string     `json:"params"`
	Metrics  []*run.Number `json:"metrics"`
	GPUHours float32       `json:"gpu,omitempty"`
	Attempts []attempt     `json:"attempts"`
	Curves   Curves        `json:"curves,omitempty"`
}

// attempt has its times in seconds from the run's start. One that is under way ends now.
type attempt struct {
	Number    int       `json:"n"`
	State     run.State `json:"state"`
	Class     run.Class `json:"class,omitempty"`
	Reason    string    `json:"reason,omitempty"`
	Evidence  string    `json:"evidence,omitempty"`
	Nodes     []string  `json:"nodes,omitempty"`
	GPUHours  float32   `json:"gpu,omitempty"`
	Submitted float64   `json:"from"`
	Started   float64   `json:"start"`
	Ended     float64   `json:"end"`
}

func (r *Report) data() data {
	columns := results.ColumnsOf(r.Trials)
	d := data{
		Run: r.Status, Written: r.Written, NoCurves: r.NoCurves, Fixed: map[string]string{}, Params: []param{},
		Metrics: append([]string{}, columns.Metrics(r.Status.Goal)...), Trials: make([]trial, len(r.Trials)),
	}
	// The page shows none of these, and they hold paths.
	d.Run.Best, d.Run.Attempts, d.Run.Folder, d.Run.Output, d.Run.Workdir = nil, nil, "", "", ""
	for _, name := range columns.Params() {
		first, has := r.Trials[0].Params[name]
		if slices.ContainsFunc(r.Trials, func(t run.Status) bool { value, ok := t.Params[name]; return value != first || ok != has }) {
			d.Params = append(d.Params, param{name, r.Status.Swept(name)})
		} else {
			d.Fixed[name] = first
		}
	}
	for i := range r.Trials {
		d.Trials[i] = r.trial(&r.Trials[i], &d)
	}
	if best := r.Featured(); best != nil {
		d.Featured = &featured{r.Rerun.Command, r.short(r.Rerun.Dir), r.Rerun.Commit, r.Rerun.Dirty, r.short(best.Output)}
	}
	return d
}

func (r *Report) trial(status *run.Status, d *data) trial {
	t := trial{
		State: status.State, Class: status.Class, Reason: status.Reason, GPUHours: float32(status.GPUHours), Curves: r.Curves[status.ID],
		Params: make([]*string, len(d.Params)), Metrics: make([]*run.Number, len(d.Metrics)), Attempts: []attempt{},
	}
	_, t.Number = status.ID.Split()
	for i, p := range d.Params {
		if value, ok := status.Params[p.Name]; ok {
			t.Params[i] = &value
		}
	}
	for i, name := range d.Metrics {
		if value, ok := status.Metrics[name]; ok {
			t.Metrics[i] = &value
		}
	}
	for _, a := range status.Attempts {
		// An attempt that never started spent all its time in the queue.
		ended := r.offset(a.Ended, status.Ended, r.Written)
		t.Attempts = append(t.Attempts, attempt{
			Number: a.Number, State: a.State, Class: a.Class, Reason: a.Reason, Evidence: a.Evidence, Nodes: a.Nodes, GPUHours: float32(a.GPUHours),
			Ended:     ended,
			Started:   min(ended, r.offset(a.Started, r.Written)),
			Submitted: min(ended, r.offset(a.Submitted, a.Started, r.Written)),
		})
	}
	return t
}

// offset counts the seconds from the run's start to the first of these times that is known.
func (r *Report) offset(times ...time.Time) float64 {
	known := times[max(0, slices.IndexFunc(times, func(t time.Time) bool { return !t.IsZero() }))]
	return float64(max(0, known.Sub(r.Status.Started).Milliseconds())) / 1000
}
