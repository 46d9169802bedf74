//go:build linux

// Package team tests a team's set-up on real parts: Temporal, workers and laptops as separate processes.
package team

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	osuser "os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/trainyard/trainyard/internal/script"
	"github.com/trainyard/trainyard/internal/testlab"
	"github.com/trainyard/trainyard/internal/testlab/user"
	"github.com/trainyard/trainyard/run"
)

// process is a server that a test can kill and start again.
type process struct {
	t    *testing.T
	args []string
	env  []string
	as   *syscall.Credential
	log  string

	cmd    *exec.Cmd
	exited chan struct{}
}

func newProcess(t *testing.T, env []string, args ...string) *process {
	p := &process{t: t, args: args, env: env, log: filepath.Join(t.TempDir(), "log")}
	t.Cleanup(func() {
		p.signal(syscall.SIGKILL)
		if log := read(p.log); t.Failed() {
			t.Logf("the end of the log of %v:\n%s", args, log[max(0, len(log)-3000):])
		}
	})
	return p
}

func (p *process) start() {
	p.t.Helper()
	log, err := os.OpenFile(p.log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	testlab.Must(p.t, err)
	defer log.Close()
	cmd, exited := exec.Command(p.args[0], p.args[1:]...), make(chan struct{})
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = "/", p.env, log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: p.as, Pdeathsig: syscall.SIGKILL}
	testlab.Must(p.t, cmd.Start())
	p.cmd, p.exited = cmd, exited
	go func() {
		_ = cmd.Wait()
		close(exited)
	}()
}

// startUntil starts the process as often as it ends, as a service manager would, until it is ready.
func (p *process) startUntil(ready func() bool) {
	p.t.Helper()
	p.start()
	testlab.Eventually(p.t, p.args[0]+" to be ready", user.Patience, func() bool {
		select {
		case <-p.exited:
			p.start()
		default:
		}
		return ready()
	})
}

// signal waits for the process to end, and returns its exit status.
func (p *process) signal(signal syscall.Signal) int {
	if p.cmd == nil {
		return -1
	}
	_ = p.cmd.Process.Signal(signal) // it may have ended
	<-p.exited
	return p.cmd.ProcessState.ExitCode()
}

func freeAddress(t *testing.T) (address, port string) {
	port = strconv.Itoa(testlab.FreePort(t))
	return "127.0.0.1:" + port, port
}

