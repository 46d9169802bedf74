package ledger

import (
	"encoding/json"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/trainyard/trainyard/internal/watch"
	"github.com/trainyard/trainyard/run"
)

func TestNumbersBehavesAsASet(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var set Numbers
	model := map[int]bool{}
	for range 5000 {
		if n := 1 + random.IntN(30); random.IntN(2) == 0 {
			set.Add(n)
			model[n] = true
		} else {
			set.Remove(n)
			delete(model, n)
		}
		if !slices.Equal(slices.Collect(set.All()), slices.Sorted(maps.Keys(model))) || set.Len() != len(model) || set.Has(7) != model[7] {
			t.Fatalf("%v, want %v", set, model)
		}
		for i := 1; i < len(set); i++ {
			if set[i-1][1]+1 >= set[i][0] {
				t.Fatalf("%v has ranges that touch", set)
			}
		}
	}
}

func TestCountsAddUp(t *testing.T) {
	c := Campaign{Census: watch.Census{Running: 3, Queued: 50}}
	c.Status = run.Status{State: run.Running, Counts: &run.Counts{Total: 54, Rejected: 12, Succeeded: 7, Failed: 1}}
	if got, want := *c.Report().Counts, (run.Counts{Total: 54, Rejected: 12, Succeeded: 7, Failed: 1, Running: 3, Queued: 31}); got != want {
		t.Errorf("running: %+v", got)
	}
	c.Status.State, c.Halt = run.Succeeded, &Halt{Rest: run.Stopped}
	if got, want := *c.Report().Counts, (run.Counts{Total: 54, Rejected: 12, Succeeded: 7, Failed: 1, Stopped: 34}); got != want {
		t.Errorf("halted: %+v", got)
	}
}

func TestUsersTextStaysText(t *testing.T) {
	if got := Is(ClusterKey, `it's \ OR 1`); got != `TrainyardCluster = 'it\'s \\ OR 1'` {
		t.Errorf("query: %s", got)
	}
	if got := Markdown("[a](b) <i>\n*c*", 100); got != `\[a\]\(b\) \<i\> \*c\*` {
		t.Errorf("Markdown: %s", got)
	}
	if encoded, _ := json.Marshal(Markdown(strings.Repeat("<", 500), 300)); len(encoded) > 302 {
		t.Errorf("a summary takes %d bytes", len(encoded))
	}
	if got := CodeBlock("a\n```\nb", 100); got != "````\na\n```\nb\n````\n" {
		t.Errorf("code: %s", got)
	}
}
