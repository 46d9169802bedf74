package campaigns

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/trainyard/trainyard/internal/testlab/user"
	"github.com/trainyard/trainyard/run"
)

func TestTrialCancelledBeforeItsTurnNeverRuns(t *testing.T) {
	t.Parallel()
	u, ran, gate := user.New(t), filepath.Join(t.TempDir(), "ran"), filepath.Join(t.TempDir(), "gate")
	id := u.Start(u.Write("job.yaml", "cluster: local\nparams: {n: [1, 2, 3]}\nsweep: {parallel: 1}\n"+
		"run: until [[ -e "+gate+" ]]; do sleep 0.1; done; echo ${{ n }} >>"+ran))
	u.Run("cancel", id+"/2")
	u.Write(gate, "")
	counts := u.Wait(id, run.Succeeded).Counts
	if got, _ := os.ReadFile(ran); string(got) != "1\n3\n" || counts.Cancelled != 1 || u.Status(id+"/2").State != run.Cancelled {
		t.Errorf("trials %q ran, and the counts are %+v", got, counts)
	}
}
