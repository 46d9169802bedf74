package jobs

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/trainyard/trainyard/internal/testlab"
	"github.com/trainyard/trainyard/internal/testlab/user"
	"github.com/trainyard/trainyard/run"
)

// killedMeanwhile kills the CLI and the server under a running job, which then ends with this code.
func killedMeanwhile(t *testing.T, u *user.User, code int, gone func()) run.Status {
	runs, gate := outside(t), outside(t)
	u.Write("job.yaml", fmt.Sprintf("run: |\n  echo ran >>%s\n  until [[ -e %s ]]; do sleep 0.1; done\n  echo loss 3; exit %d\nmetrics: {loss: 'loss (.*)'}", runs, gate, code))
	cli := u.Command(t.Context(), "run", "job.yaml", "--id", "job")
	if err := cli.Start(); err != nil {
		t.Fatal(err)
	}
	awaitFile(t, runs, "ran")
	folder := u.Status("job").Folder
	_ = cli.Process.Kill()
	_ = cli.Wait()
	u.KillServer()
	u.Write(gate, "")
	awaitFile(t, filepath.Join(folder, "attempt-1", "exit.0"), "end")
	gone()

	u.Expect(min(code, 1), "wait", "job")
	status := u.Status("job")
	equal(t, "runs", read(runs), "ran\n")
	equal(t, "exit code", *status.Last().ExitCode, code)
	equal(t, "loss", status.Metrics["loss"], 3)
	return status
}

func TestLocalJobOutlivesTheServer(t *testing.T) {
	equal(t, "story", story(killedMeanwhile(t, local(t), 0, func() {})), "succeeded")
}

func TestJobThatSlurmHasForgottenGetsItsTrueVerdict(t *testing.T) {
	u, conf := onOwnSlurm(t, false, "MinJobAge=2")
	status := killedMeanwhile(t, u, 3, func() {
		testlab.Eventually(t, "Slurm to purge the job", user.Patience, func() bool { return testlab.SlurmCommand(t, conf, "squeue", "-h", "-t", "all") == "" })
	})
	equal(t, "story", story(status), "unknown")
}

func TestWaitRestartsAServerThatDiesUnderIt(t *testing.T) {
	u, gate := local(t), outside(t)
	id := u.Start("--", "bash", "-c", "echo started; until [[ -e "+gate+" ]]; do sleep 0.1; done")
	wait := u.Command(t.Context(), "wait", id)
	out, _ := wait.StdoutPipe()
	if err := wait.Start(); err != nil {
		t.Fatal(err)
	}
	_, _ = out.Read(make([]byte, 1))
	u.KillServer()
	u.Write(gate, "")
	if err := wait.Wait(); err != nil {
		t.Fatal(err)
	}
}

func TestSbatchThatQueuesAndThenFails(t *testing.T) {
	for name, ending := range map[string]string{
		"times out": "echo 'sbatch: error: Batch job submission failed: Socket timed out on send/recv operation' >&2; exit 1",
		"exits 1":   "exit 1",
		"hangs":     "exec sleep 30",
	} {
		t.Run(name, func(t *testing.T) {
			u, conf := onSlurm(t, true)
			runs, ids := outside(t), outside(t)
			shim(t, u, "sbatch", `$real "$@" >>`+ids+"\n"+ending)
			status := u.Wait(u.Start("--", "bash", "-c", "echo ran >>"+runs), run.Succeeded)
			equal(t, "runs", read(runs), "ran\n")
			equal(t, "jobs", read(ids), status.Last().BackendID+"\n")
			equal(t, "story", story(status), "succeeded")
			contains(t, testlab.SlurmCommand(t, conf, "scontrol", "show", "job", status.Last().BackendID), "Requeue=0")
		})
	}
}

