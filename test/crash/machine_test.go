package crash

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/trainyard/trainyard/internal/testlab"
	"github.com/trainyard/trainyard/internal/testlab/witness"
	"github.com/trainyard/trainyard/run"
)

func onEachBackend(t *testing.T, test func(t *testing.T, slurm string)) {
	t.Parallel()
	t.Run("local", func(t *testing.T) { t.Parallel(); test(t, "") })
	t.Run("slurm", func(t *testing.T) { t.Parallel(); test(t, testlab.Slurm(t, false)) })
}

// disk is a small file system of the test's own.
type disk struct {
	t   *testing.T
	dir string
}

func newDisk(t *testing.T) disk {
	d := disk{t, t.TempDir()}
	if out, err := exec.Command("mount", "-t", "tmpfs", "-o", "size=32m", "tmpfs", d.dir).CombinedOutput(); err != nil {
		testlab.Missing(t, "a small disk", "run the test as root: "+string(out))
	}
	t.Cleanup(func() {
		if out, err := exec.Command("umount", "--lazy", d.dir).CombinedOutput(); err != nil {
			t.Errorf("umount: %v: %s", err, out)
		}
	})
	return d
}

func (d disk) fill() (free func()) {
	filler := filepath.Join(d.dir, "filler")
	if err := os.WriteFile(filler, make([]byte, 32<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
		d.t.Fatalf("the disk did not fill: %v", err)
	}
	injected.Add(1)
	free = func() { _ = os.Remove(filler) }
	d.t.Cleanup(free)
	return free
}

func TestTheRootFillsUp(t *testing.T) {
	onEachBackend(t, func(t *testing.T, slurm string) {
		disk := newDisk(t)
		w := witness.New(t, slurm, "root: "+disk.dir)
		id := w.Launch(tenTrials)
		w.AwaitStarts(id, 5)
		free := disk.fill()
		w.Open("go")
		late := w.Launch("run: 'true'")
		w.Await(late, "the full disk to be named", saying("no space left"))
		w.Until("the first wave to end", func() bool { return w.Running(id) == 0 })
		w.KillServer()
		serve(w)
		free()
		finishTenTrials(t, w, id)
		w.Wait(late, run.Succeeded)
	})
}

func TestTheHomeFillsUp(t *testing.T) {
	t.Parallel()
	disk := newDisk(t)
	w := witness.New(t, "", "root: "+t.TempDir())
	if err := os.Symlink(disk.dir, w.Home); err != nil {
		t.Fatal(err)
	}
	id := w.Launch(tenTrials)
	w.AwaitStarts(id, 5)
	server, free := w.ServerPID(), disk.fill()
	w.Open("go")
	w.Until("the first wave to end", func() bool { return w.Running(id) == 0 })
	signal(t, server, syscall.SIGKILL)
	if result := w.Try("status", id); result.Code != 3 || !strings.Contains(result.Stderr, "no space left") {
		t.Errorf("status does not name the full disk: %+v", result)
	}
	free()
	finishTenTrials(t, w, id)
}

func TestTheRunsFolderIsDeleted(t *testing.T) {
	onEachBackend(t, func(t *testing.T, slurm string) {
		w := witness.New(t, slurm)
		id := w.Launch(witness.SweepOf(6, "sweep: {parallel: 2}\nrun: gate $N"))
		w.AwaitStarts(id, 2)
		folder := w.Status(id).Folder
		// The jobs write there each second.
		w.Until("the folder to be deleted", func() bool { return os.RemoveAll(folder) == nil })
		injected.Add(1)
		w.Open("1")
		if status := w.Wait(id, run.Failed); !saying("was deleted")(status) {
			t.Errorf("the reason is %q", status.Reason)
		}
		w.Audit(id)
		wantStarts(t, w, id, "1.1 2.1")

		w.Open("2", "3", "4", "5", "6")
		w.Run("retry", id)
		w.Finish(id, run.Succeeded, run.Counts{Total: 6, Succeeded: 6})
	})
}

func TestSeveralCommandsStartTheServerAndOneRunAtOnce(t *testing.T) {
	t.Parallel()
	w := witness.New(t, "")
	file := w.Write("job.yaml", tenTrials)
	w.Open("go")
	var commands sync.WaitGroup
	for range 4 {
		commands.Go(func() {
			if result := w.Try("run", "--detach", "--id", "race", file); result.Code != 0 {
				t.Errorf("run: %+v", result)
			}
		})
	}
	commands.Wait()
	injected.Add(1)
	finishTenTrials(t, w, "race")
}

func TestTheServersPortsAreTakenWhileItIsDown(t *testing.T) {
	t.Parallel()
	w := witness.New(t, "")
	id := w.Launch(tenTrials)
	w.AwaitStarts(id, 5)
	var server struct{ Ports []int }
	if w.JSON(&server, "server", "status", "--json"); len(server.Ports) == 0 {
		t.Fatal("the server lists no ports")
	}
	w.KillServer()
	for _, port := range server.Ports {
		w.Until("the port to be free", func() bool {
			squatter, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
			if err == nil {
				t.Cleanup(func() { _ = squatter.Close() })
			}
			return err == nil
		})
	}
	injected.Add(1)
	w.Open("go")
	finishTenTrials(t, w, id)
}
