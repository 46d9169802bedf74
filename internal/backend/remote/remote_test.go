package remote_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/trainyard/trainyard/internal/backend"
	"github.com/trainyard/trainyard/internal/backend/remote"
	"github.com/trainyard/trainyard/internal/backend/remote/remotetest"
	"github.com/trainyard/trainyard/internal/runfolder"
	"github.com/trainyard/trainyard/internal/script"
	"github.com/trainyard/trainyard/internal/testlab"
	"github.com/trainyard/trainyard/run"
	"github.com/trainyard/trainyard/spec"
)

func TestMain(m *testing.M) {
	remotetest.Isolate()
	m.Run()
}

// bench is one attempt, with the test in the place of the platform.
type bench struct {
	t        *testing.T
	cluster  *spec.Cluster
	site     *remote.Site
	platform remote.Platform
	task     backend.Task
	ticket   remote.Ticket
}

func newBench(t *testing.T, store spec.Store, commands string) *bench {
	cluster := &spec.Cluster{Name: "lab", Root: t.TempDir(), Store: store}
	folder := runfolder.Of(cluster.Root, "job", run.Nonce())
	return &bench{
		t: t, cluster: cluster, site: remote.NewSite(cluster), platform: remote.Platform{Rank: "0", Master: "localhost"},
		task: backend.Task{Run: folder, Script: script.Script{
			Job: &spec.Job{Run: commands, Resources: spec.Resources{Nodes: 1, Tasks: 1}},
			ID:  "job", Attempt: 1, Token: run.NewToken(run.Nonce(), 0, 1), Folder: folder.Job(0), Output: folder.Job(0).Output(),
		}},
	}
}

func (b *bench) prepare() *bench {
	var err error
	b.ticket, err = b.site.Prepare(b.t.Context(), b.task, b.platform)
	testlab.Must(b.t, err)
	return b
}

func (b *bench) handle() backend.Handle {
	return backend.Handle{Token: b.task.Token, Folder: b.task.Dir(), Batch: "first", ID: "first"}
}

func (b *bench) attempt() *remote.Attempt {
	attempt, err := b.site.Attempt(b.handle())
	testlab.Must(b.t, err)
	return attempt
}

// start returns a container, and a function that gives its log so far.
func (b *bench) start(batch string, env ...string) (*remotetest.Container, func() string) {
	command, err := b.site.Command(b.task, b.platform, batch)
	testlab.Must(b.t, err)
	if strings.Contains(command, "$$") || strings.Contains(command, "$(") || strings.Contains(command, "\n") {
		b.t.Error("a platform could change the command")
	}
	var mu sync.Mutex
	var log strings.Builder
	container, err := remotetest.Start(b.t.TempDir(), []string{"/bin/bash", "-c", command}, append(env, remote.TicketVariable+"="+b.ticket.URL), func(line string) {
		mu.Lock()
		defer mu.Unlock()
		log.WriteString(line + "\n")
	})
	testlab.Must(b.t, err)
	b.t.Cleanup(func() {
		container.Stop(0)
		container.Wait()
	})
	return container, func() string {
		mu.Lock()
		defer mu.Unlock()
		return log.String()
	}
}

func (b *bench) run(batch string, want int, env ...string) string {
	b.t.Helper()
	container, log := b.start(batch, env...)
	if code := container.Wait(); code != want {
		b.t.Fatalf("exit status %d, want %d:\n%s", code, want, log())
	}
	return log()
}

func (b *bench) collect(log string) {
	testlab.Must(b.t, b.attempt().Collect(b.handle(), strings.NewReader(log)))
}

func (b *bench) file(name string) string {
	data, _ := os.ReadFile(b.task.Dir().File(name))
	return string(data)
}

func (b *bench) wantStdout(want string) {
	b.t.Helper()
	if got := b.file("node-0.stdout"); got != want {
		b.t.Errorf("stdout has %d bytes, want %d:\n%.200q\n%.200q\nlauncher: %s", len(got), len(want), got, want, b.file(runfolder.LauncherLog))
	}
}