// postgres starts a new PostgreSQL. It refuses to run as root.
func postgres(t *testing.T) (server *process, address string, ready func() bool) {
	dir, err := os.MkdirTemp("", "postgres-")
	testlab.Must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	var as *syscall.Credential
	if os.Geteuid() == 0 {
		owner, err := osuser.Lookup("postgres")
		testlab.Must(t, err)
		uid, _ := strconv.Atoi(owner.Uid)
		gid, _ := strconv.Atoi(owner.Gid)
		testlab.Must(t, os.Chown(dir, uid, gid))
		as = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	}
	initdb := exec.Command(testlab.Program(t, "initdb"), "--pgdata", dir, "--username=temporal", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync")
	initdb.Dir, initdb.SysProcAttr = "/", &syscall.SysProcAttr{Credential: as}
	output(t, initdb)

	address, port := freeAddress(t)
	server = newProcess(t, []string{}, testlab.Program(t, "postgres"), "-D", dir, "-h", "127.0.0.1", "-p", port, "-k", "", "-c", "jit=off")
	t.Cleanup(func() { server.signal(syscall.SIGQUIT) }) // so that it frees its shared memory
	isReady := testlab.Program(t, "pg_isready")
	ready = func() bool {
		return exec.Command(isReady, "-h", "127.0.0.1", "-p", port, "-U", "temporal", "-d", "postgres").Run() == nil
	}
	server.as = as
	server.startUntil(ready)
	return server, address, ready
}

// temporalOn starts Temporal's server on a PostgreSQL, with the namespace "default".
func temporalOn(t *testing.T, postgres string) (server *process, address string) {
	cache, err := os.UserCacheDir()
	testlab.Must(t, err)
	binary := filepath.Join(cache, "trainyard-test", "bin", "temporal-on-postgres")
	output(t, exec.Command("go", "build", "-o", binary, "./temporal"))
	address, port := freeAddress(t)
	_, history := freeAddress(t)
	_, matching := freeAddress(t)
	server = newProcess(t, testlab.Isolate(), binary, postgres, port, history, matching)
	cli := testlab.Program(t, "temporal")
	server.startUntil(func() bool {
		conn, err := net.Dial("tcp", address)
		if err != nil {
			return false
		}
		_ = conn.Close()
		create := exec.Command(cli, "operator", "namespace", "create", "--address", address, "--namespace", "default", "--retention", "3650d")
		create.Env = []string{"HOME=" + t.TempDir()}
		out, err := create.CombinedOutput()
		return err == nil || strings.Contains(string(out), "already exists")
	})
	return server, address
}

// member is a user of the Temporal at an address.
func member(t *testing.T, temporal string) *user.User {
	u := user.New(t)
	u.Env = append(u.Env, "TEMPORAL_ADDRESS="+temporal)
	return u
}

// laptop is a member in a mount namespace: it does not see these folders, and nobody else sees its home.
func laptop(t *testing.T, temporal string, hidden ...string) *user.User {
	u := member(t, temporal)
	if exec.Command("unshare", "--map-root-user", "--mount", "true").Run() != nil {
		testlab.Missing(t, "a mount namespace", "run as root, or allow user namespaces")
	}
	testlab.Must(t, os.Mkdir(u.Home, 0o700))
	var inside strings.Builder
	for _, dir := range append(hidden, u.Home) {
		fmt.Fprintf(&inside, "mount -t tmpfs none %s && ", script.Quote(dir))
	}
	u.Binary = u.Write(filepath.Join(t.TempDir(), "trainyard"), fmt.Sprintf("#!/bin/bash\nexec unshare --map-root-user --mount bash -c %s %s \"$@\"\n",
		script.Quote(inside.String()+`exec "$0" "$@"`), script.Quote(u.Binary)))
	return u
}

// worker is a `trainyard worker` process.
type worker struct {
	*process
	address string
}

// startWorker runs a worker with the config and the environment of an operator.
func startWorker(t *testing.T, operator *user.User, flags ...string) worker {
	address, port := freeAddress(t)
	w := worker{newProcess(t, operator.Env, slices.Concat([]string{operator.Binary, "worker", "--listen", port}, flags)...), address}
	w.start()
	return w
}

func (w worker) get(path string) string {
	response, err := http.Get("http://" + w.address + path)
	if err != nil {
		return ""
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return string(body)
}

// await waits until an endpoint's answer has a text.
func (w worker) await(path, text string) {
	w.t.Helper()
	testlab.Eventually(w.t, path+" to say "+text, user.Patience, func() bool { return strings.Contains(w.get(path), text) })
}

// gate is a folder through which a test watches trials, and lets them end.
type gate struct {
	t   *testing.T
	dir string
}

// sweep writes a campaign whose trials note their start and their end, and wait in between for the gate.
func (g gate) sweep(u *user.User, name string, trials int) string {
	u.Write("trial.sh", `echo "start $2" >>"$1/tally"
echo "working on $2"
until [[ -e $1/open-$2 || ! -d $1 ]]; do sleep 0.3; done
echo "loss $2"
echo "end $2" >>"$1/tally"
`)
	var values []string
	for n := range trials {
		values = append(values, strconv.Itoa(n+1))
	}
	return u.Write(name+".yaml", fmt.Sprintf("params: {n: [%s]}\nrun: bash trial.sh %s ${{ n }}\nmetrics: {loss: 'loss (\\d+)'}\nsweep: {maximize: loss}\n",
		strings.Join(values, ", "), g.dir))
}

// started lists the trials that have, in order.
func (g gate) started() (trials []string) {
	for line := range strings.Lines(read(filepath.Join(g.dir, "tally"))) {
		if n, ok := strings.CutPrefix(strings.TrimSpace(line), "start "); ok {
			trials = append(trials, n)
		}
	}
	return trials
}

func (g gate) awaitStarts(n int) {
	g.t.Helper()
	testlab.Eventually(g.t, fmt.Sprint(n, " trials to have started"), user.Patience, func() bool { return len(g.started()) >= n })
}

// open lets these trials end.
func (g gate) open(trials ...string) {
	for _, n := range trials {
		testlab.Must(g.t, os.WriteFile(filepath.Join(g.dir, "open-"+n), nil, 0o644))
	}
}

// check fails unless the campaign succeeded, with one attempt and one start for each trial, and never more at once.
func (g gate) check(u *user.User, id string, trials, atOnce int) {
	g.t.Helper()
	u.Wait(id, run.Succeeded)
	var results []run.Status
	u.JSON(&results, "results", id, "--format", "json")
	started := g.started()
	if slices.Sort(started); len(results) != trials || len(started) != trials || len(slices.Compact(started)) != trials {
		g.t.Fatalf("%s has %d results and the starts %v, want each of %d trials once", id, len(results), g.started(), trials)
	}
	for i, trial := range results {
		if trial.State != run.Succeeded || len(trial.Attempts) != 1 || float64(trial.Metrics["loss"]) != float64(trials-i) {
			g.t.Errorf("result %d: %+v", i, trial)
		}
	}
	live := 0
	for line := range strings.Lines(read(filepath.Join(g.dir, "tally"))) {
		if strings.HasPrefix(line, "end") {
			live--
		} else if live++; live > atOnce {
			g.t.Fatalf("%d trials of %s ran at once, want at most %d", live, id, atOnce)
		}
	}
}

func output(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, out)
	}
	return string(out)
}

// read gives nothing for a file that is missing.
func read(name string) string {
	data, _ := os.ReadFile(name)
	return string(data)
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}
