package report_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/trainyard/trainyard/internal/testlab"
	"github.com/trainyard/trainyard/internal/testlab/user"
	"github.com/trainyard/trainyard/run"
)

// written is the part of a page's data that comes from Temporal and the run's folder.
type written struct {
	Featured struct{ Command string }
	NoCurves string
	Trials   []struct{ Curves map[string][]float64 }
}

func write(t *testing.T, u *user.User, id string) (data written) {
	t.Helper()
	u.Run("report", id, "-o", "out/report.html")
	page, err := os.ReadFile(filepath.Join(u.Dir, "out/report.html"))
	testlab.Must(t, err)
	testlab.Must(t, json.Unmarshal(regexp.MustCompile(`type="application/json">(.*)</script>`).FindSubmatch(page)[1], &data))
	return data
}

func TestTheRerunCommandWorks(t *testing.T) {
	u := user.New(t)
	u.Write("my jobs/job.yaml", `
params:
  lr: {range: [1e-5, 1e-2], log: true}
  size: [{batch: 8, note: "it's $(id)"}, {batch: 32, note: "a, b"}]
run: printf '%s\n' ${{ overrides }} "$FLAG" 'loss 1' 'loss ${{ lr }}'
metrics: {loss: '^loss (\S+)'}
sweep: {search: random, trials: 3, minimize: loss}`)
	id := u.Start("my jobs/job.yaml", "--cluster", "local", "--env", "FLAG=a b")
	campaign := u.Wait(id, run.Succeeded)
	data := write(t, u, id)
	equal(t, data.Trials[0].Curves["loss"], []float64{1, 1, 2, float64(campaign.Best.Metrics["loss"])})

	shell := exec.Command("bash", "-c", `trainyard() { "$0" "$@" --id again; }; `+data.Featured.Command, u.Binary)
	shell.Dir, shell.Env = u.Dir, u.Env
	if out, err := shell.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", data.Featured.Command, err, out)
	}
	equal(t, u.Status("again").Kind, run.KindJob)
	equal(t, u.Run("logs", "again"), u.Run("logs", string(campaign.Best.ID)))
	equal(t, write(t, u, string(campaign.Best.ID)).Featured, data.Featured)
	equal(t, write(t, u, "again").Trials, data.Trials[:1])

	testlab.Must(t, os.RemoveAll(campaign.Folder))
	if data = write(t, u, id); len(data.Trials) != 3 || !strings.Contains(data.NoCurves, "out of reach") {
		t.Errorf("without the run's folder: %+v", data)
	}
}
