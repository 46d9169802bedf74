package campaigns

import (
	"encoding/csv"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/trainyard/trainyard/run"
)

func TestResultsRankTheTrialsInEveryForm(t *testing.T) {
	w := local(t)
	id := w.Launch(`
params:
  case:
    - {note: diverges, loss: nan, code: 0}
    - {note: crashes, loss: 0.01, code: 1}
    - {note: '=SUM(A1)', loss: 2, code: 0}
    - {note: 'a, "b"', loss: -1.5, code: 0}
metrics: {loss: 'loss=(\S+)'}
sweep: {minimize: loss}
notify: [notes]
run: echo loss=${{ case.loss }}; exit ${{ case.code }}
`)
	status, trials := w.Finish(id, run.Failed, run.Counts{Total: 4, Succeeded: 3, Failed: 1})
	equal(t, "the best trial", status.Best.ID, run.ID(id).Trial(4))
	var notes []string
	for _, trial := range trials {
		notes = append(notes, trial.Params["case.note"])
	}
	equal(t, "the order in JSON", notes, []string{`a, "b"`, "=SUM(A1)", "diverges", "crashes"})

	table, at := w.Run("results", id), 0
	for _, note := range notes {
		next := strings.Index(table, note)
		if next < at {
			t.Errorf("%s is missing or out of place:\n%s", note, table)
		}
		at = next
	}

	rows, err := csv.NewReader(strings.NewReader(w.Run("results", id, "--format", "csv"))).ReadAll()
	if err != nil {
		t.Fatal(err)
	}
	for i, want := range [][]string{
		{"id", "state", "loss", "case.code", "case.loss", "case.note"},
		{id + "/4", "succeeded", "-1.5", "0", "-1.5", `a, "b"`},
		{id + "/3", "succeeded", "2", "0", "2", "'=SUM(A1)"},
		{id + "/1", "succeeded", "NaN", "0", "nan", "diverges"},
		{id + "/2", "failed", "0.01", "1", "0.01", "crashes"},
	} {
		equal(t, "a row of CSV", rows[i][:len(want)], want)
	}

	for _, format := range []string{"csv", "json"} {
		file, err := os.ReadFile(filepath.Join(status.Folder, "results."+format))
		if err != nil {
			t.Fatal(err)
		}
		equal(t, "results."+format, string(file), w.Run("results", id, "--format", format))
	}

	w.Until("the notice", func() bool { return len(w.Lines("notices")) > 0 })
	var notice struct {
		run.Status
		Event string
	}
	if err := json.Unmarshal([]byte(strings.Join(w.Lines("notices"), "")), &notice); err != nil {
		t.Fatalf("there is not one notice: %v\n%s", err, w.Lines("notices"))
	}
	equal(t, "the notice", []any{notice.Event, notice.ID, *notice.Counts, notice.Best.ID}, []any{"end", status.ID, *status.Counts, status.Best.ID})
}

func TestMetricsShowWhileTrialsRun(t *testing.T) {
	w := local(t)
	id := w.Launch(sweepOf(2, `
metrics: {loss: 'step (?P<step>\d+) loss=(\S+)'}
sweep: {minimize: loss}
run: echo step 1 loss=9; echo "step 2 loss=$N.25"; ((N == 2)) || gate go
`))
	w.Await(id+"/1", "the latest loss", func(s run.Status) bool { return s.State == run.Running && s.Metrics["loss"] == 1.25 })
	contains(t, w.Run("status", id+"/1"), "1.25")
	status := w.Await(id, "a best trial so far", func(s run.Status) bool { return s.Best != nil })
	equal(t, "the best so far", status.Best.ID, run.ID(id).Trial(2))
	equal(t, "the trials so far", len(w.Trials(id)), 2)
	w.Open("go")
	status, _ = w.Finish(id, run.Succeeded, run.Counts{Total: 2, Succeeded: 2})
	equal(t, "the best in the end", status.Best.ID, run.ID(id).Trial(1))
}
