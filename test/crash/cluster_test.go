package crash

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/trainyard/trainyard/internal/testlab"
	"github.com/trainyard/trainyard/internal/testlab/witness"
	"github.com/trainyard/trainyard/run"
)

// impatient makes Slurm's programs give up soon, and keeps the nodes from being blamed for the controller's silence.
const impatient = "MessageTimeout=4\nSlurmdTimeout=600\n"

// daemon is the pid of a daemon in the test's own lab.
func daemon(t *testing.T, conf, name string) int {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(filepath.Dir(conf), "..", "run", name+".pid"))
	if err != nil {
		t.Fatal(err)
	}
	pid, _ := strconv.Atoi(strings.TrimSpace(string(text)))
	return pid
}

func TestTheControllerIsAway(t *testing.T) {
	t.Parallel()
	for name, away := range map[string]syscall.Signal{"frozen": syscall.SIGSTOP, "restarted": syscall.SIGTERM} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			conf, up := testlab.PrivateSlurm(t, false, impatient)
			w, controller := witness.New(t, conf), daemon(t, conf, "slurmctld")
			// Trials 1 and 2 end while it is away, so the next two are submitted into the void. 3 to 5 run throughout.
			id := w.Launch(witness.SweepOf(10, "sweep: {parallel: 5}\nrun: if ((N < 3)); then gate away; else gate back; fi; "+everyFifthFails))
			w.AwaitStarts(id, 5)
			signal(t, controller, away)
			t.Cleanup(func() { _ = syscall.Kill(controller, syscall.SIGCONT) })
			injected.Add(1)
			w.Open("away")
			if status := w.Await(id, "the outage to be named", saying("can't be reached")); status.Counts.Failed+status.Counts.Cancelled > 0 {
				t.Errorf("the outage ended trials: %+v", *status.Counts)
			}
			if away == syscall.SIGSTOP {
				signal(t, controller, syscall.SIGCONT)
			}
			up()
			w.Open("back")
			finishTenTrials(t, w, id)
		})
	}
}

// A controller that crashes can lose its newest jobs. It then kills them on the nodes, and gives their ids to others.
func TestTheControllerCrashesAndForgetsItsJobs(t *testing.T) {
	t.Parallel()
	conf, up := testlab.PrivateSlurm(t, false, impatient)
	w := witness.New(t, conf)
	id := w.Launch(witness.SweepOf(6, "sweep: {parallel: 3}\nretry: {backoff: 10ms}\nrun: ((N > 3 || TRAINYARD_ATTEMPT > 1)) || gate never"))
	w.AwaitStarts(id, 3)
	signal(t, daemon(t, conf, "slurmctld"), syscall.SIGKILL)
	saved, err := filepath.Glob(filepath.Join(filepath.Dir(conf), "..", "state", "job_state*"))
	testlab.Must(t, err)
	for _, file := range saved {
		testlab.Must(t, os.RemoveAll(file))
	}
	injected.Add(1)
	up()
	w.Finish(id, run.Succeeded, run.Counts{Total: 6, Succeeded: 6})
	wantStarts(t, w, id, "1.1 1.2 2.1 2.2 3.1 3.2 4.1 5.1 6.1")
}

func TestJobsEndAndArePurgedWhileAccountingAndTheServerAreDown(t *testing.T) {
	t.Parallel()
	conf, _ := testlab.PrivateSlurm(t, true, impatient+"MinJobAge=2")
	w := witness.New(t, conf)
	id := w.Launch(tenTrials)
	w.AwaitStarts(id, 5)
	signal(t, daemon(t, conf, "slurmdbd"), syscall.SIGKILL)
	w.KillServer()
	injected.Add(2)
	w.Open("go")
	w.Until("Slurm to forget the jobs", func() bool { return testlab.SlurmCommand(t, conf, "squeue", "--noheader", "--states=all") == "" })
	finishTenTrials(t, w, id)
}
