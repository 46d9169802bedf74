package presets

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/trainyard/trainyard/internal/testlab"
	"github.com/trainyard/trainyard/internal/testlab/user"
	"github.com/trainyard/trainyard/run"
)

func testdata(t *testing.T, name string) string {
	t.Helper()
	path, err := filepath.Abs(filepath.Join("testdata", name))
	if err != nil {
		t.Fatal(err)
	}
	return path
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func mentions(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(strings.Join(strings.Fields(text), " "), part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}

// onLab gives a user whose cluster overrides the presets' pmix, which the lab need not have.
func onLab(t *testing.T) (u *user.User, conf string) {
	t.Helper()
	u = user.New(t)
	u.Write(u.Config, "clusters: {slurm: {slurm: {srun: [--mpi=none]}}}")
	return u, u.OnSlurm(false)
}

// importSweep gives a user on the lab the imported sweep, its trainer and these stand-ins. calls is the file that they log to.
func importSweep(t *testing.T, shims ...string) (u *user.User, calls string) {
	t.Helper()
	u, _ = onLab(t)
	bin := t.TempDir()
	for _, name := range append(shims, "python", "enroot") {
		u.Write(filepath.Join(bin, name), read(t, testdata(t, "shims/"+name)))
	}
	u.Env = append(u.Env, "PATH="+bin+":"+os.Getenv("PATH"))
	mentions(t, u.Run("import", "cloudai", testdata(t, "sweep.toml"), "-o", "jobs"), "42 trials of 54 points", "cloudai_nemorun.py")
	u.Write("jobs/cloudai_nemorun.py", read(t, testdata(t, "trainer.sh")))
	return u, filepath.Join(bin, "calls")
}

func TestImportedSweepRunsAndIsRanked(t *testing.T) {
	t.Parallel()
	u, calls := importSweep(t, "srun")
	id := u.Start("jobs/sweep.yaml")
	if counts := *u.Wait(id, run.Succeeded).Counts; counts != (run.Counts{Total: 54, Rejected: 12, Succeeded: 42}) {
		t.Errorf("counts: %+v", counts)
	}
	var trials []run.Status
	u.JSON(&trials, "results", id, "--format", "json")
	best := trials[0]
	if best.Params["trainer.strategy.tensor_model_parallel_size"] != "2" || best.Params["data.global_batch_size"] != "64" ||
		best.Params["data.num_train_samples"] != "320" || best.Metrics["step_time"].String() != "4.2" || best.Metrics["loss"] != 11.95 {
		t.Errorf("the best has %v and %v", best.Params, best.Metrics)
	}
	if len(trials) != 42 || !slices.IsSortedFunc(trials, func(a, b run.Status) int { return int(b.Metrics["tokens_per_s"] - a.Metrics["tokens_per_s"]) }) {
		t.Errorf("%d trials, or not in order of tokens_per_s", len(trials))
	}
	log := read(t, calls)
	if strings.Count(log, "import ") != 1 || strings.Count(log, "start ") != 42 || !strings.HasPrefix(log, "import docker://registry.example.com#nemo:1.0\n") {
		t.Errorf("want one import and 42 starts:\n%s", log)
	}

	// A failed import names its cause, and leaves no half of an image.
	id = u.Start("jobs/sweep.yaml", "--image", "missing:1", "--set", "sweep.trials=1")
	u.Wait(id, run.Failed)
	if trial := u.Status(id + "/1"); trial.Class != run.Image {
		t.Errorf("class %s: %s", trial.Class, trial.Reason)
	}
	if left, _ := filepath.Glob(filepath.Join(u.Home, "clusters/slurm/images/missing*.sqsh*")); len(left) != 1 || filepath.Ext(left[0]) != ".lock" {
		t.Errorf("left behind: %q", left)
	}
}

func TestApptainerPullsOnce(t *testing.T) {
	t.Parallel()
	u, calls := importSweep(t, "apptainer")
	u.Wait(u.Start("jobs/sweep.yaml", "--set", "sweep.trials=3"), run.Succeeded)
	want := "import docker://registry.example.com/nemo:1.0\n" + strings.Repeat("start --nv --no-home\n", 3*8)
	if log := read(t, calls); log != want {
		t.Errorf("got\n%swant\n%s", log, want)
	}
}

func TestWhatTheClusterLacksIsSaidBeforeQueueing(t *testing.T) {
	t.Parallel()
	u, conf := onLab(t)
	if strings.Contains(testlab.SlurmCommand(t, conf, "srun", "--help"), "--container-image") {
		t.Skip("this Slurm has pyxis")
	}
	u.Write("job.yaml", "extends: nemo-perf\nrun: echo $LOCAL_RANK $NCCL_NET_GDR_LEVEL\nresources: {gpu_type: gb200, nodes: 36}")
	said := u.Expect(1, "run", "job.yaml", "--id", "lacking").Stderr
	mentions(t, said, "srun lacks that plugin", "--image none")
	if version := testlab.SlurmCommand(t, conf, "sbatch", "--version"); strings.Fields(version)[1] < "24.05" {
		mentions(t, said, "segment needs Slurm 24.05", version)
	}
	if status := u.Status("lacking"); len(status.Attempts) > 0 {
		t.Errorf("it was submitted: %+v", status.Attempts)
	}

	// The advice works.
	u.Run("run", "job.yaml", "--id", "plain", "--nodes", "1", "--image", "none", "--set", "wrap=null")
	mentions(t, u.Run("logs", "plain"), "0 PHB", "3 PHB")
}