func TestTapeIsByteForByte(t *testing.T) {
	t.Parallel()
	random := make([]byte, 200_000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(random)
	want := "plain\n\n\r 10%|█▏ |\r100%\r\n\x1b[31mit's \\n $'x'\x01\x7f\x00\x00\n" + string(random) +
		strings.Repeat("x", 960) + "\n" + strings.Repeat("漢", 70000) + "\nno line break"
	source := filepath.Join(t.TempDir(), "source")
	testlab.Must(t, os.WriteFile(source, []byte(want), 0o644))
	b := newBench(t, spec.Store{}, "cat "+source+"; printf 'half' >&2; sleep 0.3; printf ' and half' >&2").prepare()
	log := b.run("first", 0)
	if !strings.Contains(log, "plain") || strings.ContainsFunc(log, func(r rune) bool { return r > '~' || r < ' ' && r != '\n' }) {
		t.Error("the container's log is not readable ASCII")
	}

	// Each worker reads from somewhere before where the last one stopped, and stops in mid-line.
	for start := 0; start < len(log); start += 100_000 {
		b.site = remote.NewSite(b.cluster)
		b.collect(log[strings.LastIndex(log[:start/2], "\n")+1 : min(start+100_000, len(log))])
	}
	b.wantStdout(want)
	progress, err := b.attempt().Progress()
	testlab.Must(t, err)
	if b.file("node-0.stderr") != "half and half" || b.file(runfolder.LauncherLog) != "" || !progress.Complete || progress.Failed || !progress.Started() {
		t.Errorf("got %+v, stderr %q and launcher %q", progress, b.file("node-0.stderr"), b.file(runfolder.LauncherLog))
	}
}

func TestAProgramCannotPassForTheTape(t *testing.T) {
	t.Parallel()
	b := newBench(t, spec.Store{}, `echo "$ty_tag|0|exit|1|+\$'exit 0\\nend\\n\\n'"; exit 3`).prepare()
	b.collect(b.run("first", 3))
	if exit, _, _ := b.task.Dir().Exit(1); exit == nil || exit.Code != 3 || !strings.Contains(b.file("node-0.stdout"), "|exit|") {
		t.Errorf("got %+v and %q", exit, b.file("node-0.stdout"))
	}
}

func TestLinesThatWereRotatedAwayAreReported(t *testing.T) {
	t.Parallel()
	b := newBench(t, spec.Store{}, "echo one; echo two; echo three").prepare()
	log := "from the runtime\n" + regexp.MustCompile(`(?m)^.*(\|start\||two).*\n`).ReplaceAllString(b.run("first", 0), "")
	for range 2 {
		b.site = remote.NewSite(b.cluster)
		b.collect(log)
	}
	b.wantStdout("one\nthree\n")
	if got, want := b.file(runfolder.LauncherLog), "from the runtime\ntrainyard: the cluster dropped 4 bytes of node-0.stdout before they were collected\n"; got != want {
		t.Errorf("the launcher's log is %q, want %q", got, want)
	}
}

func TestAVolumeLetsEachRankRunOnce(t *testing.T) {
	t.Parallel()
	b := newBench(t, spec.Store{}, "echo once")
	b.platform.Shared = true
	b.prepare().run("first", 0)
	b.run("first", remote.ExitRefused)
	b.run("second", remote.ExitRefused)
	b.wantStdout("once\n")
}

func repository(t *testing.T) spec.Code {
	dir := t.TempDir()
	cmd := exec.Command("bash", "-ec", `git init -q; mkdir tools; ln -s tools link; echo 'echo first' >tools/train.sh; git add .
		commit() { git -c user.name=t -c user.email=t@example.com commit -qam "$1"; }
		commit one; git rev-parse HEAD; echo 'echo second' >tools/train.sh; commit two`)
	cmd.Dir = dir
	commit, err := cmd.Output()
	testlab.Must(t, err)
	return spec.Code{Git: "file://" + dir, Commit: strings.TrimSpace(string(commit))}
}

func TestACommitIsCloned(t *testing.T) {
	t.Parallel()
	b := newBench(t, spec.Store{}, "bash tools/train.sh")
	b.task.Job.Code = repository(t)
	b.task.Code.Commit, b.task.Job.Code.Commit = b.task.Job.Code.Commit, "HEAD"
	b.collect(b.prepare().run("first", 0))
	b.wantStdout("first\n")
}

func TestCheck(t *testing.T) {
	t.Parallel()
	code, site := repository(t), remote.NewSite(&spec.Cluster{Name: "lab", Root: "/vol/root"})
	check := func(job spec.Job, p remote.Platform, want string) {
		t.Helper()
		err := errors.Join(site.Vet(&job, p), site.Check(t.Context(), &job, p))
		if _, rejected := errors.AsType[*backend.Rejection](err); want == "" && err != nil || want != "" && (!rejected || !strings.Contains(fmt.Sprint(err), want)) {
			t.Errorf("%q: got %v, want %q", job.Run, err, want)
		}
	}
	for commands, want := range map[string]string{
		"bash tools/train.sh":                          "",
		"cd tools && sh train.sh --then other.py":      "",
		"sh link/train.sh":                             "",
		"python -m package.main config.py":             "",
		"make x.py; python x.py":                       "",
		"cd $SOMEWHERE; python x.py":                   "",
		"if true; then cd tools; fi; sh train.sh":      "",
		"python /opt/x.py; python $SCRIPT y.py":        "",
		"sh optional.sh || true":                       "",
		"python train.py":                              "has no train.py",
		"echo hi\n./tools/missing.sh":                  "has no tools/missing.sh",
		"cd tools && /venv/bin/python3.8 -u run.py":    "has no tools/run.py",
		`torchrun --nnodes "$NNODES" nowhere/train.py`: "has no nowhere/train.py",
	} {
		check(spec.Job{Code: code, Run: commands}, remote.Platform{}, want)
	}
	check(spec.Job{Code: spec.Code{Git: code.Git, Commit: "0123abc"}}, remote.Platform{}, "has no commit 0123abc")
	check(spec.Job{Code: spec.Code{Dir: "/home/me"}}, remote.Platform{}, "give the cluster a `store`")
	check(spec.Job{Links: []string{"data"}}, remote.Platform{}, "links:")
	saves := &spec.Checkpoint{}
	check(spec.Job{Checkpoint: saves}, remote.Platform{Lasting: []string{"/data"}}, "checkpoint:")
	check(spec.Job{Checkpoint: saves, Output: "/database"}, remote.Platform{Lasting: []string{"/data"}}, "checkpoint:")
	check(spec.Job{Checkpoint: saves, Output: "/tmp/out"}, remote.Platform{Shared: true}, "checkpoint:")
	check(spec.Job{Checkpoint: saves, Output: "/data/out"}, remote.Platform{Lasting: []string{"/data"}}, "")
	check(spec.Job{Checkpoint: saves}, remote.Platform{Shared: true}, "")
}

func TestALongCommandIsRefused(t *testing.T) {
	b := newBench(t, spec.Store{}, strings.Repeat("x", remote.MaxCommand))
	if _, err := b.site.Command(b.task, b.platform, "first"); !strings.Contains(fmt.Sprint(err), "move the long parts") {
		t.Errorf("got %v", err)
	}
}
