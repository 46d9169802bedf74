package kubernetes_test

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/trainyard/trainyard/internal/backend"
	"github.com/trainyard/trainyard/internal/backend/backendtest"
	"github.com/trainyard/trainyard/internal/backend/kubernetes"
	"github.com/trainyard/trainyard/internal/runfolder"
	"github.com/trainyard/trainyard/internal/testlab"
	"github.com/trainyard/trainyard/run"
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

// withOutput is target with a volume for the jobs' output alone.
func withOutput(t *testing.T, lab *testlab.Cluster, settings ...string) backendtest.Target {
	_, claim := lab.Volume(t)
	kept := target(lab, append(settings, "volumes: {/fsx: "+claim+"}")...)
	kept.Config = strings.Replace(kept.Config, "defaults: {", "defaults: {output: '/fsx/${{ id }}', ", 1)
	return kept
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
		store, stored := lab.Store(t), withOutput(t, lab)
		stored.NoCode = false
		stored.Config += fmt.Sprintf("\nstore: {url: %q, endpoint: %q, job_endpoint: %q, region: %q, credentials: %q}",
			store.URL, store.Endpoint, store.JobEndpoint, store.Region, store.Credentials)
		wantClean(t, lab)
		backendtest.Run(t, stored)
		inLab(t, stored, map[string]func(*testing.T, *backendtest.Rig){
			"a job outwaits its ticket": func(t *testing.T, r *backendtest.Rig) { outwaitsTicket(t, r, lab) },
			"a log outlives its pod":    func(t *testing.T, r *backendtest.Rig) { logOutlivesPod(t, r, lab) },
		})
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
		bare := withOutput(t, lab, "kind: Job")
		wantClean(t, lab)
		backendtest.Run(t, bare)
	})
}

func outwaitsTicket(t *testing.T, r *backendtest.Rig, lab *testlab.Cluster) {
	r.Backend.(*kubernetes.Backend).SetURLLife(12 * time.Second)
	order := r.Submit(backendtest.Job{YAML: "kubernetes: {queue: team}\nrun: cat file", Files: map[string]string{"file": "frozen\n"}})
	tickets := map[string]bool{}
	testlab.Eventually(t, "the first ticket to expire", backendtest.Wait, func() bool {
		tickets[lab.Kubectl(t, "get", "secret", of(order), "--output=jsonpath={.items[0].data}")] = true
		return len(tickets) > 2 // each is replaced at half its life
	})
	job := lab.Kubectl(t, "get", "pytorchjob", of(order), "--output=name")
	lab.Kubectl(t, "patch", job, "--type=merge", `--patch={"spec": {"runPolicy": {"suspend": false}}}`)
	r.Expect(order, run.Succeeded, "")
	if log := r.Log(order, 0, runfolder.Stdout); log != "frozen\n" {
		t.Errorf("the log is %q", log)
	}
}

// logOutlivesPod clears a finished job away while no worker runs.
func logOutlivesPod(t *testing.T, r *backendtest.Rig, lab *testlab.Cluster) {
	order := submit(r, "run: echo started; sleep 3; echo done\nsuccess: {stdout: [done]}")
	r.AwaitOutput(order, "started")
	r.Stop()
	lab.Kubectl(t, "wait", "pod", of(order), "--for=jsonpath={.status.phase}=Succeeded", "--timeout=2m")
	lab.Kubectl(t, "delete", "pytorchjob,pod", of(order), "--ignore-not-found")
	r.Start().Expect(order, run.Succeeded, "")
}
