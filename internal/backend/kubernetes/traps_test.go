package kubernetes_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/trainyard/trainyard/internal/backend/backendtest"
	"github.com/trainyard/trainyard/internal/runfolder"
	"github.com/trainyard/trainyard/internal/testlab"
	"github.com/trainyard/trainyard/internal/verdict"
	"github.com/trainyard/trainyard/internal/watch"
	"github.com/trainyard/trainyard/run"
)

const sleeper = "run: echo started; sleep 600"

// inLab runs tests in parallel, each with a rig of its own in one namespace.
func inLab(t *testing.T, target backendtest.Target, tests map[string]func(*testing.T, *backendtest.Rig)) {
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, backendtest.NewRig(t, target).Start())
		})
	}
}

func submit(r *backendtest.Rig, yaml string) watch.Order {
	return r.Submit(backendtest.Job{YAML: yaml})
}

// of selects an attempt's objects for kubectl.
func of(order watch.Order) string { return "--selector=trainyard/token=" + string(order.Token()) }

func awaitReason(r *backendtest.Rig, order watch.Order, text string) {
	r.Progress(order, "the reason "+text, func(p watch.Progress) bool { return strings.Contains(p.Attempt.Reason, text) })
}

func wantSaid(t *testing.T, judged verdict.Verdict, text string) {
	t.Helper()
	if !strings.Contains(judged.Reason+judged.Evidence, text) {
		t.Errorf("the verdict does not say %q: %+v", text, judged)
	}
}

// The operator replaces a pod that was deleted by force, and here no worker is there to see it.
func TestReplacementNeverRuns(t *testing.T) {
	t.Parallel()
	lab := testlab.Kubernetes(t)
	for name, target := range map[string]backendtest.Target{"shared": sharing(t, lab), "logs alone": target(lab)} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, dir := backendtest.NewRig(t, target).Start(), t.TempDir()
			order := submit(r, fmt.Sprintf("mounts: [%s:/proof]\nrun: echo ran >>/proof/runs; echo started; sleep 600", dir))
			r.AwaitOutput(order, "started")
			r.Stop()
			// An operator that catches the pod on its way out fails the job instead, so hide the pod from it.
			lab.Kubectl(t, "label", "pod", of(order), "training.kubeflow.org/job-name-")
			lab.Kubectl(t, "delete", "pod", of(order), "--force", "--wait=false")
			testlab.Eventually(t, "a replacement that is held back", backendtest.Wait, func() bool {
				return strings.Contains(lab.Kubectl(t, "get", "pod", of(order)), "SchedulingGated")
			})
			_, judged := r.Start().Expect(order, run.Failed, run.Preempted)
			wantSaid(t, judged, "was deleted")
			if runs, _ := os.ReadFile(filepath.Join(dir, "runs")); string(runs) != "ran\n" {
				t.Errorf("the command left %q, want one run", runs)
			}
		})
	}
}

