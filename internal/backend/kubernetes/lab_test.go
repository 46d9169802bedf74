package kubernetes_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"go.uber.org/zap"

	"github.com/trainyard/trainyard/internal/backend"
	"github.com/trainyard/trainyard/internal/backend/backendtest"
	"github.com/trainyard/trainyard/internal/backend/kubernetes"
	"github.com/trainyard/trainyard/internal/testlab"
	"github.com/trainyard/trainyard/spec"
)

// target is the lab with no store, and with a root that pods can't see. settings are more keys of the section.
func target(lab *testlab.Cluster, settings ...string) backendtest.Target {
	return backendtest.Target{
		Config: fmt.Sprintf("backend: kubernetes\ndefaults: {image: %q}\nkubernetes: {kubeconfig: %q, %s}",
			lab.Image, lab.Kubeconfig, strings.Join(settings, ", ")),
		New: func(_ *testing.T, cluster *spec.Cluster) backend.Backend {
			return kubernetes.New(cluster, zap.NewNop())
		},
		NoCode: true,
	}
}

// sharing is the lab with its root on a volume.
func sharing(t *testing.T, lab *testlab.Cluster, settings ...string) backendtest.Target {
	dir, claim := lab.Volume(t)
	shared := target(lab, append(settings, fmt.Sprintf("volumes: {%q: %s}", dir, claim))...)
	shared.NoCode, shared.Root = false, func(t *testing.T) string {
		root, err := os.MkdirTemp(dir, "root")
		if err != nil {
			t.Fatal(err)
		}
		return root
	}
	return shared
}

// wantClean runs after a test's jobs have ended, and fails unless all that they had on the cluster goes.
func wantClean(t *testing.T, lab *testlab.Cluster) {
	t.Cleanup(func() {
		testlab.Eventually(t, "the namespace to empty", backendtest.Wait, func() bool {
			return lab.Kubectl(t, "get", "pytorchjobs,jobs,pods,secrets,services", "--output=name") == ""
		})
	})
}

func TestConformance(t *testing.T) {
	t.Parallel()
	t.Run("PyTorchJob with a store", func(t *testing.T) {
		t.Parallel()
		lab := testlab.Kubernetes(t)
		store, stored := lab.Store(t), target(lab)
		stored.NoCode = false
		stored.Config += fmt.Sprintf("\nstore: {url: %q, endpoint: %q, job_endpoint: %q, region: %q, credentials: %q}",
			store.URL, store.Endpoint, store.JobEndpoint, store.Region, store.Credentials)
		wantClean(t, lab)
		backendtest.Run(t, stored)
	})
	t.Run("Indexed Job on a shared volume", func(t *testing.T) {
		t.Parallel()
		lab := testlab.Kubernetes(t)
		shared := sharing(t, lab, "kind: Job")
		wantClean(t, lab)
		backendtest.Run(t, shared)
	})
	t.Run("Indexed Job with neither", func(t *testing.T) {
		t.Parallel()
		lab := testlab.Kubernetes(t)
		wantClean(t, lab)
		backendtest.Run(t, target(lab, "kind: Job"))
	})
}
