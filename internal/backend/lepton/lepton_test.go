package lepton_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/trainyard/trainyard/internal/backend"
	"github.com/trainyard/trainyard/internal/backend/backendtest"
	"github.com/trainyard/trainyard/internal/backend/lepton"
	"github.com/trainyard/trainyard/internal/backend/lepton/leptontest"
	"github.com/trainyard/trainyard/internal/backend/remote/remotetest"
	"github.com/trainyard/trainyard/internal/runfolder"
	"github.com/trainyard/trainyard/internal/testlab"
	"github.com/trainyard/trainyard/internal/verdict"
	"github.com/trainyard/trainyard/internal/watch"
	"github.com/trainyard/trainyard/run"
	"github.com/trainyard/trainyard/spec"
)

type job = backendtest.Job

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// start gives a parallel test a workspace of its own, with neither a store nor a volume.
func start(t *testing.T, adjust ...func(*lepton.Backend)) (*leptontest.Server, *backendtest.Rig) {
	t.Parallel()
	server := leptontest.Start(t)
	return server, backendtest.NewRig(t, target(server.Config(""), adjust...)).Start()
}

func await(t *testing.T, server *leptontest.Server, n int, state string) {
	t.Helper()
	testlab.Eventually(t, "a job to be "+state, backendtest.Wait, func() bool {
		jobs := server.Jobs()
		return len(jobs) > n && jobs[n].Status.State == state
	})
}

func wantStdout(t *testing.T, r *backendtest.Rig, order watch.Order, want string) {
	t.Helper()
	if got := r.Log(order, 0, runfolder.Stdout); got != want {
		t.Errorf("stdout has %d bytes, %.80q; want %d, %.80q", len(got), got, len(want), want)
	}
}

// load gives the first attempt of a job file, on a cluster with this entry.
func load(t *testing.T, entry, file string) (*lepton.Backend, backend.Task, error) {
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "config.yaml"), []byte("clusters:\n lab:\n  root: "+dir+"\n  "+strings.ReplaceAll(entry, "\n", "\n  ")), 0o600))
	must(t, os.WriteFile(filepath.Join(dir, "job.yaml"), []byte("code: none\nrun: 'true'\n"+file), 0o600))
	config, err := spec.LoadConfig(filepath.Join(dir, "config.yaml"))
	must(t, err)
	b := lepton.New(config.Clusters["lab"], zap.NewNop())
	template, err := spec.Load(spec.Options{File: "job.yaml", Dir: dir, Config: config})
	if err != nil {
		return b, backend.Task{}, err
	}
	manifest := &runfolder.Manifest{Nonce: run.Nonce(), Template: template}
	return b, backend.NewTask(manifest.Folder(dir), manifest, template.Base(), 0, 1), nil
}

func submit(t *testing.T, b *lepton.Backend, task backend.Task) (backend.Handle, error) {
	handle := backend.Handle{Token: task.Token, Folder: task.Dir(), Batch: backend.BatchName(task)}
	ids, err := b.Submit(t.Context(), backend.Batch{Name: handle.Batch, Run: task.Run, Tasks: []backend.Task{task}})
	if err == nil {
		handle.ID = ids[0]
	}
	return handle, err
}

func TestEveryOptionArrives(t *testing.T) {
	server := leptontest.Start(t)
	server.Hold(true)
	server.AddSecret("team-hf", "theirs")
	b, task, err := load(t, server.Config("volumes: {/workspace: {from: 'node-nfs:data', path: /team}}"), `
resources: {nodes: 2, gpus: 8, gpu_type: H100}
mounts: ['/workspace/sets:/data:ro', /scratch]
secrets: [KEY]
lepton:
  ports: [8000, '7777:udp', 8501-8502, 8000/tcp]
  pull_secrets: registry
  secrets: {HF_TOKEN: team-hf}
  priority: high-7000
  preemptible: true
  shm: 64GiB
  keep: 1h`)
	must(t, err)
	task.Secrets, task.Exclude = map[string]string{"KEY": "s3cr3t"}, []string{"node-b"}
	_, err = submit(t, b, task)
	must(t, err)
	sent := server.Jobs()[0].Spec
	got := fmt.Sprint(sent.Shape, sent.Affinity, sent.Completions, sent.Container.Ports, sent.Mounts, sent.PullSecrets, *sent.Queue, sent.ShmMiB, sent.KeepSeconds, sent.Envs[0])
	const want = "gpu.8xh100-sxm{[h100-pool-k2x9] [node-a node-c]} 2 [{8000 TCP} {7777 UDP} {8501 TCP} {8502 TCP}] " +
		"[{node-nfs:data /team /workspace {false}} {node-nfs:data /team/sets /data {true}} {node-local /scratch /scratch {false}}] " +
		"[registry] {high-7000 true false} 65536 3600 {HF_TOKEN  {team-hf}}"
	if got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	record, err := json.Marshal(server.Jobs())
	must(t, err)
	shown, err := b.Render(task)
	must(t, err)
	if strings.Contains(string(record)+shown, "s3cr3t") || !strings.Contains(shown, `"completions": 2`) {
		t.Errorf("the secret is in sight, or the body is not:\n%.2000s", shown)
	}
}

