// Package results writes a campaign's ranked trials as CSV or JSON.
package results

import (
	"bufio"
	"encoding/csv"
	"encoding/json"
	"io"
	"iter"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/trainyard/trainyard/run"
)

// Columns collects the names of the params and metrics that some trials have.
type Columns struct{ params, metrics map[string]bool }

// Add notes one trial's names.
func (c *Columns) Add(trial run.Status) {
	if c.params == nil {
		c.params, c.metrics = map[string]bool{}, map[string]bool{}
	}
	for name := range trial.Params {
		c.params[name] = true
	}
	for name := range trial.Metrics {
		c.metrics[name] = true
	}
}

// ColumnsOf collects the names of all these trials.
func ColumnsOf(trials []run.Status) Columns {
	var columns Columns
	for _, trial := range trials {
		columns.Add(trial)
	}
	return columns
}

// Params lists the params by name.
func (c Columns) Params() []string { return slices.Sorted(maps.Keys(c.params)) }

// Metrics lists the metrics by name, with the goal first.
func (c Columns) Metrics(goal run.Goal) []string {
	names := slices.Sorted(maps.Keys(c.metrics))
	if i := slices.Index(names, goal.Metric); i > 0 {
		names = slices.Insert(slices.Delete(names, i, i+1), 0, goal.Metric)
	}
	return names
}

// WriteJSON writes an array, with one trial on each line.
func WriteJSON(w io.Writer, trials iter.Seq[run.Status]) error {
	out := bufio.NewWriter(w)
	separator := "\n"
	_, _ = out.WriteString("[") // Flush reports a failed write
	for trial := range trials {
		data, err := json.Marshal(trial)
		if err != nil {
			return err
		}
		_, _ = out.WriteString(separator)
		_, _ = out.Write(data)
		separator = ",\n"
	}
	_, _ = out.WriteString("\n]\n")
	return out.Flush()
}

// WriteCSV writes a header and a row for each trial.
func WriteCSV(w io.Writer, goal run.Goal, columns Columns, trials iter.Seq[run.Status]) error {
	out := csv.NewWriter(w)
	write := func(row []string) {
		for i, cell := range row {
			row[i] = inert(cell)
		}
		_ = out.Write(row) // Error reports a failed write
	}
	params, metrics := columns.Params(), columns.Metrics(goal)
	head, tail := []string{"id", "state"}, []string{"attempts", "gpu_hours", "class", "reason", "output"}
	taken := slices.Concat(head, tail)
	metricNames := distinct("metrics.", metrics, taken)
	write(slices.Concat(head, metricNames, distinct("params.", params, append(taken, metricNames...)), tail))
	for trial := range trials {
		row := []string{string(trial.ID), string(trial.State)}
		for _, name := range metrics {
			cell := ""
			if value, ok := trial.Metrics[name]; ok {
				cell = strings.TrimPrefix(strconv.FormatFloat(float64(value), 'g', -1, 64), "+")
			}
			row = append(row, cell)
		}
		for _, name := range params {
			row = append(row, trial.Params[name])
		}
		attempts := 0
		if last := trial.Last(); last != nil {
			attempts = last.Number
		}
		write(append(row, strconv.Itoa(attempts), run.Number(trial.GPUHours).String(), string(trial.Class), trial.Reason, trial.Output))
	}
	out.Flush()
	return out.Error()
}

// distinct puts a prefix on the names that another column has.
func distinct(prefix string, names, taken []string) []string {
	names = slices.Clone(names)
	for i, name := range names {
		if slices.Contains(taken, name) {
			names[i] = prefix + name
		}
	}
	return names
}

var number = regexp.MustCompile(`^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$`)

// inert keeps a spreadsheet from taking a cell for a formula. Numbers stay numbers.
func inert(cell string) string {
	if start := strings.TrimLeft(cell, " \n"); start != "" && strings.ContainsAny(start[:1], "=+-@\t\r") && !number.MatchString(cell) {
		return "'" + cell
	}
	return cell
}
