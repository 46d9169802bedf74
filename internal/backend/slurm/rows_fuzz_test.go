package slurm

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/trainyard/trainyard/internal/backend"
)

// FuzzStatus checks that squeue and sacct tell the same of a failed array, whatever free text ends their rows.
func FuzzStatus(f *testing.F) {
	f.Add(uint16(3), uint8(2), uint8(1), "a|b|RUNNING")
	f.Fuzz(func(t *testing.T, first uint16, more, code uint8, text string) {
		text, code = strings.ReplaceAll(text, "\n", " "), max(code, 1)
		tasks := fmt.Sprintf("%d-%d%%2", first, int(first)+int(more))
		for _, rows := range [][]row{
			slices.Collect(parseSqueue(fmt.Sprintf("7|%s|FAILED|%d|1|2|N/A|n[1-2]|ours|%s\n", tasks, int(code)<<8, text))),
			slices.Collect(parseSacct(fmt.Sprintf("7_[%s]|FAILED|%d:0|1|2|n[1-2]|%s\n", tasks, code, text))),
		} {
			if len(rows) != int(more)+1 {
				t.Fatalf("tasks %s give %d rows", tasks, len(rows))
			}
			for i, r := range rows {
				got := r.status()
				if got.ID != fmt.Sprint("7_", int(first)+i) || got.Phase != backend.Ended || got.ExitCode == nil || *got.ExitCode != int(code) || len(got.Nodes) != 2 {
					t.Fatalf("%+v gives %+v", r, got)
				}
			}
		}
	})
}
