package jobs

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/trainyard/trainyard/internal/testlab"
	"github.com/trainyard/trainyard/run"
)

func TestMarkers(t *testing.T) {
	u := local(t)
	const marker = "success: {stderr: ['max_steps=\\d+. reached']%s}\nretry: {backoff: 0s%s}\nrun: |\n  done='`max_steps=100` reached'\n  "
	for _, c := range []struct{ name, success, retry, run, story, reason string }{
		{name: "found", run: `echo "$done" >&2`, story: "succeeded"},
		{name: "on the wrong stream", run: `echo "$done"`, story: "missing-marker", reason: "stderr"},
		{name: "split over lines", run: "echo trainer.max_steps=100 >&2; echo maximum retries reached >&2", story: "missing-marker"},
		{name: "then exit 1", run: `echo "$done" >&2; exit 1`, story: "unknown", reason: "finished"},
		{name: "then exit 1, ignored", success: ", ignore_exit_code: true", run: `echo "$done" >&2; exit 1`, story: "succeeded"},
		{name: "only in the first attempt", retry: ", failures: 1", run: `((TRAINYARD_ATTEMPT > 1)) || { echo "$done" >&2; exit 1; }`, story: "unknown missing-marker"},
		{name: "late", run: `setsid bash -c 'sleep 4; echo "$0" >&2' "$done" &`, story: "succeeded"},
	} {
		id := u.Start(u.Write("job.yaml", fmt.Sprintf(marker, c.success, c.retry)+c.run))
		u.Try("wait", id)
		status := u.Status(id)
		equal(t, c.name, story(status), c.story)
		contains(t, status.Reason, c.reason)
	}
}

func TestMarkerThatReachesSharedStorageLate(t *testing.T) {
	u, _ := onSlurm(t, false)
	id := u.Start(u.Write("job.yaml", "run: 'true'\nsuccess: {stderr: [finished]}"))
	status := u.Await(id, "the wait for the log", func(s run.Status) bool { return strings.Contains(s.Reason, "last of its log") })
	u.Write(filepath.Join(status.Folder, "attempt-1", "node-0.stderr"), "finished\n")
	u.Wait(id, run.Succeeded)
}

func TestRefusalsQuoteSlurmAndAreNotRetried(t *testing.T) {
	u, _ := onSlurm(t, true)
	u.Write("job.yaml", "run: 'true'\nretry: {failures: 3}")
	for setting, want := range map[string]string{
		"slurm.partition=nosuch":       "Invalid partition name",
		"resources.gpus=9":             "Requested node configuration is not available",
		"slurm.sbatch.no-such=1":       "unrecognized option",
		"image=example.com/trainer:v1": "neither pyxis",
	} {
		status := u.Wait(u.Start("job.yaml", "--set", setting), run.Failed)
		contains(t, status.Reason, want)
		if status.Class != run.SubmitRejected || len(status.Attempts) > 1 {
			t.Errorf("%s: %s after %d attempts", setting, status.Class, len(status.Attempts))
		}
	}
}

func TestEveryResourceReachesSlurm(t *testing.T) {
	u, conf := onSlurm(t, false)
	id := u.Start(u.Write("job.yaml", "run: echo $SLURM_CPUS_PER_TASK\nresources: {gpus: 2, gpu_type: H100, cpus: 4, tasks: 2, memory: 8 GB, storage: 1MiB, time: 12:00:00}"))
	job := u.Wait(id, run.Succeeded).Last().BackendID
	contains(t, testlab.SlurmCommand(t, conf, "scontrol", "show", "job", job), "TimeLimit=12:00:00", "gpu:2", "CPUs/Task=2", "MinTmpDiskNode=1M", "NtasksPerN:B:S:C=2:")
	equal(t, "tasks", u.Run("logs", id), "2\n2\n")
}

func TestSrunsOwnErrorIsTheReason(t *testing.T) {
	u, _ := onSlurm(t, false)
	result := u.Expect(1, "run", "--set", "slurm.srun=[--no-such-plugin-option]", "--", "true")
	_, verdict, _ := strings.Cut(result.Stderr, "✗")
	contains(t, verdict, "unrecognized option '--no-such-plugin-option'")
}

func TestKilledJobs(t *testing.T) {
	u, _ := onSlurm(t, false)
	command := u.Start(u.Write("job.yaml", "run: kill -9 $$"))
	everything := u.Start(u.Write("job.yaml", "run: kill -9 $PPID $$"))
	for _, id := range []string{command, everything} {
		equal(t, "exit code", *u.Wait(id, run.Failed).Last().ExitCode, 137)
	}
}

func TestNodeSetDown(t *testing.T) {
	u, conf := onOwnSlurm(t, false, "")
	id := u.Start(u.Write("job.yaml", "resources: {nodes: 2}\nretry: {backoff: 0s}\nrun: ((TRAINYARD_ATTEMPT > 1)) || sleep 600"))
	node := u.Await(id, "the nodes", func(s run.Status) bool { return running(1)(s) && len(s.Last().Nodes) == 2 }).Last().Nodes[1]
	testlab.SlurmCommand(t, conf, "scontrol", "update", "node="+node, "state=down", "reason=test")
	status := u.Wait(id, run.Succeeded)
	equal(t, "story", story(status), "node-failure succeeded")
	if len(status.Excluded) != 1 || status.Excluded[0].Node != node {
		t.Errorf("avoiding %+v, want %s", status.Excluded, node)
	}
}

