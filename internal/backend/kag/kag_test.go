package kag_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/trainyard/trainyard/internal/backend"
	"github.com/trainyard/trainyard/internal/backend/backendtest"
	"github.com/trainyard/trainyard/internal/backend/kag"
	"github.com/trainyard/trainyard/internal/backend/kag/kagtest"
	"github.com/trainyard/trainyard/internal/backend/remote/remotetest"
	"github.com/trainyard/trainyard/internal/runfolder"
	"github.com/trainyard/trainyard/internal/testlab"
	"github.com/trainyard/trainyard/internal/verdict"
	"github.com/trainyard/trainyard/internal/watch"
	"github.com/trainyard/trainyard/run"
	"github.com/trainyard/trainyard/spec"
)

type job = backendtest.Job

// start gives a parallel test a server of its own. store is a line of the config, or empty.
func start(t *testing.T, store string, adjust ...func(*kag.Backend)) (*kagtest.Server, *backendtest.Rig) {
	t.Parallel()
	server := kagtest.Start(t)
	return server, backendtest.NewRig(t, target(server.Config()+store, adjust...)).Start()
}

func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	testlab.Eventually(t, what, backendtest.Wait, done)
}

func read(name string) string {
	data, _ := os.ReadFile(name)
	return string(data)
}

func running(p watch.Progress) bool { return p.Attempt.State == run.Running }

