package remote_test

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/trainyard/trainyard/internal/backend/remote"
	"github.com/trainyard/trainyard/internal/runfolder"
	"github.com/trainyard/trainyard/internal/snapshot"
	"github.com/trainyard/trainyard/internal/store"
	"github.com/trainyard/trainyard/internal/testlab"
)

// withCode gives the job a file "code" that holds text.
func (b *bench) withCode(text string) *bench {
	dir := b.t.TempDir()
	testlab.Must(b.t, os.WriteFile(filepath.Join(dir, "code"), []byte(text), 0o644))
	frozen, err := snapshot.Freeze(b.t.Context(), snapshot.Options{Dir: dir, Cache: b.t.TempDir()})
	testlab.Must(b.t, err)
	_, err = snapshot.Install(b.t.Context(), b.cluster.Root, frozen.Digest, func() (io.ReadCloser, error) { return os.Open(frozen.Archive) })
	testlab.Must(b.t, err)
	b.task.Code.Digest = frozen.Digest
	return b
}

// tend does what a backend's Status does, until a condition holds.
func (b *bench) tend(what string, done func(remote.Progress) bool) {
	b.t.Helper()
	testlab.Eventually(b.t, what, time.Minute, func() bool {
		attempt := b.attempt()
		ticket, err := attempt.Renew(b.t.Context())
		if testlab.Must(b.t, err); ticket.URL != "" {
			b.ticket = ticket
			testlab.Must(b.t, attempt.Delivered(ticket))
		}
		testlab.Must(b.t, attempt.Sync(b.t.Context()))
		progress, err := attempt.Progress()
		testlab.Must(b.t, err)
		return done(progress)
	})
}

func complete(p remote.Progress) bool { return p.Complete }