func TestSbatchThatQueuesTwice(t *testing.T) {
	u, _ := onSlurm(t, false)
	runs := outside(t)
	shim(t, u, "sbatch", `script=$(cat); $real "$@" <<<"$script" >/dev/null; sleep 0.5; $real "$@" <<<"$script"`)
	status := u.Wait(u.Start("--", "bash", "-c", "echo ran >>"+runs+"; sleep 3; exit 4"), run.Failed)
	equal(t, "runs", read(runs), "ran\n")
	equal(t, "exit code", *status.Last().ExitCode, 4)
}

func TestCancelEndsTheJobAndKeepsItsLastLines(t *testing.T) {
	u, conf := onSlurm(t, true)
	printed := outside(t)
	id := u.Start(u.Write("job.yaml", "run: for ((i = 1; ; i++)); do echo $i; echo $i >>"+printed+"; sleep 0.2; done"))
	awaitFile(t, printed, "3")
	u.Run("cancel", id)
	status := u.Status(id)
	equal(t, "state", status.State, run.Cancelled)
	equal(t, "queue", testlab.SlurmCommand(t, conf, "squeue", "-h", "-j", status.Last().BackendID), "")
	contains(t, u.Run("logs", id, "--stdout"), read(printed))
	u.Expect(1, "wait", id)
}

func TestQueuedJobSaysWhyAndIsCancelledByAPerson(t *testing.T) {
	u, conf := onSlurm(t, true)
	id := u.Start(u.Write("job.yaml", "run: 'true'\nhang: 1s\nretry: {failures: 3}\nslurm: {sbatch: {begin: now+1day, comment: 'a # \"b\"'}}"))
	job := u.Await(id, "the reason", func(s run.Status) bool { return s.State == run.Queued && s.Reason == "BeginTime" }).Last().BackendID
	equal(t, "comment", testlab.SlurmCommand(t, conf, "squeue", "-h", "-o", "%k", "-j", job), `a # "b"`)
	testlab.SlurmCommand(t, conf, "scancel", job)
	equal(t, "story", story(u.Wait(id, run.Cancelled)), "cancelled")
}

// temporal runs the temporal CLI against the user's server.
func temporal(t *testing.T, u *user.User, args string) string {
	t.Helper()
	cmd := exec.Command("bash", "-c", u.Run("server", "env")+testlab.Program(t, "temporal")+" "+args)
	cmd.Env = u.Env
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("temporal %s: %v\n%s", args, err, out)
	}
	return string(out)
}

func TestTerminatedWorkflowLeavesNothingRunningAndCanBeRetried(t *testing.T) {
	u, log := local(t), outside(t)
	id := u.Start(u.Write("job.yaml", "run: |\n  echo start >>"+log+"\n  ((TRAINYARD_ATTEMPT == 1)) || exit 0\n  trap 'echo end >>"+log+"; exit' TERM\n  sleep 600 & wait"))
	u.Await(id, "the job", running(1))
	temporal(t, u, "workflow terminate -w "+id)
	awaitFile(t, log, "end")
	equal(t, "state", u.Status(id).State, run.Cancelled)
	u.Run("retry", id)
	equal(t, "log", read(log), "start\nend\nstart\n")
}

func TestTemporalShowsTheSteps(t *testing.T) {
	u := local(t)
	u.Expect(1, "run", "--id", "job", "--", "bash", "-c", "echo 'CUDA out of memory. Tried to allocate 1 GiB' >&2; exit 1")
	history := temporal(t, u, "workflow show -w job --detailed")
	for _, step := range []string{"Validate", "Stage", "Submit", "Watch", "Judge", "Notify", "WorkflowExecutionFailed", "cuda-oom"} {
		var found bool
		if _, history, found = strings.Cut(history, step); !found {
			t.Fatalf("the history lacks %s, or has it too early", step)
		}
	}
	contains(t, temporal(t, u, `workflow list -q "TrainyardClass = 'cuda-oom' AND TrainyardState = 'failed' AND TrainyardCluster = 'local'"`), "Failed", "job")
}