func TestNextAttemptAvoidsTheNodeWithAGPUFault(t *testing.T) {
	u, _ := onSlurm(t, true)
	id := u.Start(u.Write("job.yaml", `
resources: {nodes: 3}
retry: {backoff: 0s}
run: |
  ((TRAINYARD_ATTEMPT == 1)) || exit 0
  echo 'Watchdog caught collective operation timeout' >&2
  if ((NODE_RANK == 1)); then echo 'RuntimeError: CUDA error: uncorrectable ECC error encountered' >&2; exit 1; fi
  sleep 600`))
	status := u.Wait(id, run.Succeeded)
	equal(t, "story", story(status), "gpu-fault succeeded")
	if faulty := status.Attempts[0].Nodes[1]; slices.Contains(status.Last().Nodes, faulty) {
		t.Errorf("the second attempt ran on %s again", faulty)
	} else {
		contains(t, u.Run("status", id), "Avoiding  "+faulty, "uncorrectable ECC")
	}
}

func TestHangIsCancelledAndRetried(t *testing.T) {
	u, _ := onSlurm(t, false)
	id := u.Start(u.Write("job.yaml", "hang: 3s\nretry: {backoff: 0s}\nrun: echo step; ((TRAINYARD_ATTEMPT > 1)) || sleep 600"))
	equal(t, "story", story(u.Wait(id, run.Succeeded)), "hang succeeded")
}

// trainer counts to 3 across attempts, one step for each checkpoint signal.
const trainer = `step=$(cat "$TRAINYARD_OUTPUT/step" 2>/dev/null || echo 0)
((step < 2)) || { echo finished; exit 0; }
trap 'echo $((step + 1)) >"$TRAINYARD_OUTPUT/step"; echo "saved step $((step + 1))"; exit 0' USR1
while :; do sleep 0.1; done`

func TestCheckpointAndResumeUnderSrun(t *testing.T) {
	u, _ := onSlurm(t, true)
	u.Write("train.sh", trainer)
	id := u.Start(u.Write("job.yaml", `
resources: {time: 1m}
slurm: {srun: [--cpu-bind=none]}
checkpoint: {marker: saved step, signal: USR1, before: 56s}
retry: {interruptions: 0}
success: {stdout: [finished]}
run: bash train.sh | tee copy.log`))
	equal(t, "story", story(u.Wait(id, run.Succeeded)), "time-limit time-limit succeeded")
}

func TestCleanEarlyExitResumesWhileItMakesProgress(t *testing.T) {
	u := local(t)
	u.Write("job.yaml", `
checkpoint: {marker: successfully saved checkpoint, stopped: exiting program after}
run: |
  echo "successfully saved checkpoint from iteration $((TRAINYARD_ATTEMPT < 3 ? TRAINYARD_ATTEMPT : 2))"
  echo exiting program after 230 minutes`)
	status := u.Wait(u.Start("job.yaml"), run.Failed)
	equal(t, "story", story(status), "time-limit time-limit time-limit")
}

func TestFromContinuesInTheOutputButNeverBesideAnotherJob(t *testing.T) {
	u, gate := local(t), outside(t)
	u.Write("job.yaml", `run: echo 7 >"$TRAINYARD_OUTPUT/step"; exit 1`)
	u.Expect(1, "run", "job.yaml", "--id", "broken")
	u.Write("job.yaml", `run: cat "$TRAINYARD_OUTPUT/step"; until [[ -e `+gate+` ]]; do sleep 0.1; done`)
	mended := u.Start("job.yaml", "--from", "broken")
	u.Await(mended, "the new job", running(1))
	contains(t, u.Expect(2, "run", "job.yaml", "--from", "broken").Stderr, mended+" still writes")
	contains(t, u.Expect(2, "run", "job.yaml", "--from", mended).Stderr, "still writes")
	contains(t, u.Expect(1, "retry", "broken").Stderr, mended+" still writes")
	u.Write(gate, "")
	equal(t, "output", u.Wait(mended, run.Succeeded).Output, u.Status("broken").Output)
	equal(t, "log", u.Run("logs", mended), "7\n")
}

func TestExplainNeedsNoServer(t *testing.T) {
	u := local(t)
	const line = "[rank3]: torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB"
	var got struct{ Class, Action, Evidence string }
	u.JSON(&got, "explain", u.Write("train.log", "step 1\r\n\x1b[31m"+line+"\x1b[0m\r\nChildFailedError\r\n"), "--json")
	equal(t, "diagnosis", got.Class+" "+got.Action, "cuda-oom stop")
	contains(t, got.Evidence, "CUDA out of memory. Tried to allocate 2.00 GiB")
	equal(t, "server", u.ServerPID(), 0)
}
