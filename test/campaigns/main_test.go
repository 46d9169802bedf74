// Package campaigns tells users' stories of sweeps, through the real CLI.
package campaigns

import (
	"reflect"
	"strings"
	"testing"

	"github.com/trainyard/trainyard/internal/testlab"
	"github.com/trainyard/trainyard/internal/testlab/witness"
)

func TestMain(m *testing.M) { witness.Main(m, 8) }

func local(t *testing.T, settings ...string) *witness.Witness {
	t.Parallel()
	return witness.New(t, "", settings...)
}

func slurm(t *testing.T) *witness.Witness {
	t.Parallel()
	return witness.New(t, testlab.Slurm(t, false))
}

var sweepOf = witness.SweepOf

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}
