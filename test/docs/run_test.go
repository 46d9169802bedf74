package docs

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/trainyard/trainyard/internal/backend/kag/kagtest"
	"github.com/trainyard/trainyard/internal/backend/lepton/leptontest"
	"github.com/trainyard/trainyard/internal/backend/remote/remotetest"
	"github.com/trainyard/trainyard/internal/testlab"
	"github.com/trainyard/trainyard/internal/testlab/user"
	"github.com/trainyard/trainyard/run"
)

// newTrainee makes a user whose programs for training are stand-ins, in the folder bin.
func newTrainee(t *testing.T) (u *user.User, bin string) {
	u, bin = user.New(t), t.TempDir()
	trainer, err := os.ReadFile("testdata/trainer.sh")
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"python", "torchrun", "module", "nemo", "nvidia-smi", "pip"} {
		u.Write(filepath.Join(bin, name), string(trainer))
	}
	u.Env = append(u.Env, "PATH="+bin+":"+os.Getenv("PATH"), "WANDB_API_KEY=made-up", "HF_TOKEN=made-up")
	return u, bin
}

// succeeds runs a job or a campaign, and wants the text in its first log. It returns that job's status.
func succeeds(t *testing.T, u *user.User, want string, args ...string) run.Status {
	t.Helper()
	status := u.Wait(u.Start(args...), run.Succeeded)
	if status.Counts != nil {
		status = u.Status(string(status.ID.Trial(1)))
	}
	if log := u.Run("logs", string(status.ID)); !strings.Contains(log, want) {
		t.Errorf("%q: no %q in\n%s", args, want, log)
	}
	return status
}

func TestJobFilesInThePagesRunOnSlurm(t *testing.T) {
	t.Parallel()
	u, _ := newTrainee(t)
	u.OnSlurm(false)
	u.Write("data/file", "")
	u.Write("rest.yaml", "run: python train.py\nvars: {batch: 8}\nresources: {gpus: 8, time: 4h}")
	for _, page := range top(t, "README.md", "docs/*.md") {
		for _, block := range blocks(t, page, "yaml") {
			if isConfig.MatchString(block) || strings.HasPrefix(block, "extends:") {
				continue
			}
			args := []string{u.Write("job.yaml", block+"extends: [./rest.yaml]\n")}
			if strings.Contains(block, "range:") {
				args = append(args, "--set", "sweep.trials=4")
			}
			if strings.Contains(block, "recipe: {required") {
				args = append(args, "recipe=llama", "--set", "sweep.search=random")
			}
			if status := succeeds(t, u, "train.py", args...); strings.Contains(block, "metrics:") && status.Metrics["loss"] != 2.5 {
				t.Errorf("%s:\n%s\ngives the metrics %v", filepath.Base(page), block, status.Metrics)
			}
		}
	}
}

func TestRunCommandsRunOnSlurm(t *testing.T) {
	t.Parallel()
	u, _ := newTrainee(t)
	u.OnSlurm(false)
	u.Write(u.Config, "clusters: {h100: {backend: slurm}}")
	u.Write("job.yaml", blocks(t, top(t, "docs/job-file.md")[0], "yaml")[0])
	for _, args := range commands(t, top(t, "docs/commands.md")[0]) {
		if args[0] == "run" {
			succeeds(t, u, "ran: python train.py", args[1:]...)
		}
	}
}

// Each example runs as it is written, less what needs a real site: its image, its disks and its size.
func TestExamplesRun(t *testing.T) {
	t.Parallel()
	example := func(name, want string, cluster func(t *testing.T, u *user.User, bin string) string, settings ...string) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			u, bin := newTrainee(t)
			if err := os.CopyFS(u.Dir, os.DirFS(top(t, "examples/"+name)[0])); err != nil {
				t.Fatal(err)
			}
			u.Write(u.Config, "clusters:\n  lab:\n    "+strings.ReplaceAll(cluster(t, u, bin), "\n", "\n    "))
			args := []string{"job.yaml", "--env", "PATH=" + bin + ":/usr/bin:/bin"}
			for _, setting := range settings {
				args = append(args, "--set", strings.NewReplacer("BIN", bin, "DIR", u.Dir).Replace(setting))
			}
			succeeds(t, u, want, args...)
		})
	}
	slurm := func(t *testing.T, u *user.User, _ string) string {
		u.OnSlurm(false)
		return fmt.Sprintf("backend: slurm\nslurm: {srun: [--mpi=none]}\ndefaults: {vars: {users_root: %q}}", t.TempDir())
	}
	example("cosmos", "job.name=edge-control", slurm, "resources.nodes=2")
	example("nemo-run", "trainer.strategy.tensor_model_parallel_size=1", slurm, "image=none", "sweep.trials=2")
	example("nemo-perf", "ran: nemo llm pretrain", slurm, "image=none", "resources.nodes=2", "wrap=null", "vars.nemo_home=DIR")
	example("kubernetes", "ran: torchrun --nproc-per-node 0 all_reduce.py", func(t *testing.T, _ *user.User, _ string) string {
		lab := testlab.Kubernetes(t)
		_, claim := lab.Volume(t)
		return fmt.Sprintf("backend: kubernetes\ndefaults: {image: %q}\nkubernetes: {kubeconfig: %q, volumes: {/fsx: %s}}", lab.Image, lab.Kubeconfig, claim)
	}, "code=none", "mounts=[BIN]", "resources.gpus=0", "resources.gpu_type=null", "kubernetes.gpu_memory=null", "kubernetes.efa=null")
	example("lepton", "--nproc-per-node 8", func(t *testing.T, u *user.User, _ string) string {
		server := leptontest.Start(t)
		server.AddSecret("team-hf-token", "made-up")
		return server.Config(fmt.Sprintf("volumes: {%s: {from: %q, path: %[1]s}}", u.Dir, leptontest.Volume)) + remotetest.StoreConfig(testlab.S3(t))
	}, "output=DIR/output")
	example("kag", "ran: python indexer.py", func(t *testing.T, u *user.User, _ string) string {
		u.Write("scripts/init.sh", "")
		u.Write("builder/indexer.py", "")
		git := exec.Command("bash", "-ec", "git init -q -b main; git add .; git -c user.name=t -c user.email=t@example.com commit -qm first")
		if git.Dir = u.Dir; git.Run() != nil {
			t.Fatal("could not commit the example")
		}
		return kagtest.Start(t).Config() + remotetest.StoreConfig(testlab.S3(t))
	}, "code.git=file://DIR", "resources.nodes=1")
}
