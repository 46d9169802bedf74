package worker

import (
	"fmt"

	"go.uber.org/zap"

	"github.com/trainyard/trainyard/internal/backend"
	"github.com/trainyard/trainyard/internal/backend/kag"
	"github.com/trainyard/trainyard/internal/backend/kubernetes"
	"github.com/trainyard/trainyard/internal/backend/lepton"
	"github.com/trainyard/trainyard/internal/backend/local"
	"github.com/trainyard/trainyard/internal/backend/slurm"
	"github.com/trainyard/trainyard/spec"
)

// NewBackend returns the backend that a cluster's config names.
func NewBackend(cluster *spec.Cluster, log *zap.Logger) (backend.Backend, error) {
	switch cluster.Backend {
	case spec.BackendLocal:
		return local.New(), nil
	case spec.BackendSlurm:
		return slurm.New(), nil
	case spec.BackendLepton:
		return lepton.New(cluster, log), nil
	case spec.BackendKAG:
		return kag.New(cluster, log), nil
	case spec.BackendKubernetes:
		return kubernetes.New(cluster, log), nil
	}
	return nil, fmt.Errorf("cluster %s: there is no backend %q", cluster.Name, cluster.Backend)
}
