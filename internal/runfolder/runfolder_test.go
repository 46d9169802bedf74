package runfolder

import (
	"os"
	"strconv"
	"sync"
	"testing"
	"time"
)

func TestFirstClaimStands(t *testing.T) {
	attempt := Attempt(t.TempDir())
	owners := make([]string, 16)
	var group sync.WaitGroup
	for i := range owners {
		group.Go(func() {
			if claim, err := attempt.ClaimFor("batch", i, strconv.Itoa(i), time.Now()); err == nil {
				owners[i] = claim.ID
			}
		})
	}
	group.Wait()
	last, err := attempt.Withdraw()
	for _, owner := range owners {
		if err != nil || last.Withdrawn() || owner != last.ID {
			t.Fatalf("owners %q, and then %+v, %v", owners, last, err)
		}
	}
}

// The text is what format 1 scripts write. They can still be queued after an upgrade.
func TestExitRecordCountsOnlyWhenWhole(t *testing.T) {
	const record = "format 1\nexit 3\nsignal TERM\nnodes n[1-2]\nwarned\n  12 /a b/node-0.stderr\n 340 /a b/node-1.stdout\n 352 total\nend\n"
	attempt := Attempt(t.TempDir())
	for cut := range len(record) + 1 {
		if err := os.WriteFile(attempt.File(ExitFile(0)), []byte(record[:cut]), 0o644); err != nil {
			t.Fatal(err)
		}
		exit, complete, err := attempt.Exit(1)
		if err != nil || complete != (cut == len(record)) {
			t.Fatalf("after %d bytes: %+v, %v", cut, exit, err)
		}
		if complete && (exit.Code != 3 || exit.Signal != "TERM" || !exit.Warned || len(exit.Nodes) != 2 || len(exit.Logs) != 2 || exit.Logs["node-1.stdout"] != 340) {
			t.Errorf("got %+v", exit)
		}
	}
	if exit, complete, _ := attempt.Exit(2); exit == nil || complete {
		t.Error("one record of two is complete")
	}
}