func TestMistakesSayTheFix(t *testing.T) {
	server := leptontest.Start(t)
	for file, want := range map[string]string{
		"lepton: {node_group: h100}":                           "choose from spare, h100-pool",
		"lepton: {node_group: null}":                           "needs a node group",
		"lepton: {shape: gpu.b200}":                            "choose from cpu.large",
		"lepton: {shape: gpu.h100-sxm}\nresources: {gpus: 8}":  "has 1 GPUs, but resources.gpus is 8",
		"resources: {gpus: 1, gpu_type: a10, memory: 100 GiB}": "no shape",
		"resources: {gpus: 1, gpu_type: a1}":                   "no shape",
		"lepton: {node_group: spare, priority: low-1000}":      "has no queue",
		"lepton: {ports: ['80:http']}":                         "is not a port",
		"lepton: {volumes: {/data: nfs}}":                      "node-TYPE:NAME",
		"lepton: {token: abc}":                                 "does not belong",
		"lepton: {workspace: other}":                           "add a cluster",
		"mounts: [/opt]":                                       "a folder below it",
		"image: none":                                          "needs an image",
		"checkpoint: {marker: saved}":                          "mounted volume",
	} {
		b, task, err := load(t, server.Config(""), file)
		if err == nil {
			err = b.Check(t.Context(), task.Job)
		}
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %q", file, err, want)
		}
	}
}

func TestARefusedJobLeavesNoSecret(t *testing.T) {
	server := leptontest.Start(t)
	b, task, err := load(t, server.Config(""), "secrets: [KEY]\nlepton: {secrets: {A: missing}}")
	must(t, err)
	_, err = submit(t, b, task)
	if rejection, ok := errors.AsType[*backend.Rejection](err); !ok || !strings.Contains(rejection.Reason, "secret missing not found") || len(server.Secrets()) > 0 {
		t.Errorf("got %v, with %d secrets left", err, len(server.Secrets()))
	}
}

func TestWaitingJobsCostNoRequests(t *testing.T) {
	t.Parallel()
	server := leptontest.Start(t)
	server.Hold(true)
	b, task, err := load(t, server.Config(""), "")
	must(t, err)
	var handles []backend.Handle
	cost := func(jobs int) int {
		for len(handles) < jobs {
			task.Token, task.Folder = run.NewToken("nonce", len(handles)+1, 1), task.Run.Job(len(handles)+1)
			handle, err := submit(t, b, task)
			must(t, err)
			handles = append(handles, handle)
		}
		before := server.Requests()
		statuses, err := b.Status(t.Context(), handles)
		must(t, err)
		for _, handle := range handles {
			if status := statuses[handle.Token]; status.Phase != backend.Queued || status.ID != handle.ID {
				t.Fatalf("of %d jobs, one has %+v", jobs, status)
			}
		}
		return server.Requests() - before
	}
	if two, many, paged := cost(2), cost(200), cost(leptontest.MaxPage+1); two != many || paged != two+1 {
		t.Errorf("2 jobs cost %d requests, 200 cost %d, and two pages %d", two, many, paged)
	}
}

func TestTheLoginIsLeps(t *testing.T) {
	server, cache := leptontest.Start(t), t.TempDir()
	b := lepton.New(&spec.Cluster{}, zap.NewNop())
	t.Setenv("LEPTON_CACHE_DIR", cache)
	if err := b.Ping(t.Context()); !strings.Contains(fmt.Sprint(err), "lep login") {
		t.Errorf("with no login, got %v", err)
	}
	logIn := func(current string) {
		text := fmt.Sprintf("current_workspace: %s\nworkspaces:\n  lab: {id: lab, url: %q, auth_token: %s}\n", current, server.URL, server.NewToken())
		must(t, os.WriteFile(filepath.Join(cache, "workspace_info.yaml"), []byte(text), 0o600))
	}
	logIn("lab")
	t.Setenv("LEPTON_WORKSPACE_URL", "")
	must(t, b.Ping(t.Context()))

	t.Setenv("LEPTON_WORKSPACE_URL", server.URL)
	token := server.NewToken()
	if err := b.Ping(t.Context()); !strings.Contains(fmt.Sprint(err), "has expired") {
		t.Errorf("with an old token, got %v", err)
	}
	t.Setenv("LEPTON_WORKSPACE_TOKEN", token)
	must(t, b.Ping(t.Context()))
	t.Setenv("LEPTON_WORKSPACE_ID", "lab:"+server.NewToken())
	must(t, b.Ping(t.Context()))

	t.Setenv("LEPTON_WORKSPACE_ID", "")
	t.Setenv("LEPTON_WORKSPACE_TOKEN", "")
	logIn("another")
	must(t, b.Ping(t.Context()))
}

