package lepton_test

import (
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

	"github.com/trainyard/trainyard/internal/backend/backendtest"
	"github.com/trainyard/trainyard/internal/backend/lepton"
	"github.com/trainyard/trainyard/internal/backend/lepton/leptontest"
	"github.com/trainyard/trainyard/internal/backend/remote/remotetest"
	"github.com/trainyard/trainyard/internal/runfolder"
	"github.com/trainyard/trainyard/internal/testlab"
	"github.com/trainyard/trainyard/internal/verdict"
	"github.com/trainyard/trainyard/internal/watch"
	"github.com/trainyard/trainyard/run"
)

type job = backendtest.Job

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

func TestAnExpiredTokenEndsNoJob(t *testing.T) {
	server, r := start(t)
	order := r.Submit(job{YAML: "hang: 5s\nrun: echo one; sleep 2; echo two"})
	r.AwaitOutput(order, "one")
	token := server.NewToken()
	r.Progress(order, "the reason", func(p watch.Progress) bool { return strings.Contains(p.Attempt.Reason, "lep login") })
	await(t, server, 0, "Completed")
	testlab.Must(t, os.WriteFile(server.TokenFile, []byte(token), 0o600))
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
		testlab.Must(t, os.WriteFile(proceed, nil, 0o644))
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
