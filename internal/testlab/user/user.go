// Package user drives the real CLI, as a user with a home, a config and a project folder of their own.
package user

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/trainyard/trainyard/internal/testlab"
	"github.com/trainyard/trainyard/run"
)

// Patience is how long a command, or a wait for a state, may take.
var Patience = 3 * time.Minute

// User is one person at a shell.
type User struct {
	// Dir is the folder that commands run in, Home is TRAINYARD_HOME, and Config is TRAINYARD_CONFIG.
	Dir, Home, Config string
	// Env is the whole environment. Later entries win.
	Env    []string
	Binary string

	t testing.TB
}

// New makes a user with no config, and no way to any cluster but `local`. Name that one with --cluster or in
// a config: on a machine with Slurm's programs it is not the default. The user's runs and server end with the test.
func New(t testing.TB) *User {
	t.Helper()
	binary, err := Binary()
	if err != nil {
		t.Fatal(err)
	}
	top := t.TempDir()
	u := &User{t: t, Binary: binary, Dir: filepath.Join(top, "project"), Home: filepath.Join(top, "home"), Config: filepath.Join(top, "config.yaml")}
	u.Env = append(testlab.Isolate(), "PATH="+os.Getenv("PATH"), "HOME="+top, "USER=tester", "TRAINYARD_HOME="+u.Home, "TRAINYARD_CONFIG="+u.Config)
	if err := os.Mkdir(u.Dir, 0o755); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(u.leave)
	return u
}

// OnSlurm points the user at a Slurm lab, and returns its slurm.conf. With no config, `slurm` is the default cluster.
func (u *User) OnSlurm(accounting bool) string {
	u.t.Helper()
	conf := testlab.Slurm(u.t, accounting)
	u.Env = append(u.Env, "SLURM_CONF="+conf)
	return conf
}

func (u *User) leave() {
	if _, err := os.Stat(filepath.Join(u.Home, "server")); err != nil {
		return
	}
	var runs []run.Status
	_ = json.Unmarshal([]byte(u.Try("list", "--json").Stdout), &runs) // a test may have broken the home on purpose
	for _, status := range runs {
		if !status.State.Ended() {
			u.Try("cancel", string(status.ID))
		}
	}
	u.Try("server", "stop")
	if log, _ := os.ReadFile(filepath.Join(u.Home, "server", "server.log")); u.t.Failed() {
		u.t.Logf("the end of the server's log:\n%s", log[max(0, len(log)-4000):])
	}
}

// Write creates a file, with a path that is absolute or relative to Dir, and returns its absolute path.
func (u *User) Write(name, text string) string {
	u.t.Helper()
	if !filepath.IsAbs(name) {
		name = filepath.Join(u.Dir, name)
	}
	if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o755), os.WriteFile(name, []byte(text), 0o755)); err != nil {
		u.t.Fatal(err)
	}
	return name
}

// Result is what a command did.
type Result struct {
	Stdout, Stderr string
	Code           int
}

// Command prepares a command that is killed when ctx ends.
func (u *User) Command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, u.Binary, args...)
	cmd.Dir, cmd.Env = u.Dir, u.Env
	return cmd
}

// Try runs a command, whatever its exit status.
func (u *User) Try(args ...string) Result {
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := u.Command(ctx, args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		return Result{Stderr: err.Error(), Code: -1}
	}
	return Result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// Expect runs a command, and fails the test unless it exits with code.
func (u *User) Expect(code int, args ...string) Result {
	u.t.Helper()
	result := u.Try(args...)
	if result.Code != code {
		u.t.Fatalf("trainyard %s: exit status %d, want %d\n%s%s", strings.Join(args, " "), result.Code, code, result.Stdout, result.Stderr)
	}
	return result
}

// Run runs a command that must succeed, and returns its standard output.
func (u *User) Run(args ...string) string {
	u.t.Helper()
	return u.Expect(0, args...).Stdout
}

// JSON runs a command that must succeed, and decodes what it prints.
func (u *User) JSON(into any, args ...string) {
	u.t.Helper()
	if out := u.Run(args...); json.Unmarshal([]byte(out), into) != nil {
		u.t.Fatalf("trainyard %s printed no JSON that fits %T:\n%s", strings.Join(args, " "), into, out)
	}
}

// Start is `run --detach`.
func (u *User) Start(args ...string) string {
	u.t.Helper()
	return strings.TrimSpace(u.Run(append([]string{"run", "--detach"}, args...)...))
}

// Status is `status --json`.
func (u *User) Status(id string) (status run.Status) {
	u.t.Helper()
	u.JSON(&status, "status", id, "--json")
	return status
}

// Await waits until a run's status meets a condition.
func (u *User) Await(id, what string, ok func(run.Status) bool) run.Status {
	u.t.Helper()
	// A command costs a process, so this asks less and less often.
	for pause, deadline := 100*time.Millisecond, time.Now().Add(Patience); ; pause = min(pause*3/2, time.Second) {
		status := u.Status(id)
		if ok(status) {
			return status
		} else if time.Now().After(deadline) {
			u.t.Fatalf("gave up waiting for %s: %+v", what, status)
		}
		time.Sleep(pause)
	}
}

// Wait waits for a run's end, and fails the test unless it has this state.
func (u *User) Wait(id string, want run.State) run.Status {
	u.t.Helper()
	result := u.Try("wait", id)
	status := u.Status(id)
	if status.State != want {
		u.t.Fatalf("%s is %s, want %s\n%s%s", id, status.State, want, result.Stdout, result.Stderr)
	}
	return status
}

// ServerPID is the process of the user's embedded server, or 0 if it is not running.
func (u *User) ServerPID() int {
	u.t.Helper()
	var server struct{ PID int }
	u.JSON(&server, "server", "status", "--json")
	return server.PID
}

// KillServer is kill -9 of the user's embedded server, which also holds the workers.
func (u *User) KillServer() {
	u.t.Helper()
	if pid := u.ServerPID(); pid != 0 {
		if err := syscall.Kill(pid, syscall.SIGKILL); err != nil {
			u.t.Fatal(err)
		}
	}
}
