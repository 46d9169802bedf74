//go:build linux

package team

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/trainyard/trainyard/internal/testlab/user"
	"github.com/trainyard/trainyard/run"
)

func TestACampaignOutlivesAChangeOfBinary(t *testing.T) {
	t.Parallel()
	newer, g := filepath.Join(t.TempDir(), "trainyard"), gate{t, t.TempDir()}
	u := user.New(t)
	u.OnSlurm(false)
	// The node has room for two trials, so Slurm queues the third, and the worker holds the rest.
	u.Write(u.Config, "clusters: {slurm: {max_jobs: 3, slurm: {sbatch: {nodelist: n4}}, defaults: {resources: {gpus: 3}}}}\n")
	id := u.Start(g.sweep(u, "sweep", 5))
	u.Await(id, "trials to run, queue and wait", func(s run.Status) bool { return s.Counts.Running > 0 && s.Counts.Queued > 0 && s.Counts.Pending > 0 })
	older, before := u.Binary, u.ServerPID()

	// Another size and a later time make another build.
	output(t, exec.Command("bash", "-c", `cp "$0" "$1" && echo newer >>"$1"`, older, newer))
	u.Binary = newer
	if status := u.Status(id); status.State.Ended() {
		t.Fatalf("after the upgrade: %+v", status)
	}
	after := u.ServerPID()
	if program, _ := os.Readlink(fmt.Sprintf("/proc/%d/exe", after)); after == before || program != newer {
		t.Fatalf("the server is process %d of %s; it was %d, and should be of %s", after, program, before, newer)
	}
	u.Binary = older
	if u.Status(id); u.ServerPID() != after {
		t.Error("the older binary replaced the newer server")
	}
	g.open("1", "2", "3", "4", "5")
	g.check(u, id, 5, 3)
}
