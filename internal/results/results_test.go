package results

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/trainyard/trainyard/run"
)

func TestRankedCSV(t *testing.T) {
	trial := func(n int, state run.State, loss float64, param string) run.Status {
		return run.Status{ID: run.ID("c").Trial(n), State: state, Metrics: run.Metrics{"loss": run.Number(loss)}, Params: map[string]string{"loss": param}}
	}
	trials := []run.Status{
		trial(1, run.Failed, -9, "=cmd()"),
		trial(2, run.Succeeded, math.NaN(), "-1e-4"),
		trial(3, run.Stopped, -5, " @x"),
		trial(10, run.Succeeded, 2, "-2+3"),
		trial(4, run.Succeeded, 2, "a,\"b\""),
		trial(5, run.Succeeded, math.Inf(-1), "\t+1"),
	}
	goal := run.Goal{Metric: "loss"}
	run.Rank(trials, goal)
	var got strings.Builder
	if err := WriteCSV(&got, goal, ColumnsOf(trials), slices.Values(trials)); err != nil {
		t.Fatal(err)
	}
	want := `id,state,loss,params.loss,attempts,gpu_hours,class,reason,output
c/4,succeeded,2,"a,""b""",0,0,,,
c/10,succeeded,2,'-2+3,0,0,,,
c/2,succeeded,NaN,-1e-4,0,0,,,
c/5,succeeded,'-Inf,'	+1,0,0,,,
c/3,stopped,-5,' @x,0,0,,,
c/1,failed,-9,'=cmd(),0,0,,,
`
	if got.String() != want {
		t.Errorf("got:\n%s", got.String())
	}
	if goal.Beats(&trials[2], nil) || goal.Beats(&trials[5], &trials[0]) || !goal.Beats(&trials[0], &trials[1]) {
		t.Error("NaN or a failure can be the best, or a tie does not go to the earlier trial")
	}
}
