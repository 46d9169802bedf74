package hostlist

import (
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
		"n[1-":               "",
	} {
		if got := strings.Join(Expand(list), " "); got != want {
			t.Errorf("%q: got %q, want %q", list, got, want)
		}
	}
}