func TestInterruptions(t *testing.T) {
	t.Parallel()
	lab := testlab.Kubernetes(t)
	wantClean(t, lab)
	podOf := func(t *testing.T, order watch.Order) string {
		return lab.Kubectl(t, "get", "pod", of(order), "--output=jsonpath={.items[0].metadata.name}")
	}
	inLab(t, target(lab), map[string]func(*testing.T, *backendtest.Rig){
		"a deleted pod keeps its log, and is no success": func(t *testing.T, r *backendtest.Rig) {
			order := submit(r, "resources: {nodes: 2}\nrun: trap 'echo bye; exit 0' TERM; echo started; sleep 600 & wait")
			r.AwaitOutput(order, "started")
			lab.Kubectl(t, "delete", "pod", podOf(t, order), "--wait=false")
			r.Expect(order, run.Failed, run.Preempted)
			if log := r.Log(order, 0, runfolder.Stdout); log != "started\nbye\n" {
				t.Errorf("the log is %q", log)
			}
		},
		"eviction": func(t *testing.T, r *backendtest.Rig) {
			order := submit(r, "kubernetes: {kind: Job}\n"+sleeper)
			r.AwaitOutput(order, "started")
			eviction, pod := filepath.Join(t.TempDir(), "eviction.json"), podOf(t, order)
			if err := os.WriteFile(eviction, fmt.Appendf(nil, `{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": %q}}`, pod), 0o644); err != nil {
				t.Fatal(err)
			}
			lab.Kubectl(t, "create", "--raw=/api/v1/namespaces/"+lab.Namespace+"/pods/"+pod+"/eviction", "-f", eviction)
			_, judged := r.Expect(order, run.Failed, run.Preempted)
			wantSaid(t, judged, "EvictionByEvictionAPI")
		},
		"suspension": func(t *testing.T, r *backendtest.Rig) {
			order := submit(r, sleeper)
			r.AwaitOutput(order, "started")
			job := lab.Kubectl(t, "get", "pytorchjob", of(order), "--output=name")
			lab.Kubectl(t, "patch", job, "--type=merge", `--patch={"spec": {"runPolicy": {"suspend": true}}}`)
			_, judged := r.Expect(order, run.Failed, run.Preempted)
			wantSaid(t, judged, "suspended")
		},
		"a person's deletion is a cancel": func(t *testing.T, r *backendtest.Rig) {
			order := submit(r, sleeper)
			running := r.Progress(order, "a shell", func(p watch.Progress) bool { return p.Attempt.Shell != "" }).Attempt
			if want := fmt.Sprintf("--context lab --namespace %s exec -it %s-worker-0 -c pytorch -- bash", lab.Namespace, running.BackendID); !strings.HasSuffix(running.Shell, want) {
				t.Errorf("the shell is %q, want it to end in %q", running.Shell, want)
			}
			lab.Kubectl(t, "delete", "pytorchjob", running.BackendID, "--wait=false")
			r.Expect(order, run.Cancelled, "")
		},
		"out of memory": func(_ *testing.T, r *backendtest.Rig) {
			r.Expect(submit(r, "resources: {memory: 64MiB}\nrun: head -c 1G /dev/zero | tail"), run.Failed, run.HostOutOfMemory)
		},
		"stopping the other nodes does not hide the cause": func(t *testing.T, r *backendtest.Rig) {
			order := submit(r, "resources: {nodes: 2}\nrun: if ((NODE_RANK)); then sleep 3; exit 7; fi; sleep 600")
			_, judged := r.Expect(order, run.Failed, run.Unknown)
			wantSaid(t, judged, "exit code 7")
		},
	})
}

func TestPodsThatDoNotStart(t *testing.T) {
	t.Parallel()
	lab := testlab.Kubernetes(t)
	wantClean(t, lab)
	fails := func(yaml string, class run.Class, text string) func(*testing.T, *backendtest.Rig) {
		return func(t *testing.T, r *backendtest.Rig) {
			_, judged := r.Expect(submit(r, yaml+"\n"+sleeper), run.Failed, class)
			wantSaid(t, judged, text)
		}
	}
	inLab(t, target(lab, "stuck_after: 2s"), map[string]func(*testing.T, *backendtest.Rig){
		"no such image":   fails("image: 127.0.0.1:1/none:1", run.Image, "127.0.0.1:1/none"),
		"no bash":         fails("image: localhost/lab/pause:1", run.Image, "has no bash"),
		"bad node label":  fails("kubernetes: {node_selector: {a: b c}}", run.SubmitRejected, "nodeSelector"),
		"bad image name":  fails("image: Not/Valid", run.Image, "InvalidImageName"),
		"no such claim":   fails("kubernetes: {volumes: {/fsx: nowhere}}", run.SubmitRejected, `"nowhere" not found`),
		"no such folder":  fails("mounts: [/no/such/folder]", run.SubmitRejected, "FailedMount"),
		"no such account": fails("kubernetes: {service_account: nobody}", run.SubmitRejected, `"nobody" not found`),
		"too many GPUs": func(_ *testing.T, r *backendtest.Rig) {
			order := submit(r, "resources: {gpus: 17}\n"+sleeper)
			awaitReason(r, order, "Insufficient nvidia.com/gpu")
			r.Poller.Stop(verdict.StopCancel, order)
			r.Expect(order, run.Cancelled, "")
		},
		"an excluded node": func(_ *testing.T, r *backendtest.Rig) {
			order := r.Stage(backendtest.Job{YAML: sleeper})
			order.Exclude = []string{"other", "lab"}
			r.Send(order)
			awaitReason(r, order, "node affinity")
		},
		"a Kueue queue": func(t *testing.T, r *backendtest.Rig) {
			order := submit(r, "kubernetes: {queue: team, kind: Job}\nrun: echo admitted")
			awaitReason(r, order, "Kueue queue team")
			lab.Kubectl(t, "patch", lab.Kubectl(t, "get", "job", of(order), "--output=name"), `--patch={"spec": {"suspend": false}}`)
			r.Expect(order, run.Succeeded, "")
		},
	})
}

