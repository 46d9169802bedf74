package server

import (
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"go.temporal.io/api/workflowservice/v1"
	"go.uber.org/zap"

	"github.com/trainyard/trainyard/internal/testlab"
)

func TestOneServerForManyCommands(t *testing.T) {
	t.Parallel()
	home := newHome(t)
	if _, running, err := Status(home); running || err != nil || Stop(t.Context(), home) != nil {
		t.Fatalf("a new home: running %v, error %v", running, err)
	}
	pids := make([]int, 6)
	var commands sync.WaitGroup
	for i := range pids {
		commands.Go(func() {
			info, err := Ensure(t.Context(), options(home, "1"))
			if pids[i] = info.PID; err != nil {
				t.Error(err)
			}
		})
	}
	commands.Wait()
	info, c := ensure(t, options(home, "1"))
	if !slices.Equal(slices.Compact(pids), []int{info.PID}) {
		t.Errorf("pids %v, then %d", pids, info.PID)
	}
	wantError(t, Serve(t.Context(), options(home, "1"), zap.NewNop(), work), "already running")

	begin(t, c, "a")
	finish(t, c, "a")
	namespace, err := c.WorkflowService().DescribeNamespace(t.Context(), &workflowservice.DescribeNamespaceRequest{Namespace: Namespace})
	check(t, err)
	if kept := namespace.Config.WorkflowExecutionRetentionTtl.AsDuration(); kept < 5*365*24*time.Hour {
		t.Errorf("runs are kept for %v", kept)
	}
	check(t, info.Reload(t.Context()))
	leave(t, home, "answer", "config.yaml:3: bad\nand worse")
	if err := info.Reload(t.Context()); err == nil || err.Error() != "config.yaml:3: bad\nand worse" {
		t.Errorf("Reload: %v", err)
	}

	check(t, Stop(t.Context(), home))
	if _, running, err := Status(home); running || err != nil {
		t.Errorf("after Stop: running %v, error %v", running, err)
	}
	log, err := os.ReadFile(info.folder.path(logFile))
	check(t, err)
	for line := range strings.Lines(string(log)) {
		// Temporal's queues may start just before their shard, and then read again.
		if strings.Contains(line, "error") && !strings.Contains(line, "shard status unknown") || strings.Contains(line, info.token) {
			t.Errorf("the log has %s", line)
		}
	}
}

// This test is not parallel: no other server may take its ports while it is down.
func TestRestartAfterKill(t *testing.T) {
	home := newHome(t)
	leave(t, home, "child", "") // It outlives the server, as a local job does.
	first, c := ensure(t, options(home, "1"))
	begin(t, c, "a")
	kill(t, first)
	if _, running, err := Status(home); running || err != nil {
		t.Fatalf("after the kill: running %v, error %v", running, err)
	}

	second, _ := ensure(t, options(home, "1"))
	if !slices.Equal(second.Ports, first.Ports) || second.token == first.token {
		t.Errorf("ports %v, then %v; same token: %v", first.Ports, second.Ports, second.token == first.token)
	}
	finish(t, c, "a")

	kill(t, second)
	squatter, err := net.Listen("tcp", second.Address)
	check(t, err)
	defer func() { _ = squatter.Close() }()
	third, c := ensure(t, options(home, "1"))
	if third.Address == second.Address {
		t.Errorf("the address is still %s", third.Address)
	}
	begin(t, c, "b")
}

func TestHomesThatStartTogetherChooseDifferentPorts(t *testing.T) {
	first, second := folder(t.TempDir()), folder(t.TempDir())
	chosen, release, err := first.choosePorts()
	defer release()
	check(t, err)
	check(t, second.write(portsFile, chosen))
	other, release, err := second.choosePorts()
	defer release()
	check(t, err)
	all := []int{chosen.Frontend, chosen.History, chosen.Matching, chosen.UI, other.Frontend, other.History, other.Matching, other.UI}
	if slices.Sort(all); len(slices.Compact(all)) != 8 {
		t.Errorf("ports %v and %v", chosen, other)
	}
}

func TestPortTakenWhileStarting(t *testing.T) {
	t.Parallel()
	// The squatter races Temporal for the port, and nearly always wins.
	testlab.Eventually(t, "a start that lost its port", time.Minute, func() bool {
		home := newHome(t)
		leave(t, home, "squat", "")
		info, c := ensure(t, options(home, "1"))
		begin(t, c, "a")
		finish(t, c, "a")
		log, err := os.ReadFile(info.folder.path(logFile))
		check(t, err)
		return strings.Contains(string(log), syscall.EADDRINUSE.Error())
	})
}