func TestEveryOptionArrives(t *testing.T) {
	server, r := start(t, "")
	dir := t.TempDir()
	testlab.Must(t, os.WriteFile(filepath.Join(dir, "pip"), []byte("#!/bin/sh\necho \"$@\" >>"+dir+"/log"), 0o755))
	server.SetEnv(func(rank int) []string { return []string{fmt.Sprint("RANK=", rank), "PATH=/engine/bin:/usr/bin:/bin"} })
	r.Expect(r.Submit(job{YAML: fmt.Sprintf(`
image: builder:1
resources: {gpus: 2, gpu_type: a100, cpus: 4, memory: 16GiB, storage: 100GiB}
env: {A: 'x=1, y'}
kag: {pool: night, user_number: 007, install: true, pip: %[1]s/pip, index: 'https://packages.example.com/simple'}
setup: echo init >>%[1]s/log
run: echo "$A" >>%[1]s/log`, dir)}), run.Succeeded, "")
	r.Expect(r.Submit(job{YAML: "resources: {nodes: 2}\nrun: echo $PATH >" + dir + "/$NODE_RANK"}), run.Succeeded, "")

	for i, want := range []string{"1 4.0 2 A100 16384 102400 builder:1 night 007", "2 8.0 0  8192 51200   "} {
		sent := server.Builders()[i].Request
		if got := fmt.Sprintln(*sent.Workers, sent.CPUs, sent.GPUs, sent.GPUType, sent.Memory, sent.Storage, sent.Image, sent.Pool, sent.UserNumber); got != want+"\n" {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	if got := read(dir+"/log") + read(dir+"/1"); got != "install -e . -i https://packages.example.com/simple\ninit\nx=1, y\n/engine/bin:/usr/bin:/bin\n" {
		t.Errorf("the jobs did %q", got)
	}
}

func TestTheUsersVariablesCount(t *testing.T) {
	server := kagtest.Start(t)
	t.Setenv("KAG_PROJECT_HOST_ADDR", server.URL+"/")
	t.Setenv("KAG_PROJECT_ID", fmt.Sprint(kagtest.Project))
	r := backendtest.NewRig(t, target("backend: kag")).Start()
	testlab.Must(t, r.Backend.(backend.Pinger).Ping(t.Context()))
	r.Expect(r.Submit(job{YAML: "run: 'true'"}), run.Succeeded, "")
}

func TestMistakesSayTheFix(t *testing.T) {
	t.Setenv("KAG_PROJECT_ID", "")
	b, project := kag.New(&spec.Cluster{}, zap.NewNop()), spec.KAG{Project: 1}
	for want, job := range map[string]spec.Job{
		"set it, or KAG_PROJECT_ID":   {},
		"can't choose the server":     {KAG: spec.KAG{URL: "http://127.0.0.1:1"}},
		"secrets, success: KAG":       {KAG: project, Secrets: []string{"KEY"}, Success: spec.Success{Stderr: []string{"done"}}},
		"hang, metrics: KAG":          {KAG: project, Hang: time.Hour, Metrics: map[string]spec.Metric{"loss": {}}},
		"no disk that outlives":       {KAG: project, Checkpoint: &spec.Checkpoint{}},
		"KAG mounts nothing":          {KAG: project, Mounts: []string{"/data:/data"}},
		"give the cluster a `store`,": {KAG: project, Code: spec.Code{Dir: "/home/me"}},
	} {
		if err := b.Check(t.Context(), &job); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestStatus200CanBeARefusal(t *testing.T) {
	_, r := start(t, "")
	if _, judged := r.Expect(r.Submit(job{YAML: "run: 'true'\nkag: {project: 99}"}), run.Failed, run.SubmitRejected); !strings.Contains(judged.Reason, "no project 99") {
		t.Errorf("got %+v", judged)
	}
}

func TestAnErrorAfterTheInsertIsAdopted(t *testing.T) {
	server, r := start(t, "")
	server.Inject(func(w http.ResponseWriter, request *http.Request, serve http.HandlerFunc) {
		if !strings.HasSuffix(request.URL.Path, "/submit") {
			serve(w, request)
			return
		}
		serve(httptest.NewRecorder(), request)
		server.Unlink(0)
		_, _ = fmt.Fprint(w, `{"success": false, "errorCode": "unknown error", "errorMsg": "lock wait timeout"}`)
	})
	r.Expect(r.Submit(job{YAML: "run: sleep 2"}), run.Succeeded, "")
	if builders := server.Builders(); len(builders) != 1 {
		t.Errorf("%d jobs, want the first adopted", len(builders))
	}
}

func TestTheServersRerunsAreStopped(t *testing.T) {
	server, r := start(t, "")
	_, judged := r.Expect(r.Submit(job{YAML: "run: exit 1"}), run.Failed, run.Unknown)
	if await(t, "the server to rest", server.Idle); server.Builders()[0].Runs > 2 || !strings.Contains(judged.Evidence, "engine.example.com/runs/1") {
		t.Errorf("%d runs, and %+v", server.Builders()[0].Runs, judged)
	}
}

// rerunsWhileAway has the server run a failed command again, with no worker there to stop it.
func rerunsWhileAway(t *testing.T, store string) {
	server, r := start(t, store)
	server.Hold(true)
	count := filepath.Join(t.TempDir(), "count")
	order := r.Submit(job{YAML: "run: echo ran >>" + count + "; exit 1"})
	r.Stop()
	server.Hold(false)
	await(t, "two reruns", func() bool { return server.Builders()[0].Runs > 2 })
	r.Start().Expect(order, run.Failed, run.Unknown)
	if await(t, "the server to rest", server.Idle); read(count) != "ran\n" {
		t.Errorf("the command wrote %q", read(count))
	}
}

func TestRerunsRunNothingWithoutAStore(t *testing.T) { rerunsWhileAway(t, "") }

func TestAFailedStopIsRepeated(t *testing.T) {
	server, r := start(t, "")
	order := r.Submit(job{YAML: "run: sleep 600"})
	r.Progress(order, "the job to run", running)
	var stops atomic.Int32
	server.Inject(func(w http.ResponseWriter, request *http.Request, serve http.HandlerFunc) {
		if strings.HasSuffix(request.URL.Path, "/disable") && stops.Add(1) < 3 {
			_, _ = fmt.Fprint(w, `{"success": false, "errorCode": "unknown error", "errorMsg": "no cost figures"}`)
		} else {
			serve(w, request)
		}
	})
	r.Poller.Stop(verdict.StopCancel, order)
	r.Expect(order, run.Cancelled, "")
	await(t, "the server to rest", server.Idle)
}

func TestWithAStore(t *testing.T) {
	t.Parallel()
	store := remotetest.StoreConfig(testlab.S3(t))

	t.Run("reruns run nothing", func(t *testing.T) { rerunsWhileAway(t, store) })

	t.Run("a restart gives our id to another job", func(t *testing.T) {
		server, r := start(t, store)
		proceed := filepath.Join(t.TempDir(), "go")
		waits := job{YAML: "run: echo started; until test -e " + proceed + "; do sleep 0.1; done"}
		first, second := r.Submit(waits), r.Submit(waits)
		r.AwaitOutput(first, "started")
		r.AwaitOutput(second, "started")
		server.Restart()
		other := r.Submit(waits)
		r.AwaitOutput(other, "started")
		r.Poller.Stop(verdict.StopCancel, first)
		r.Expect(first, run.Cancelled, "")
		testlab.Must(t, os.WriteFile(proceed, nil, 0o644))
		r.Expect(second, run.Succeeded, "")
		r.Expect(other, run.Succeeded, "")
		await(t, "the other job to finish", func() bool { return server.Builders()[2].Status == "FINISH" })
	})

	t.Run("a ticket expires in the queue", func(t *testing.T) {
		server, r := start(t, store, func(b *kag.Backend) { b.TTL = 6 * time.Second })
		server.Hold(true)
		order := r.Submit(job{YAML: "run: cat code", Files: map[string]string{"code": "late\n"}})
		await(t, "the job to be replaced", func() bool { return server.Builders()[0].Status == "TERMINATE" })
		server.Hold(false)
		outcome, _ := r.Expect(order, run.Succeeded, "")
		if log := r.Log(order, 0, runfolder.Stdout); log != "late\n" || outcome.Attempt.BackendID == "1" {
			t.Errorf("job %s printed %q", outcome.Attempt.BackendID, log)
		}
	})

	t.Run("the server sees no secret", func(t *testing.T) {
		server, r := start(t, store)
		r.Expect(r.Submit(job{YAML: "secrets: [KEY]\nrun: test ${#KEY} = 6", Secrets: map[string]string{"KEY": "s3cr3t"}}), run.Succeeded, "")
		if strings.Contains(server.Builders()[0].Conf, "s3cr3t") {
			t.Error("the secret is in the request")
		}
	})
}