func TestPodSettings(t *testing.T) {
	t.Parallel()
	lab := testlab.Kubernetes(t)
	const job = `
resources: {nodes: 2, gpus: 1, gpu_type: H100}
kubernetes:
  gpu_types: {h100: {kubernetes.io/hostname: lab}}
  efa: 1
  shm: 128MiB
  labels: {project: 123, team: vision}
  tolerations: [nvidia.com/gpu:NoSchedule]
  pod_patch: {spec: {containers: [{name: pytorch, env: [{name: PATCHED, value: "yes"}]}]}}
run: |
  if ((NODE_RANK)); then echo hello | until nc "$MASTER_ADDR" "$MASTER_PORT"; do sleep 0.2; done; else nc -l -p "$MASTER_PORT"; fi &>/dev/null
  echo $PET_NODE_RANK/$PET_NNODES $PATCHED $(df -m --output=size /dev/shm | tail -1)`
	for _, kind := range []string{"PyTorchJob", "Job"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			r := backendtest.NewRig(t, target(lab, "kind: "+kind)).Start()
			order := submit(r, job)
			r.Expect(order, run.Succeeded, "")
			if got := r.Log(order, 0, runfolder.Stdout) + r.Log(order, 1, runfolder.Stdout); got != "0/2 yes 128\n1/2 yes 128\n" {
				t.Errorf("the nodes printed %q", got)
			}
		})
	}
}

func TestRootIsNotTheVolume(t *testing.T) {
	t.Parallel()
	lab, root := testlab.Kubernetes(t), t.TempDir()
	_, claim := lab.Volume(t)
	mistaken := target(lab, fmt.Sprintf("volumes: {%q: %s}", root, claim))
	mistaken.Root = func(*testing.T) string { return root }
	r := backendtest.NewRig(t, mistaken).Start()
	_, judged := r.Expect(submit(r, sleeper), run.Failed, run.SubmitRejected)
	wantSaid(t, judged, "job.sh: No such file")
}

func TestQuota(t *testing.T) {
	t.Parallel()
	for resource, reason := range map[string]string{"count/jobs.batch": "no more jobs", "pods": "exceeded quota"} {
		t.Run(resource, func(t *testing.T) {
			t.Parallel()
			lab := testlab.Kubernetes(t)
			lab.Kubectl(t, "create", "quota", "site", "--hard="+resource+"=0")
			lab.Kubectl(t, "wait", "quota/site", "--for=jsonpath={.status.used}")
			r := backendtest.NewRig(t, target(lab, "kind: Job", "stuck_after: 1ms")).Start()
			order := submit(r, "run: echo once")
			awaitReason(r, order, reason)
			lab.Kubectl(t, "delete", "quota", "site")
			r.Expect(order, run.Succeeded, "")
		})
	}
}

func TestFailedCleanUpKeepsTheCause(t *testing.T) {
	t.Parallel()
	for _, code := range []int{http.StatusForbidden, http.StatusNotFound} {
		t.Run(http.StatusText(code), func(t *testing.T) { cleanUpFails(t, code) })
	}
}

func cleanUpFails(t *testing.T, code int) {
	t.Parallel()
	lab := testlab.Kubernetes(t)
	lab.Kubeconfig = lab.Through(t, func(api http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodDelete {
				if code == http.StatusNotFound { // somebody else has just deleted it
					api.ServeHTTP(httptest.NewRecorder(), r)
				}
				http.Error(w, "no deletions", code)
				return
			}
			api.ServeHTTP(w, r)
		})
	})
	r := backendtest.NewRig(t, target(lab)).Start()
	r.Expect(submit(r, "image: Not/Valid\n"+sleeper), run.Failed, run.Image)
}

// The kubelet rotates a log that has passed 10 MiB, when it next looks, and then serves the newest file alone.
func TestLogSurvivesRotation(t *testing.T) {
	t.Parallel()
	r := backendtest.NewRig(t, target(testlab.Kubernetes(t))).Start()
	order := submit(r, "run: seq -f %01000g 12000; for i in {1..130}; do echo $i; sleep 0.1; done")
	r.Expect(order, run.Succeeded, "")
	var want strings.Builder
	for i := range 12000 {
		fmt.Fprintf(&want, "%01000d\n", i+1)
	}
	for i := range 130 {
		fmt.Fprintln(&want, i+1)
	}
	if got := r.Log(order, 0, runfolder.Stdout); got != want.String() {
		t.Errorf("the log has %d bytes, and is not the %d that were printed", len(got), want.Len())
	}
}
