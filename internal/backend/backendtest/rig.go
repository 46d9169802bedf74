// Package backendtest is the conformance suite: what every backend must do when a real poller drives it.
package backendtest

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest"

	"github.com/trainyard/trainyard/internal/backend"
	"github.com/trainyard/trainyard/internal/runfolder"
	"github.com/trainyard/trainyard/internal/secret"
	"github.com/trainyard/trainyard/internal/snapshot"
	"github.com/trainyard/trainyard/internal/testlab"
	"github.com/trainyard/trainyard/internal/verdict"
	"github.com/trainyard/trainyard/internal/watch"
	"github.com/trainyard/trainyard/run"
	"github.com/trainyard/trainyard/spec"
)

// Wait is how long the suite waits for anything.
const Wait = 2 * time.Minute

// Target is a cluster to test.
type Target struct {
	// Config is the cluster's entry in the config, as YAML without `root`. Its `defaults` can give an image.
	Config string
	// Root defaults to a new temporary folder.
	Root func(t *testing.T) string
	// New returns the backend as a newly started worker would. If it is an io.Closer, it is closed.
	New func(t *testing.T, cluster *spec.Cluster) backend.Backend
	// NoCode is for a cluster that has no way to get a work tree.
	NoCode bool
	// NoCheckpoint is for a cluster where no output outlives an attempt.
	NoCheckpoint bool
}

// Rig is a poller on a target, and what it has reported.
type Rig struct {
	Cluster *spec.Cluster
	Backend backend.Backend
	Poller  *watch.Poller
	// Wrap, if set before Start, puts faults between the poller and the backend.
	Wrap func(backend.Backend) backend.Backend
	// Patience is short, so that tests of silence end soon.
	Patience watch.Patience

	t        *testing.T
	target   Target
	config   *spec.Config
	handover secret.Handover

	mu       sync.Mutex
	progress map[run.Token]watch.Progress
	outcomes map[run.Token]watch.Outcome
}

// NewRig prepares a rig. Call Start next.
func NewRig(t *testing.T, target Target) *Rig {
	t.Helper()
	dir := t.TempDir()
	root := filepath.Join(dir, "root")
	if target.Root != nil {
		root = target.Root(t)
	}
	text := "clusters:\n  lab:\n    root: " + root + "\n    " + strings.ReplaceAll(strings.TrimSpace(target.Config), "\n", "\n    ") + "\n"
	testlab.Must(t, os.WriteFile(filepath.Join(dir, "config.yaml"), []byte(text), 0o600))
	config, err := spec.LoadConfig(filepath.Join(dir, "config.yaml"))
	testlab.Must(t, err)
	r := &Rig{
		t: t, target: target, config: config, Cluster: config.Clusters["lab"],
		handover: secret.Handover{Dir: filepath.Join(dir, "handover")},
		Patience: watch.Patience{Unsent: time.Second, Lost: 30 * time.Second, Outage: time.Second},
		progress: map[run.Token]watch.Progress{}, outcomes: map[run.Token]watch.Outcome{},
	}
	t.Cleanup(func() {
		if r.Poller == nil {
			r.Start()
		}
		r.Poller.Stop(verdict.StopCancel, r.Poller.Orders()...)
		defer r.Stop()
		testlab.Eventually(t, "the test's jobs to end", Wait, func() bool { return len(r.Poller.Orders()) == 0 })
	})
	return r
}

// Start starts a poller with a new backend, as a new worker would.
func (r *Rig) Start() *Rig {
	r.t.Helper()
	r.Backend = r.target.New(r.t, r.Cluster)
	driven := r.Backend
	if r.Wrap != nil {
		driven = r.Wrap(driven)
	}
	var err error
	r.Poller, err = watch.Start(watch.Options{
		Cluster: r.Cluster, Backend: driven, Dir: filepath.Join(r.Cluster.Root, "live"), Handover: r.handover,
		Reporter: (*reporter)(r), Log: zaptest.NewLogger(r.t, zaptest.Level(zap.InfoLevel)), Patience: r.Patience,
	})
	testlab.Must(r.t, err)
	return r
}

// Stop stops the poller and drops the backend. Jobs go on.
func (r *Rig) Stop() {
	r.t.Helper()
	testlab.Must(r.t, r.Poller.Close())
	if closer, ok := r.Backend.(io.Closer); ok {
		testlab.Must(r.t, closer.Close())
	}
	r.Poller = nil
}

// Job is a job file and what goes with it.
type Job struct {
	YAML string
	// Files is the code, by path. With none, the job has no code.
	Files   map[string]string
	Secrets map[string]string
}

