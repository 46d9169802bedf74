package jobs

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/trainyard/trainyard/internal/testlab"
	"github.com/trainyard/trainyard/internal/testlab/user"
	"github.com/trainyard/trainyard/run"
)

func hello(t *testing.T) string {
	path, err := filepath.Abs("../../examples/hello/job.yaml")
	if err != nil {
		t.Fatal(err)
	}
	return path
}

func TestHello(t *testing.T) {
	u := local(t)
	result := u.Expect(0, "run", hello(t), "--id", "hello")
	contains(t, result.Stdout, "epoch 12 loss")
	contains(t, result.Stderr, "hello succeeded", "/namespaces/default/workflows/hello?token=")
	status := u.Status("hello")
	if status.Metrics["accuracy"] < 0.98 || read(filepath.Join(status.Output, "weights.txt")) == "" {
		t.Errorf("it has not learnt: %+v", status)
	}
	contains(t, u.Run("list"), "hello  succeeded  local")
	contains(t, u.Run("status", "hello"), "Attempt 1 succeeded", "lr=0.5")
	contains(t, u.Expect(0, "ui", "hello").Stderr, "ssh -N -L")
}

func TestHelloOnSlurm(t *testing.T) {
	for name, accounting := range map[string]bool{"with accounting": true, "without": false} {
		t.Run(name, func(t *testing.T) {
			u, _ := onSlurm(t, accounting)
			u.Run("run", hello(t), "--cluster", "slurm", "epochs=2")
			id := u.Start(hello(t), "--nodes", "4", "--gpus", "1", "--set", "resources.tasks=8", "epochs=1")
			equal(t, "nodes", strings.Join(u.Wait(id, run.Succeeded).Last().Nodes, ","), "n1,n2,n3,n4")
		})
	}
}

func TestBadInputStartsNothing(t *testing.T) {
	u := local(t)
	u.Write("job.yaml", "run: 'true'\nresorces: {}\nresources: {time: 60}\n")
	contains(t, u.Expect(2, "run", "job.yaml").Stderr, "job.yaml:2", "resources", "job.yaml:3")
	u.Write("job.yaml", "run: 'true'\nsecrets: [NOT_SET]\n")
	contains(t, u.Expect(2, "run", "job.yaml").Stderr, "NOT_SET")
	contains(t, u.Expect(2, "run", "job.yaml", "--detatch").Stderr, "--detach")
	contains(t, u.Expect(2, "run", "python", "train.py").Stderr, "put -- before it")
	contains(t, u.Expect(2, "run", "job.yaml", "--id", "a/b").Stderr, "can't be an id")
	contains(t, u.Expect(2, "run", "job.yaml", "--cluster").Stderr, "needs an argument")
	contains(t, u.Expect(2, "stauts").Stderr, "status")
	contains(t, u.Run("plan", "job.yaml", "--script"), "ty_run=true")
	equal(t, "server", u.ServerPID(), 0)
	contains(t, u.Expect(2, "status", "nobody").Stderr, "no such run: nobody")
}

func TestUnreachableTemporal(t *testing.T) {
	u := local(t)
	u.Env = append(u.Env, "TEMPORAL_ADDRESS=127.0.0.1:"+strconv.Itoa(testlab.FreePort(t)))
	contains(t, u.Expect(3, "list").Stderr, "can't be reached")
	u.Expect(3, "run", "--", "true")
	u.Run("plan", "--", "true")
}

func TestSameIDAttaches(t *testing.T) {
	u, count := local(t), outside(t)
	u.Write("job.yaml", "run: echo ran >>"+count)
	u.Run("run", "job.yaml", "--id", "once")
	contains(t, u.Expect(0, "run", "--id", "once", "job.yaml").Stderr, "attaching")
	equal(t, "id", u.Run("run", "--id=once", "job.yaml", "-d"), "once\n")
	contains(t, u.Expect(2, "run", "--id", "once", "--", "false").Stderr, "another job file")
	equal(t, "runs", read(count), "ran\n")
}

func TestCommandWordsAndFlagsArriveAsTyped(t *testing.T) {
	u := local(t)
	out := u.Run("run", "--env", "A=0,1", "--env", "B= it's $(id) ", "--", "bash", "-c", `printf '%s|' "$A" "$B" "$@"`, "-", "a b", "--id", "$HOME", "${{ x }}")
	equal(t, "output", out, "0,1| it's $(id) |a b|--id|$HOME|${{ x }}|")
}

func TestJobGetsNoneOfTheWorkersEnvironment(t *testing.T) {
	u := local(t)
	u.Env = append(u.Env, "LEAK=1", "WANTED=a b")
	equal(t, "output", u.Run("run", "--set", "pass_env=[WANTED]", "--", "bash", "-c", "echo ${LEAK-none} $WANTED"), "none a b\n")
}