func TestUpgrade(t *testing.T) {
	t.Parallel()
	home := newHome(t)
	old, c := ensure(t, options(home, "1", "Cluster"))
	begin(t, c, "a", "Cluster")

	newer, c := ensure(t, options(home, "2", "Campaign", "Cluster"))
	if newer.Version != "2" {
		t.Fatalf("version %s is running", newer.Version)
	}
	awaitExit(t, old)
	awaitListed(t, c, "Cluster = 'a'")
	finish(t, c, "a")
	begin(t, c, "b", "Campaign", "Cluster")
	if info, _ := ensure(t, options(home, "1")); info.PID != newer.PID {
		t.Error("an older command replaced the server")
	}
}

func TestMovedHome(t *testing.T) {
	t.Parallel()
	from, to := newHome(t), newHome(t)
	info, c := ensure(t, options(from, "1", "Cluster"))
	begin(t, c, "a", "Cluster")
	check(t, os.Rename(from, to))
	awaitExit(t, info) // A server whose home is gone stops by itself.
	_, c = ensure(t, options(to, "1", "Cluster"))
	awaitListed(t, c, "Cluster = 'a'")
	begin(t, c, "b", "Cluster")
}

func TestFailedStartShowsItsCause(t *testing.T) {
	t.Parallel()
	home := newHome(t)
	leave(t, home, "server/"+logFile, "an earlier run\n")
	leave(t, home, "fail", "no such partition"+strings.Repeat("\n\ta line of a stack trace", 1000))
	_, err := Ensure(t.Context(), options(home, "1"))
	wantError(t, err, "no such partition")
	if err != nil && strings.Contains(err.Error(), "earlier") {
		t.Errorf("the error quotes an old log: %v", err)
	}
}

func TestHomeOfAnotherHost(t *testing.T) {
	t.Parallel()
	home := newHome(t)
	leave(t, home, "server/"+ownerFile, `{"host": "login-2", "pid": 0}`)
	_, ensureErr := Ensure(t.Context(), options(home, "1"))
	_, _, statusErr := Status(home)
	for _, err := range []error{ensureErr, statusErr, Stop(t.Context(), home), Serve(t.Context(), options(home, "1"), zap.NewNop(), work)} {
		wantError(t, err, "ssh login-2", "take over with: rm ")
	}
	_, advice, _ := strings.Cut(ensureErr.Error(), "take over with: ")
	check(t, exec.Command("bash", "-c", advice).Run())
	info, _ := ensure(t, options(home, "1"))

	check(t, syscall.Kill(info.PID, syscall.SIGTERM))
	awaitExit(t, info)
	if _, err := os.Stat(info.folder.path(ownerFile)); err == nil {
		t.Error("a stopped server still has the home")
	}
}

// This test is not parallel: its pipe must be inherited by nothing else.
func TestServerIsDetached(t *testing.T) {
	home := newHome(t)
	r, w, err := os.Pipe()
	check(t, err)
	inherited, err := syscall.Dup(int(w.Fd())) // Unlike w, it stays open across exec.
	check(t, err)
	o := options(home, "1")
	temporary := filepath.Join(t.TempDir(), "go-run")
	check(t, os.Symlink(o.Command[0], temporary))
	o.Command[0] = temporary
	info, c := ensure(t, o)
	check(t, os.Remove(temporary))
	check(t, w.Close())
	check(t, syscall.Close(inherited))
	check(t, r.SetReadDeadline(time.Now().Add(time.Minute)))
	if _, err := io.ReadAll(r); err != nil {
		t.Errorf("the server holds its starter's pipe: %v", err)
	}
	if group, err := syscall.Getpgid(info.PID); group != info.PID {
		t.Errorf("the server is in process group %d (%v)", group, err)
	}
	begin(t, c, "a")

	list := exec.Command(testlab.Program(t, "temporal"), "workflow", "list")
	list.Env = append(testlab.Isolate(), info.Env()...)
	if out, err := list.CombinedOutput(); err != nil || !strings.Contains(string(out), "waitForSignal") {
		t.Errorf("the temporal CLI: %v: %s", err, out)
	}
}

func TestTrimLog(t *testing.T) {
	dir := t.TempDir()
	leave(t, dir, logFile, "12345")
	path := filepath.Join(dir, logFile)
	for _, step := range []struct {
		limit    int64
		log, old string
	}{{6, "12345", ""}, {5, "", "12345"}} {
		check(t, trimLog(path, step.limit))
		log, _ := os.ReadFile(path)
		old, _ := os.ReadFile(path + ".1")
		if string(log) != step.log || string(old) != step.old {
			t.Errorf("limit %d: log %q, old log %q", step.limit, log, old)
		}
	}
}
