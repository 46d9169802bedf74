package term

import (
	"fmt"
	"slices"

	"github.com/trainyard/trainyard/internal/results"
	"github.com/trainyard/trainyard/run"
)

// List prints one line for each run.
func (s *Screen) List(runs []run.Status) {
	rows := make([][]Cell, len(runs))
	for i, status := range runs {
		note := string(status.Class)
		if n := status.Counts; n != nil {
			if note = fmt.Sprintf("%d/%d trials", n.Ended(), n.Trials()); n.Failed > 0 {
				note += fmt.Sprintf(", %d failed", n.Failed)
			}
		} else if !status.State.Ended() {
			note = status.Reason
		}
		rows[i] = Cells(string(status.ID), string(status.State), status.Cluster,
			status.Started.Local().Format("Jan _2 15:04"), s.between(status.Started, status.Ended), note)
		rows[i][1].Style = styleOf(status.State)
	}
	s.Table([]string{"ID", "STATE", "CLUSTER", "STARTED", "TIME", "NOTE"}, rows)
}

// Results prints ranked trials, with their metrics and the params that were swept.
func (s *Screen) Results(status run.Status, trials []run.Status) {
	columns := results.ColumnsOf(trials)
	metrics, params := columns.Metrics(status.Goal), columns.Params()
	if status.Counts != nil {
		params = slices.DeleteFunc(params, func(name string) bool { return !status.Swept(name) })
	}
	rows := make([][]Cell, len(trials))
	for i, trial := range trials {
		row := []Cell{{Text: string(trial.ID)}, {string(trial.State), styleOf(trial.State)}}
		if status.Best != nil && status.Best.ID == trial.ID {
			row[0].Style = Bold
		}
		for _, name := range metrics {
			cell := Cell{"-", Faint}
			if value, ok := trial.Metrics[name]; ok {
				cell = Cell{Text: value.String()}
			}
			row = append(row, cell)
		}
		for _, name := range params {
			row = append(row, Cell{Text: trial.Params[name]})
		}
		rows[i] = append(row, Cell{Text: string(trial.Class)})
	}
	s.Table(slices.Concat([]string{"ID", "STATE"}, metrics, params, []string{"CLASS"}), rows)
}
