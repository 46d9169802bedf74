package jobs

import (
	"strings"
	"testing"

	"github.com/trainyard/trainyard/internal/testlab"
	"github.com/trainyard/trainyard/run"
)

// Slurm checks limits twice a minute, so this takes up to a minute and a half.
func TestSlurmsOwnTimeLimit(t *testing.T) {
	u, _ := onSlurm(t, true)
	const job = "resources: {time: 1m}\nrun: |\n  ((TRAINYARD_ATTEMPT == 1)) || exit 0\n  echo saved step 1\n  trap 'exit 0' TERM\n  sleep 600 & wait\n"
	plain := u.Start(u.Write("job.yaml", job+"slurm: {srun: [--cpu-bind=none]}"))
	resumed := u.Start(u.Write("job.yaml", job+"checkpoint: {marker: saved step}"))
	equal(t, "a job that exits 0 on TERM", story(u.Wait(plain, run.Failed)), "time-limit")
	equal(t, "a job with checkpoints", story(u.Wait(resumed, run.Succeeded)), "time-limit succeeded")
}

// Slurm signals a job's processes one by one, the script last. With this many, the command has exited 0 by then.
func TestCommandThatEndsBeforeSlurmsSignalReachesTheScript(t *testing.T) {
	u, conf := onSlurm(t, false)
	u.Write("job.yaml", `
run: |
  trap 'exit 0' TERM
  set -m
  for _ in {1..400}; do sleep 600 & done
  echo ready
  wait -n || :`)
	for _, srun := range []string{"[]", "[--cpu-bind=none]"} {
		id := u.Start("job.yaml", "--set", "slurm.srun="+srun)
		job := u.Await(id, "the processes", func(s run.Status) bool { return running(1)(s) && u.Run("logs", id, "--stdout") == "ready\n" }).Last().BackendID
		testlab.SlurmCommand(t, conf, "scancel", job)
		u.Try("wait", id)
		equal(t, "srun: "+srun, story(u.Status(id)), "cancelled")
	}
}

func preempt(t *testing.T, conf string) {
	testlab.SlurmCommand(t, conf, "sbatch", "--partition=high", "--nodes=4", "--exclusive", "--output=/dev/null", "--wrap=true")
}

func TestPreemptionsDoNotUseUpFailures(t *testing.T) {
	u, conf := onOwnSlurm(t, true, "")
	id := u.Start(u.Write("job.yaml", "retry: {failures: 0, backoff: 0s}\nrun: ((TRAINYARD_ATTEMPT > 5)) || sleep 600"))
	for attempt := 1; attempt <= 5; attempt++ {
		u.Await(id, "an attempt to preempt", running(attempt))
		preempt(t, conf)
	}
	equal(t, "story", story(u.Wait(id, run.Succeeded)), strings.Repeat("preempted ", 5)+"succeeded")
}

// A grace time starts with a TERM to the job's steps alone, so the job ends by itself.
func TestPreemptionWithAGraceTime(t *testing.T) {
	u, conf := onOwnSlurm(t, false, "")
	testlab.SlurmCommand(t, conf, "scontrol", "update", "PartitionName=low", "GraceTime=300")
	u.Write("train.sh", `((TRAINYARD_ATTEMPT == 1)) || exit 0; trap "exit $1" TERM; echo ready; while :; do sleep 0.1; done`)
	ids := map[string]string{}
	for _, job := range []string{
		"run: srun bash train.sh 0",
		"run: srun bash train.sh 1",
		"run: bash train.sh 0\nslurm: {srun: [--cpu-bind=none]}",
		"run: bash train.sh 1\nslurm: {srun: [--cpu-bind=none]}",
	} {
		id := u.Start(u.Write("job.yaml", job+"\nretry: {backoff: 0s}"))
		u.Await(id, "the trainer", func(s run.Status) bool { return running(1)(s) && u.Run("logs", id, "--stdout") == "ready\n" })
		ids[job] = id
	}
	preempt(t, conf)
	for job, id := range ids {
		u.Try("wait", id)
		equal(t, job, story(u.Status(id)), "preempted succeeded")
	}
}

func TestJobMayCancelAStepOfItsOwn(t *testing.T) {
	u, _ := onSlurm(t, false)
	id := u.Start(u.Write("job.yaml", `
run: |
  srun bash -c 'touch up; exec sleep 600' &
  until [[ -e up ]]; do sleep 0.1; done
  scancel --signal=TERM "$SLURM_JOB_ID.0"
  wait`))
	u.Wait(id, run.Succeeded)
	contains(t, u.Run("logs", id, "--stderr"), "CANCELLED AT")
}

// With select/linear, a suspended job keeps its PreemptTime for good.
func TestJobThatWasOnceSuspendedFailsForItsOwnReason(t *testing.T) {
	u, conf := onOwnSlurm(t, false, "PreemptMode=SUSPEND,GANG\nSelectType=select/linear\nSelectTypeParameters=CR_Memory")
	testlab.SlurmCommand(t, conf, "scontrol", "update", "PartitionName=low", "PreemptMode=SUSPEND")
	gate := outside(t)
	id := u.Start(u.Write("job.yaml", "resources: {memory: 10MiB}\nrun: until [[ -e "+gate+" ]]; do sleep 0.1; done; exit 3"))
	job := u.Await(id, "the job", running(1)).Last().BackendID
	testlab.SlurmCommand(t, conf, "sbatch", "--wait", "--partition=high", "--nodes=4", "--exclusive", "--mem=10", "--output=/dev/null", "--wrap=true")
	if testlab.SlurmCommand(t, conf, "squeue", "--noheader", "--Format=PreemptTime:", "--jobs="+job) == "N/A" {
		t.Fatal("the job was not preempted")
	}
	u.Write(gate, "")
	equal(t, "story", story(u.Wait(id, run.Failed)), "unknown")
}
