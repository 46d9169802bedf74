package crash

import (
	"context"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/trainyard/trainyard/internal/testlab"
	"github.com/trainyard/trainyard/internal/testlab/witness"
	"github.com/trainyard/trainyard/run"
)

// A fault strikes once, during one step of a run's life.
type fault struct {
	name string
	// bash, unless empty, stands in for the next call of program. Its parent is the server.
	program, bash string
	// server and cli say what to kill at a random moment instead.
	server, cli bool
}

func killBefore(program string) fault {
	return fault{name: "kill before " + program, program: program, bash: `kill -9 $PPID`}
}

func killAfter(program string) fault {
	return fault{name: "kill after " + program, program: program, bash: `real "$@" >/dev/null; kill -9 $PPID`}
}

var (
	killServer = fault{name: "kill the server", server: true}
	killCLI    = fault{name: "kill the CLI", cli: true}
	killBoth   = fault{name: "kill both", server: true, cli: true}
	// The orphan queues its job when the next server may have given up on it, and sent another.
	lateSbatch = fault{name: "sbatch outlives the server", program: "sbatch",
		bash: `script=$(cat); kill -9 $PPID; (sleep 6; real "$@" <<<"$script") >/dev/null 2>&1 &`}
	sbatchTimesOut = fault{name: "sbatch queues and times out", program: "sbatch",
		bash: `real "$@" >/dev/null; echo 'sbatch: error: Batch job submission failed: Socket timed out on send/recv operation' >&2; exit 1`}
)

// The faults that can strike at each step of a story.
var (
	atSubmit  = []fault{killBefore("sbatch"), killAfter("sbatch"), lateSbatch, sbatchTimesOut, killBoth, killCLI}
	atAttempt = []fault{killAfter("squeue"), killServer, killBefore("sbatch"), killAfter("sbatch"), lateSbatch, sbatchTimesOut}
	atCancel  = []fault{killBefore("scancel"), killAfter("scancel"), killBefore("squeue"), killCLI, killServer, killBoth}
	atRetry   = []fault{killCLI, killBoth, killAfter("sbatch"), lateSbatch, killBefore("sbatch"), killServer}
)

func TestFaultsAtEveryStep(t *testing.T) {
	t.Parallel()
	t.Cleanup(func() { t.Logf("%d faults so far, with seed %d", injected.Load(), *seed) })
	const steps = 4
	for i := range len(atSubmit) + (*moreFaults+steps-1)/steps {
		t.Run(fmt.Sprint(i+1), func(t *testing.T) {
			t.Parallel()
			s := story{Witness: witness.New(t, testlab.Slurm(t, i%2 == 1)), t: t, dice: dice(t), number: i}
			s.id = string(run.NewID("story"))
			s.tell(i%3 == 2)
		})
	}
}

// story takes a run through submission, a second attempt, cancel and retry, with a fault at each.
type story struct {
	*witness.Witness
	t      *testing.T
	dice   *rand.Rand
	number int
	id     string
}

// Trial 1 and a lone job need a second attempt, 2 fails for good, 3 succeeds, and the rest wait.
const plot = `
retry: {backoff: 10ms, rules: [{pattern: hiccup}], failures: 1}
run: |
  gate first
  case ${N-1}.$TRAINYARD_ATTEMPT in
    1.1) echo hiccup >&2; exit 1 ;;
    2.1) echo "ModuleNotFoundError: No module named 'torch'" >&2; exit 1 ;;
    3.1) ;;
    *) gate last ;;
  esac
`

func (s story) tell(lone bool) {
	file, first, second, all := witness.SweepOf(5, plot), 5, 6, "1.1 1.2 1.3 2.1 2.2 3.1 4.1 4.2 5.1 5.2"
	if lone {
		file, first, second, all = plot, 1, 2, "0.1 0.2 0.3"
	}
	file = s.Write("job.yaml", file)
	s.ShimSubmit(shim("sbatch"))
	s.Shim("squeue", shim("squeue"))
	s.Shim("scancel", shim("scancel"))

	s.strike(atSubmit, "", "run", "--detach", "--id", s.id, file)
	s.Run("run", "--detach", "--id", s.id, file)
	s.AwaitStarts(s.id, first)

	s.strike(atAttempt, "first")
	s.AwaitStarts(s.id, second)
	s.Await(s.id, "trials 2 and 3 to end", func(now run.Status) bool { return lone || now.Counts.Ended() == 2 })

	s.strike(atCancel, "", "cancel", s.id)
	s.Run("cancel", s.id)
	if running := s.Running(s.id); running > 0 {
		s.t.Errorf("cancel returned with %d commands running", running)
	}
	if lone {
		s.Wait(s.id, run.Cancelled)
	} else {
		s.Finish(s.id, run.Cancelled, run.Counts{Total: 5, Succeeded: 1, Failed: 1, Cancelled: 3})
	}

	s.strike(atRetry, "last", "retry", "--detach", s.id)
	if s.Status(s.id).State == run.Cancelled {
		s.Run("retry", "--detach", s.id)
	}
	s.Wait(s.id, run.Succeeded)
	s.Audit(s.id)
	wantStarts(s.t, s.Witness, s.id, all)
}

// shim calls the program, unless it is the first to find a fault waiting.
func shim(program string) string {
	return fmt.Sprintf(`mv "$NOTES/%s.fault" "$NOTES/striking" 2>/dev/null || { real "$@"; exit; }
trap 'echo yes >>"$NOTES/struck"' EXIT
. "$NOTES/striking"`, program)
}

// strike opens a gate or runs a command, or both, and has one of the faults strike what follows.
// The first stories take the faults in turn, and later ones at random.
func (s story) strike(faults []fault, gate string, command ...string) {
	f := faults[s.dice.IntN(len(faults))]
	if s.number < len(faults) {
		f = faults[s.number]
	}
	moment := time.Duration(s.dice.Int64N(int64(400 * time.Millisecond)))
	if !f.server {
		moment /= 3 // a command is soon over
	}
	server, struck := serve(s.Witness), len(s.Lines("struck"))
	if f.bash != "" {
		s.Write(filepath.Join(s.Notes, f.program+".fault"), f.bash)
	}
	if gate != "" {
		s.Open(gate)
	}
	ctx, killCLI := context.WithCancel(s.t.Context())
	defer killCLI()
	if command != nil {
		cli := s.Command(ctx, command...)
		if err := cli.Start(); err != nil {
			s.t.Fatal(err)
		}
		defer func() {
			killCLI()
			_ = cli.Wait() // the story repeats the command
		}()
	}
	if f.bash != "" {
		s.Until(f.name, func() bool { return len(s.Lines("struck")) > struck })
		s.t.Log(f.name)
	} else {
		time.Sleep(moment)
		s.t.Log(f.name, "after", moment)
	}
	if f.cli {
		killCLI()
	}
	if f.server {
		signal(s.t, server, syscall.SIGKILL)
	}
	injected.Add(1)
	serve(s.Witness)
}
