package slurm_test

import (
	"testing"

	"github.com/trainyard/trainyard/internal/backend"
	"github.com/trainyard/trainyard/internal/backend/backendtest"
	"github.com/trainyard/trainyard/internal/backend/slurm"
	"github.com/trainyard/trainyard/internal/testlab"
	"github.com/trainyard/trainyard/spec"
)

func target(config string) backendtest.Target {
	return backendtest.Target{
		Config: "backend: slurm\n" + config,
		New:    func(*testing.T, *spec.Cluster) backend.Backend { return slurm.New() },
	}
}

func TestConformance(t *testing.T) {
	t.Run("in the batch shell, without accounting", func(t *testing.T) {
		t.Setenv("SLURM_CONF", testlab.Slurm(t, false))
		backendtest.Run(t, target(""))
	})
	t.Run("under srun, with accounting", func(t *testing.T) {
		t.Setenv("SLURM_CONF", testlab.Slurm(t, true))
		backendtest.Run(t, target("slurm: {srun: [--cpu-bind=none]}"))
	})
}