// Stage freezes, checks and stages a job, and returns the order for its first attempt.
func (r *Rig) Stage(job Job) watch.Order {
	t := r.t
	t.Helper()
	dir := t.TempDir()
	for name, text := range job.Files {
		testlab.Must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
		testlab.Must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o755))
	}
	if job.Files == nil && !strings.Contains(job.YAML, "code:") {
		job.YAML += "\ncode: none\n"
	}
	testlab.Must(t, os.WriteFile(filepath.Join(dir, "job.yaml"), []byte(job.YAML), 0o644))
	template, err := spec.Load(spec.Options{
		File: filepath.Join(dir, "job.yaml"), Dir: dir, Config: r.config, Cluster: "lab", User: "tester", Started: time.Now(),
	})
	testlab.Must(t, err)
	manifest := &runfolder.Manifest{Format: runfolder.Format, Nonce: run.Nonce(), Template: template, Handover: run.Nonce()}
	testlab.Must(t, r.handover.Put(manifest.Handover, job.Secrets))
	if code := template.Base().Code; code != (spec.Code{}) {
		frozen, err := snapshot.Freeze(t.Context(), snapshot.Options{Dir: code.Dir, Git: code.Git, Commit: code.Commit, Cache: t.TempDir()})
		testlab.Must(t, err)
		manifest.Code = runfolder.Code{Digest: frozen.Digest, Commit: frozen.Commit}
		_, err = snapshot.Install(t.Context(), r.Cluster.Root, frozen.Digest, func() (io.ReadCloser, error) { return os.Open(frozen.Archive) })
		testlab.Must(t, err)
	}
	testlab.Must(t, r.Backend.Check(t.Context(), template.Base()))
	order := watch.Order{ID: template.ID, Attempt: 1, Nonce: manifest.Nonce, Folder: manifest.Folder(r.Cluster.Root)}
	testlab.Must(t, r.Poller.Stage(order.Folder, manifest))
	return order
}

// Rotate gives a staged job's secrets new values.
func (r *Rig) Rotate(order watch.Order, secrets map[string]string) {
	manifest, err := order.Folder.ReadManifest()
	testlab.Must(r.t, err)
	testlab.Must(r.t, r.handover.Put(manifest.Handover, secrets))
}

// Submit stages a job and submits its first attempt.
func (r *Rig) Submit(job Job) watch.Order {
	r.t.Helper()
	order := r.Stage(job)
	r.Send(order)
	return order
}

// Send submits orders, and waits for their outcomes in the background.
func (r *Rig) Send(orders ...watch.Order) {
	// The poller does not report again what Submit has told, and a quick job is running by then.
	for i, progress := range r.Poller.Submit(r.t.Context(), orders) {
		testlab.Must(r.t, (*reporter)(r).Progress(r.t.Context(), orders[i], progress, true))
		r.Poller.Watch(orders[i])
	}
}

// Outcome waits for an attempt to end, and judges it.
func (r *Rig) Outcome(order watch.Order) (outcome watch.Outcome, judged verdict.Verdict) {
	r.t.Helper()
	testlab.Eventually(r.t, "the attempt to end", Wait, func() (ended bool) {
		outcome, ended = r.Ended(order)
		return ended
	})
	return outcome, verdict.Judge(outcome.Evidence)
}

// Ended gives an attempt's outcome, if it has one yet.
func (r *Rig) Ended(order watch.Order) (watch.Outcome, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	outcome, ended := r.outcomes[order.Token()]
	return outcome, ended
}

// Expect waits for an attempt to end, and fails the test unless it has this state and class.
func (r *Rig) Expect(order watch.Order, state run.State, class run.Class) (watch.Outcome, verdict.Verdict) {
	r.t.Helper()
	outcome, judged := r.Outcome(order)
	if judged.State != state || judged.Class != class {
		r.t.Fatalf("got %s (%s): %s\nwant %s (%s)\nevidence: %+v\nstderr: %s\nlauncher: %s", judged.State, judged.Class, judged.Reason,
			state, class, outcome.Evidence, r.Log(order, 0, runfolder.Stderr), r.Log(order, 0, runfolder.Launcher))
	}
	return outcome, judged
}

// Progress waits until an attempt's reported progress meets a condition.
func (r *Rig) Progress(order watch.Order, what string, ok func(watch.Progress) bool) (progress watch.Progress) {
	r.t.Helper()
	testlab.Eventually(r.t, what, Wait, func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		progress = r.progress[order.Token()]
		return ok(progress)
	})
	return progress
}

// Dir is an attempt's folder.
func Dir(order watch.Order) runfolder.Attempt {
	return order.Folder.Job(order.Trial()).Attempt(order.Attempt)
}

// Log is what the worker has of a log so far.
func (r *Rig) Log(order watch.Order, node int, stream runfolder.Stream) string {
	data, _ := os.ReadFile(Dir(order).File(runfolder.Log{Node: node, Stream: stream}.Name()))
	return string(data)
}

// AwaitOutput waits until the first node has printed a text.
func (r *Rig) AwaitOutput(order watch.Order, text string) {
	r.t.Helper()
	testlab.Eventually(r.t, "the job to print "+text, Wait, func() bool {
		return strings.Contains(r.Log(order, 0, runfolder.Stdout), text)
	})
}

type reporter Rig

func (r *reporter) Progress(_ context.Context, order watch.Order, progress watch.Progress, _ bool) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.progress[order.Token()] = progress
	return nil
}

func (r *reporter) Ended(_ context.Context, order watch.Order, outcome watch.Outcome) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.outcomes[order.Token()] = outcome
	return nil
}
