// Package crash breaks Trainyard and what is around it, and checks that no command runs twice, none is lost,
// none is left running, no verdict is wrong and the counts add up. For a long run:
//
//	go test ./test/crash -v -timeout 1h -faults 200 -seed 7
//
// The seed fixes which faults come and when. What the server is doing just then varies.
package crash

import (
	"flag"
	"hash/fnv"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/trainyard/trainyard/internal/testlab/witness"
	"github.com/trainyard/trainyard/run"
)

var (
	moreFaults = flag.Int("faults", 0, "inject this many more faults, chosen at random")
	seed       = flag.Uint64("seed", 1, "the seed of the faults and their moments")
	// injected counts the faults that are known to have struck.
	injected atomic.Int64
)

func TestMain(m *testing.M) { witness.Main(m, 12) }

// dice gives a test the same numbers, whichever others run beside it.
func dice(t *testing.T) *rand.Rand {
	name := fnv.New64()
	_, _ = name.Write([]byte(t.Name()))
	return rand.New(rand.NewPCG(*seed, name.Sum64()))
}

func signal(t *testing.T, pid int, signal syscall.Signal) {
	t.Helper()
	if pid <= 0 {
		t.Fatal("the process to signal is not running")
	} else if err := syscall.Kill(pid, signal); err != nil {
		t.Fatal(err)
	}
}

// serve starts the server if it has died, and returns its pid.
func serve(w *witness.Witness) int {
	w.Run("server", "start")
	return w.ServerPID()
}

func wantStarts(t *testing.T, w *witness.Witness, id, want string) {
	t.Helper()
	if got := w.Started(id); got != want {
		t.Errorf("the attempts that ran are %s, want %s", got, want)
	}
}

func saying(text string) func(run.Status) bool {
	return func(status run.Status) bool { return strings.Contains(status.Reason, text) }
}

// wantVerdicts checks each trial of a campaign in which every fifth trial exits 7.
func wantVerdicts(t *testing.T, trials []run.Status) {
	t.Helper()
	for _, trial := range trials {
		state, code := run.Succeeded, 0
		if _, n := trial.ID.Split(); n%5 == 0 {
			state, code = run.Failed, 7
		}
		if last := trial.Last(); trial.State != state || last.Number != 1 || last.ExitCode == nil || *last.ExitCode != code {
			t.Errorf("%s should have exited %d at its first attempt, and is %s: %+v", trial.ID, code, trial.State, trial.Attempts)
		}
	}
}

const everyFifthFails = "((N % 5)) || exit 7"

var tenTrials = witness.SweepOf(10, "sweep: {parallel: 5}\nrun: gate go; "+everyFifthFails)

func finishTenTrials(t *testing.T, w *witness.Witness, id string) {
	t.Helper()
	_, trials := w.Finish(id, run.Failed, run.Counts{Total: 10, Succeeded: 8, Failed: 2})
	wantVerdicts(t, trials)
}