func TestAnExpiredTokenEndsNoJob(t *testing.T) {
	server, r := start(t)
	order := r.Submit(job{YAML: "hang: 5s\nrun: echo one; sleep 2; echo two"})
	r.AwaitOutput(order, "one")
	token := server.NewToken()
	r.Progress(order, "the reason", func(p watch.Progress) bool { return strings.Contains(p.Attempt.Reason, "lep login") })
	await(t, server, 0, "Completed")
	must(t, os.WriteFile(server.TokenFile, []byte(token), 0o600))
	r.Expect(order, run.Succeeded, "")
	wantStdout(t, r, order, "one\ntwo\n")
}

func TestRetryAfterIsObeyed(t *testing.T) {
	server, r := start(t)
	var until atomic.Pointer[time.Time]
	server.Inject(func(w http.ResponseWriter, request *http.Request, serve http.HandlerFunc) {
		switch end := until.Load(); {
		case end == nil && request.Method == http.MethodPost && request.URL.Path == "/jobs":
			until.Store(new(time.Now().Add(2 * time.Second)))
			w.Header().Set("Retry-After", "2")
			http.Error(w, "<html>slow down</html>", http.StatusTooManyRequests)
		case end != nil && time.Now().Before(*end):
			t.Errorf("%s came too soon", request.URL.Path)
			fallthrough
		default:
			serve(w, request)
		}
	})
	r.Expect(r.Submit(job{YAML: "run: echo once"}), run.Succeeded, "")
	if len(server.Jobs()) != 1 || len(server.Secrets()) != 0 {
		t.Errorf("%d jobs, and %d secrets left", len(server.Jobs()), len(server.Secrets()))
	}
}

func TestADuplicateNameRunsOnce(t *testing.T) {
	t.Parallel()
	server := leptontest.Start(t)
	r := backendtest.NewRig(t, onVolume(t, server)).Start()
	server.Inject(func(w http.ResponseWriter, request *http.Request, serve http.HandlerFunc) {
		if request.Method != http.MethodPost {
			serve(w, request)
			return
		}
		body, _ := io.ReadAll(request.Body)
		for range 2 {
			request.Body = io.NopCloser(strings.NewReader(string(body)))
			serve(httptest.NewRecorder(), request)
		}
		http.Error(w, "bad gateway", http.StatusBadGateway)
	})
	order := r.Submit(job{YAML: "run: echo once; sleep 2"})
	outcome, _ := r.Expect(order, run.Succeeded, "")
	wantStdout(t, r, order, "once\n")
	await(t, server, slices.IndexFunc(server.Jobs(), func(j leptontest.Job) bool { return j.Metadata.ID == outcome.Attempt.BackendID }), "Completed")
	if len(server.Jobs()) != 2 {
		t.Errorf("%d jobs, want the two that the gateway made", len(server.Jobs()))
	}
}

func TestArchivedIsNoOutcome(t *testing.T) {
	server, r := start(t)
	server.Hold(true)
	good, bad := r.Submit(job{YAML: "run: seq 400000\nsuccess: {stdout: ['^400000']}"}), r.Submit(job{YAML: "run: exit 4"})
	r.Stop()
	server.Hold(false)
	await(t, server, 0, "Completed")
	await(t, server, 1, "Failed")
	server.Archive(0)
	server.Archive(1)
	r.Start().Expect(good, run.Succeeded, "")
	if lines := strings.Count(r.Log(good, 0, runfolder.Stdout), "\n"); lines != 400000 {
		t.Errorf("got %d lines of a log of several pages", lines)
	}
	if outcome, _ := r.Expect(bad, run.Failed, run.Unknown); *outcome.Attempt.ExitCode != 4 {
		t.Errorf("got %+v", outcome.Attempt)
	}
}

