package lepton_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/zap"

	"github.com/trainyard/trainyard/internal/backend"
	"github.com/trainyard/trainyard/internal/backend/lepton"
	"github.com/trainyard/trainyard/internal/backend/lepton/leptontest"
	"github.com/trainyard/trainyard/internal/runfolder"
	"github.com/trainyard/trainyard/internal/testlab"
	"github.com/trainyard/trainyard/run"
	"github.com/trainyard/trainyard/spec"
)

// load gives the first attempt of a job file, on a cluster with this entry.
func load(t *testing.T, entry, file string) (*lepton.Backend, backend.Task, error) {
	dir := t.TempDir()
	testlab.Must(t, os.WriteFile(filepath.Join(dir, "config.yaml"), []byte("clusters:\n lab:\n  root: "+dir+"\n  "+strings.ReplaceAll(entry, "\n", "\n  ")), 0o600))
	testlab.Must(t, os.WriteFile(filepath.Join(dir, "job.yaml"), []byte("code: none\nrun: 'true'\n"+file), 0o600))
	config, err := spec.LoadConfig(filepath.Join(dir, "config.yaml"))
	testlab.Must(t, err)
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
	testlab.Must(t, err)
	task.Secrets, task.Exclude = map[string]string{"KEY": "s3cr3t"}, []string{"node-b"}
	_, err = submit(t, b, task)
	testlab.Must(t, err)
	sent := server.Jobs()[0].Spec
	got := fmt.Sprint(sent.Shape, sent.Affinity, sent.Completions, sent.Container.Ports, sent.Mounts, sent.PullSecrets, *sent.Queue, sent.ShmMiB, sent.KeepSeconds, sent.Envs[0])
	const want = "gpu.8xh100-sxm{[h100-pool-k2x9] [node-a node-c]} 2 [{8000 TCP} {7777 UDP} {8501 TCP} {8502 TCP}] " +
		"[{node-nfs:data /team /workspace {false}} {node-nfs:data /team/sets /data {true}} {node-local /scratch /scratch {false}}] " +
		"[registry] {high-7000 true false} 65536 3600 {HF_TOKEN  {team-hf}}"
	if got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	record, err := json.Marshal(server.Jobs())
	testlab.Must(t, err)
	shown, err := b.Render(task)
	testlab.Must(t, err)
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
	testlab.Must(t, err)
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
	testlab.Must(t, err)
	var handles []backend.Handle
	cost := func(jobs int) int {
		for len(handles) < jobs {
			task.Token, task.Folder = run.NewToken("nonce", len(handles)+1, 1), task.Run.Job(len(handles)+1)
			handle, err := submit(t, b, task)
			testlab.Must(t, err)
			handles = append(handles, handle)
		}
		before := server.Requests()
		statuses, err := b.Status(t.Context(), handles)
		testlab.Must(t, err)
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
		testlab.Must(t, os.WriteFile(filepath.Join(cache, "workspace_info.yaml"), []byte(text), 0o600))
	}
	logIn("lab")
	t.Setenv("LEPTON_WORKSPACE_URL", "")
	testlab.Must(t, b.Ping(t.Context()))

	t.Setenv("LEPTON_WORKSPACE_URL", server.URL)
	token := server.NewToken()
	if err := b.Ping(t.Context()); !strings.Contains(fmt.Sprint(err), "has expired") {
		t.Errorf("with an old token, got %v", err)
	}
	t.Setenv("LEPTON_WORKSPACE_TOKEN", token)
	testlab.Must(t, b.Ping(t.Context()))
	t.Setenv("LEPTON_WORKSPACE_ID", "lab:"+server.NewToken())
	testlab.Must(t, b.Ping(t.Context()))

	t.Setenv("LEPTON_WORKSPACE_ID", "")
	t.Setenv("LEPTON_WORKSPACE_TOKEN", "")
	logIn("another")
	testlab.Must(t, b.Ping(t.Context()))
}
