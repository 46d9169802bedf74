package hostlist

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestExpand(t *testing.T) {
	for list, want := range map[string]string{
		"":                   "",
		"n1":                 "n1",
		"a[08-10,12],b":      "a08 a09 a10 a12 b",
		"r[1-2]n[1-2]-gpu,c": "r1n1-gpu r1n2-gpu r2n1-gpu r2n2-gpu c",
		"n[0-6:3]":           "n0 n3 n6",
		"a,,b, c[1-2],":      "a b c1 c2",
		"n[1-":               "",
	} {
		if got := strings.Join(Expand(list), " "); got != want {
			t.Errorf("%q: got %q, want %q", list, got, want)
		}
	}
}

// FuzzExpand compares a list that is written as Slurm would write it with plain loops, whatever items come after it.
func FuzzExpand(f *testing.F) {
	f.Add("rack", uint16(98), uint8(3), uint8(3), "b[1-2]x[3,5],c")
	f.Fuzz(func(t *testing.T, prefix string, low uint16, more, width uint8, rest string) {
		if strings.ContainsAny(prefix, "[],") || strings.TrimSpace(prefix) != prefix {
			t.Skip()
		}
		var want []string
		for n := int(low); n <= int(low)+int(more); n++ {
			want = append(want, fmt.Sprintf("%s%0*d-a", prefix, int(width%8), n))
		}
		list := fmt.Sprintf("%s[%0*d-%d]-a,%s", prefix, int(width%8), low, int(low)+int(more), rest)
		got := Expand(list)
		if len(got) < len(want) || !slices.Equal(got[:len(want)], want) || len(got) > limit || slices.Contains(got, "") {
			t.Errorf("%q gives %d names: %q", list, len(got), got[:min(len(got), 10)])
		}
	})
}
