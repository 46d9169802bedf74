package local_test

import (
	"testing"

	"github.com/trainyard/trainyard/internal/backend"
	"github.com/trainyard/trainyard/internal/backend/backendtest"
	"github.com/trainyard/trainyard/internal/backend/local"
	"github.com/trainyard/trainyard/spec"
)

var target = backendtest.Target{
	Config: "backend: local",
	New:    func(*testing.T, *spec.Cluster) backend.Backend { return local.New() },
}

func TestConformance(t *testing.T) { backendtest.Run(t, target) }