func TestEndsFromOutside(t *testing.T) {
	for want, end := range map[verdict.End]func(*leptontest.Server){
		verdict.Cancelled:   func(s *leptontest.Server) { s.Stop(0) },
		verdict.Preempted:   func(s *leptontest.Server) { s.Preempt(0) },
		verdict.OutOfMemory: func(s *leptontest.Server) { s.Kill(0, "OOMKilled") },
		verdict.Lost:        func(s *leptontest.Server) { s.Kill(0, "Unheard") },
	} {
		t.Run(string(want), func(t *testing.T) {
			server, r := start(t)
			order := r.Submit(job{YAML: "run: echo started; sleep 600"})
			r.AwaitOutput(order, "started")
			r.Stop()
			end(server)
			if want == verdict.Preempted {
				await(t, server, 0, "Failed") // the platform's second run was refused
			}
			if outcome, _ := r.Start().Outcome(order); outcome.Evidence.End != want || strings.Count(server.Jobs()[0].Log(), "started") != 1 {
				t.Errorf("got %+v and the log\n%s", outcome.Evidence, server.Jobs()[0].Log())
			}
		})
	}
}

func TestAPreemptedJobLeavesTheQueue(t *testing.T) {
	server, r := start(t)
	order := r.Submit(job{YAML: "run: echo started; sleep 600"})
	r.AwaitOutput(order, "started")
	r.Stop()
	server.Hold(true)
	server.Preempt(0)
	await(t, server, 0, "Queueing")
	r.Start().Expect(order, run.Failed, run.Preempted)
	await(t, server, 0, "Stopped")
}

func TestAMissingImageEndsTheJob(t *testing.T) {
	server, r := start(t, func(b *lepton.Backend) { b.StuckAfter = time.Second })
	if outcome, _ := r.Outcome(r.Submit(job{YAML: "run: 'true'\nimage: " + leptontest.BadImage})); outcome.Evidence.End != verdict.BadImage {
		t.Errorf("got %+v", outcome.Evidence)
	}
	await(t, server, 0, "Stopped")
}

func TestAFailedNodeIsTheCause(t *testing.T) {
	_, r := start(t)
	outcome, judged := r.Outcome(r.Submit(job{YAML: "resources: {nodes: 2}\nrun: if ((NODE_RANK)); then exit 5; fi; sleep 600"}))
	if !strings.Contains(judged.Reason, "exit code 5") || !slices.Equal(outcome.Attempt.Nodes, []string{"node-a", "node-b"}) {
		t.Errorf("got %+v and %+v", judged, outcome.Attempt)
	}
}

func TestExpiringURLs(t *testing.T) {
	t.Parallel()
	const ttl = 4 * time.Second
	store := remotetest.StoreConfig(testlab.S3(t))
	begin := func(t *testing.T) (*leptontest.Server, *backendtest.Rig, func()) {
		t.Parallel()
		server := leptontest.Start(t)
		return server, backendtest.NewRig(t, target(server.Config("")+store, func(b *lepton.Backend) { b.TTL = ttl })).Start(), func() {
			end := time.Now().Add(ttl + time.Second)
			testlab.Eventually(t, "the URLs to expire", backendtest.Wait, func() bool { return time.Now().After(end) })
		}
	}
	t.Run("in the queue", func(t *testing.T) {
		server, r, expire := begin(t)
		server.Hold(true)
		order := r.Submit(job{YAML: "run: cat code", Files: map[string]string{"code": "late\n"}})
		expire()
		server.Hold(false)
		r.Expect(order, run.Succeeded, "")
		wantStdout(t, r, order, "late\n")
	})
	t.Run("while no worker runs", func(t *testing.T) {
		_, r, expire := begin(t)
		proceed := filepath.Join(t.TempDir(), "go")
		order := r.Submit(job{YAML: "run: echo one; until test -e " + proceed + "; do sleep 0.1; done; echo two; sleep 600"})
		r.AwaitOutput(order, "one")
		r.Stop()
		expire()
		must(t, os.WriteFile(proceed, nil, 0o644))
		r.Start().AwaitOutput(order, "one\ntwo\n")
		r.Poller.Stop(verdict.StopCancel, order)
		r.Expect(order, run.Cancelled, "")
	})
}

func TestACheckpointNeedsNoSharedRoot(t *testing.T) {
	_, r := start(t)
	volume := t.TempDir()
	_, judged := r.Expect(r.Submit(job{YAML: fmt.Sprintf(`
lepton: {volumes: {%[1]s: {from: %[2]q, path: %[1]s}}}
output: %[1]s/out
resources: {nodes: 2, time: 50s}
checkpoint: {marker: saved, signal: INT, before: 47s}
run: |
  bash -c 'trap "echo saved | tee $TRAINYARD_OUTPUT/$NODE_RANK; exit 0" INT; while :; do sleep 0.1; done'`, volume, leptontest.Volume)}), run.Failed, run.TimeLimit)
	if saved, _ := filepath.Glob(volume + "/out/[01]"); judged.Action != run.Resume || len(saved) != 2 {
		t.Errorf("got %+v and the files %q", judged, saved)
	}
}
