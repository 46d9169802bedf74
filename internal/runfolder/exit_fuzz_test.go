package runfolder

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
)

// FuzzExit checks that a record is read as it was written wherever the run's folder is, and only when it is whole.
func FuzzExit(f *testing.F) {
	f.Add(uint8(3), uint32(340), "/a b/exit 0", uint16(20), "exit x\nnodes n[1-\nend\n")
	f.Fuzz(func(t *testing.T, code uint8, size uint32, folder string, cut uint16, noise string) {
		if got := parseExit(noise); (got != nil) != strings.HasSuffix(noise, "\nend\n") {
			t.Errorf("%q gives %+v", noise, got)
		}
		// wc escapes a line break in a name.
		folder = strings.ReplaceAll(folder, "\n", `\n`)
		record := fmt.Sprintf("format 1\nexit %d\nnodes n[1-2]\n%9d %s/node-1.stdout\n%9[2]d total\nend\n", code, size, folder)
		want := &Exit{Code: int(code), Nodes: []string{"n1", "n2"}, Logs: map[string]int64{"node-1.stdout": int64(size)}}
		if got := parseExit(record); !reflect.DeepEqual(got, want) {
			t.Errorf("%q gives %+v", record, got)
		}
		if part := record[:int(cut)%len(record)]; parseExit(part) != nil {
			t.Errorf("%q counts as whole", part)
		}
	})
}