func TestFirstMinutesWithNoConfig(t *testing.T) {
	u, _ := onSlurm(t, false)
	if _, err := os.Stat("/usr/share/modules/init/bash"); err != nil {
		testlab.Missing(t, "Environment Modules", "run test/labs/up.sh")
	}
	conda, modules := t.TempDir(), t.TempDir()
	u.Write(filepath.Join(conda, "bin", "python-of-mine"), "#!/bin/sh\necho conda \"$CONDA_PREFIX\"")
	u.Write(filepath.Join(modules, "cuda"), "#%Module\nsetenv CUDA_HOME /opt/cuda\n")
	u.Env = append(u.Env, "PATH="+conda+"/bin:"+os.Getenv("PATH"), "CONDA_PREFIX="+conda, "MODULEPATH="+modules)
	u.Write(".gitignore", "data/\n")
	u.Write("data/train.txt", "samples\n")
	u.Write("src/helper.txt", "untracked\n")
	u.Write("job.yaml", `
links: [data]
setup: module load cuda
run: |
  python-of-mine
  echo $CUDA_HOME
  cat ../data/train.txt helper.txt
  echo weights >last.ckpt`)
	if out, err := exec.Command("git", "init", "-q", u.Dir).CombinedOutput(); err != nil {
		t.Fatal(err, string(out))
	}
	u.Dir = filepath.Join(u.Dir, "src")
	equal(t, "output", u.Run("run", "../job.yaml", "--id", "first"), "conda "+conda+"\n/opt/cuda\nsamples\nuntracked\n")
	equal(t, "checkpoint", read(filepath.Join(u.Status("first").Workdir, "src", "last.ckpt")), "weights\n")
	equal(t, "the user's own folder", read(filepath.Join(u.Dir, "last.ckpt")), "")
}

func TestRetryRunsTheFrozenCodeInTheSameCopy(t *testing.T) {
	u := local(t)
	u.Write("train.sh", "echo old code, attempt $TRAINYARD_ATTEMPT; [[ -e mark ]] || { touch mark; exit 1; }")
	u.Expect(1, "run", "--id", "job", "--", "bash", "train.sh")
	u.Write("train.sh", "echo new code")
	equal(t, "output", u.Run("retry", "job"), "old code, attempt 2\n")
	equal(t, "story", story(u.Status("job")), "unknown succeeded")
	equal(t, "first log", u.Run("logs", "job", "--attempt", "1"), "old code, attempt 1\n")
	contains(t, u.Expect(0, "retry", "job").Stderr, "nothing to retry")
}

func TestCodeIsStoredOnce(t *testing.T) {
	u := local(t)
	u.Write("train.sh", "true")
	for _, name := range []string{"one", "two", "three"} {
		u.Run("run", "--set", "name="+name, "--", "bash", "train.sh")
	}
	archives, _ := filepath.Glob(filepath.Join(u.Home, "clusters", "local", "snapshots", "*.tar.gz"))
	equal(t, "snapshots", len(archives), 1)
}

func TestCodeFromACommit(t *testing.T) {
	u, repo := local(t), t.TempDir()
	u.Write(filepath.Join(repo, "train.sh"), "echo committed")
	out, err := exec.Command("bash", "-c", `cd "$0" && git init -q && git add . && git -c user.name=t -c user.email=t@example.com commit -qm one &&
		echo echo edited >train.sh && git rev-parse HEAD`, repo).Output()
	if err != nil {
		t.Fatal(err)
	}
	u.Write("job.yaml", "code: {git: "+repo+", commit: '"+strings.TrimSpace(string(out))+"'}\nrun: bash train.sh")
	equal(t, "output", u.Run("run", "job.yaml"), "committed\n")
}

func TestLogs(t *testing.T) {
	u, gate := local(t), outside(t)
	id := u.Start(u.Write("job.yaml", "run: |\n  seq 3; echo warning >&2\n  until [[ -e "+gate+" ]]; do sleep 0.1; done\n  printf last"))
	testlab.Eventually(t, "the first lines", user.Patience, func() bool { return u.Run("logs", id) == "1\n2\n3\nwarning\n" })
	follow := make(chan user.Result)
	go func() { follow <- u.Try("logs", "--follow", "--stdout", id) }()
	u.Write(gate, "")
	equal(t, "--follow", (<-follow).Stdout, "1\n2\n3\nlast")
	equal(t, "--stderr", u.Run("logs", id, "--stderr"), "warning\n")
	equal(t, "--tail", u.Run("logs", id, "--tail", "2"), "3\nlast\nwarning\n")
	contains(t, u.Expect(2, "logs", id, "--attempt", "2").Stderr, "no attempt 2")

	u.Write("job.yaml", "resources: {nodes: 2}\nrun: echo from $NODE_RANK")
	u.Run("run", "job.yaml", "--id", "two")
	equal(t, "two nodes", u.Run("logs", "two"), "from 0\n[node 1] from 1\n")
}

func TestCtrlCDetaches(t *testing.T) {
	u, started, gate := local(t), outside(t), outside(t)
	u.Write("job.yaml", "run: echo yes >"+started+"; until [[ -e "+gate+" ]]; do sleep 0.1; done")
	var stderr strings.Builder
	cli := u.Command(t.Context(), "run", "job.yaml", "--id", "job")
	cli.Stderr = &stderr
	if err := cli.Start(); err != nil {
		t.Fatal(err)
	}
	awaitFile(t, started, "yes")
	_ = cli.Process.Signal(syscall.SIGINT)
	_ = cli.Wait()
	contains(t, stderr.String(), "Detached", "trainyard wait job")
	u.Write(gate, "")
	u.Wait("job", run.Succeeded)
}

func TestMaxJobsHoldsAJobAndSaysSo(t *testing.T) {
	u := local(t)
	u.Write(u.Config, "clusters: {local: {backend: local, max_jobs: 1}}")
	first := u.Start("--", "sleep", "600")
	u.Await(first, "the first job", running(1))
	second := u.Start("--", "true")
	u.Await(second, "the reason", func(s run.Status) bool { return s.State == run.Pending && strings.Contains(s.Reason, "max_jobs (1)") })
	u.Run("cancel", first)
	u.Wait(second, run.Succeeded)
}