func TestStore(t *testing.T) {
	t.Parallel()
	config := testlab.S3(t)
	objects, err := store.OpenS3(config)
	testlab.Must(t, err)
	test := func(name, commands string, body func(*testing.T, *bench)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := newBench(t, config, commands)
			b.platform.Upload, b.platform.StoreSecrets = true, true
			body(t, b)
		})
	}
	left := func(b *bench) (names string) {
		files, err := objects.List(b.t.Context(), "jobs/"+string(b.task.Token))
		testlab.Must(b.t, err)
		for _, file := range files {
			names += file.Name + " "
		}
		return names
	}

	test("a rank runs once", "echo once", func(t *testing.T, b *bench) {
		b.prepare().run("first", 0)
		b.run("first", remote.ExitRefused)
		b.run("second", remote.ExitRefused)
		b.tend("the exit record", complete)
		b.wantStdout("once\n")
		testlab.Must(t, b.attempt().Release(t.Context()))
		b.run("first", remote.ExitRefused)
		if left(b) != "" {
			t.Errorf("left in the store: %s", left(b))
		}
	})

	test("a withdrawn attempt never starts", "echo ran", func(t *testing.T, b *bench) {
		_, err := b.prepare().task.Dir().Withdraw()
		testlab.Must(t, err)
		b.tend("one look", func(remote.Progress) bool { return true })
		b.run("first", remote.ExitRefused)
	})

	test("a revoked job stops and says its last words", `trap 'echo goodbye; exit' TERM; echo hello; sleep 600 & wait`, func(t *testing.T, b *bench) {
		b.prepare().start("first")
		b.tend("the job to start", func(remote.Progress) bool { return b.file("node-0.stdout") != "" })
		testlab.Must(t, b.task.Dir().Revoke())
		b.tend("the exit record", complete)
		b.wantStdout("hello\ngoodbye\n")
	})

	test("a job outlives its URLs", "cat code; until [[ -e $GO ]]; do sleep 0.1; done; echo end", func(t *testing.T, b *bench) {
		b.site.TTL = 6 * time.Second
		expired := func(first time.Time) func(remote.Progress) bool {
			return func(remote.Progress) bool { return time.Since(first) > time.Second }
		}
		b.withCode("late\n").prepare()
		b.tend("the first ticket to expire", expired(b.ticket.Until))
		proceed := filepath.Join(t.TempDir(), "go")
		b.start("first", "GO="+proceed)
		b.tend("the job to start", remote.Progress.Started)
		b.site = remote.NewSite(b.cluster)
		b.site.TTL = 6 * time.Second
		b.tend("the URLs that it started with to expire", expired(time.Now().Add(b.site.TTL)))
		testlab.Must(t, os.WriteFile(proceed, nil, 0o644))
		b.tend("the exit record", complete)
		b.wantStdout("late\nend\n")
	})

	test("a long log comes in parts", "seq 20000; until [[ -e $GO ]]; do sleep 0.1; done; echo end", func(t *testing.T, b *bench) {
		proceed := filepath.Join(t.TempDir(), "go")
		b.prepare().start("first", "GO="+proceed)
		b.tend("the upload to shrink", func(remote.Progress) bool {
			tape, _ := objects.Stat(t.Context(), "jobs/"+string(b.task.Token)+"/tape.0")
			return strings.HasSuffix(b.file("node-0.stdout"), "\n20000\n") && tape.Size < 100_000
		})
		testlab.Must(t, os.WriteFile(proceed, nil, 0o644))
		b.tend("the exit record", complete)
		want, err := exec.Command("seq", "20000").Output()
		testlab.Must(t, err)
		b.wantStdout(string(want) + "end\n")
	})

	test("secrets and URLs are kept out of sight", `echo ${#KEY}; env; sleep 600`, func(t *testing.T, b *bench) {
		b.task.Job.Secrets, b.task.Secrets = []string{"KEY"}, map[string]string{"KEY": "it's\n"}
		_, log := b.prepare().start("first")
		b.tend("the environment", func(remote.Progress) bool { return strings.Contains(b.file("node-0.stdout"), "TMPDIR") })
		if got := left(b); got != "claim claim.0 grant tape.0 " || !strings.HasPrefix(b.file("node-0.stdout"), "5\n") {
			t.Errorf("the store has %q, and the job printed %q", got, b.file("node-0.stdout"))
		}
		if shown := log() + b.file("remote.json") + b.site.Script(b.task, b.platform); strings.Contains(shown, "X-Amz") {
			t.Error("a signed URL is in a log, a note or the script")
		}
	})

	test("nodes without ranks settle them", "echo $NODE_RANK ${MASTER_ADDR:+known}", func(t *testing.T, b *bench) {
		b.platform.Rank, b.platform.Master, b.task.Job.Resources.Nodes = "", "", 3
		b.prepare()
		for range 4 {
			b.start("first")
		}
		b.tend("the exit records", complete)
		for node := range 3 {
			if got := b.file(runfolder.Log{Node: node, Stream: runfolder.Stdout}.Name()); got != fmt.Sprint(node, " known\n") {
				t.Errorf("node %d printed %q", node, got)
			}
		}
	})

	test("wget will do", "cat code", func(t *testing.T, b *bench) {
		bin := t.TempDir()
		b.withCode("by wget\n").prepare()
		for name := range strings.FieldsSeq("bash tar gzip mkdir rm cat sleep date wc tail wget") {
			if name == "wget" {
				if b.collect(b.run("first", remote.ExitRefused, "PATH="+bin)); remote.Unfit(b.handle()) == "" {
					t.Error("an image with neither program is not called unfit")
				}
			}
			testlab.Must(t, os.Symlink(testlab.Program(t, name), filepath.Join(bin, name)))
		}
		b.run("first", 0, "PATH="+bin)
		b.run("first", remote.ExitRefused, "PATH="+bin)
		b.tend("the exit record", complete)
		b.wantStdout("by wget\n")
	})

	test("damaged code is not run, and is replaced", "cat code", func(t *testing.T, b *bench) {
		b.withCode("sound\n").prepare()
		testlab.Must(t, objects.Put(t.Context(), snapshot.Name(b.task.Code.Digest), strings.NewReader("x"), 1))
		b.run("first", 1)
		b.tend("the exit record", complete)
		if log := b.file(runfolder.LauncherLog); !strings.Contains(log, "does not match its digest") {
			t.Errorf("the launcher's log is %q", log)
		}
		newBench(t, config, "cat code").withCode("sound\n").prepare().run("first", 0)
	})
}
