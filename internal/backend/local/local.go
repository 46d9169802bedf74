// Package local runs jobs as processes on the worker's machine. They outlive the worker, as a scheduler's jobs do.
package local

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"syscall"
	"time"

	"github.com/trainyard/trainyard/internal/backend"
	"github.com/trainyard/trainyard/internal/runfolder"
	"github.com/trainyard/trainyard/internal/verdict"
	"github.com/trainyard/trainyard/run"
	"github.com/trainyard/trainyard/spec"
)

// Backend is the worker's own machine. Several nodes are simulated on it.
type Backend struct{ changed chan struct{} }

// New returns the backend.
func New() *Backend { return &Backend{changed: make(chan struct{}, 1)} }

// Traits implements backend.Backend.
func (b *Backend) Traits() backend.Traits {
	return backend.Traits{Interval: 2 * time.Second, LogLag: 30 * time.Second, Changed: b.changed}
}

// Vet implements backend.Backend.
func (*Backend) Vet(job *spec.Job) error {
	if job.Image != "" {
		return backend.Reject("image: a local cluster runs no containers; choose another cluster, or leave the image out with --set image=null")
	}
	return nil
}

// Check implements backend.Backend.
func (b *Backend) Check(_ context.Context, job *spec.Job) error {
	if _, err := exec.LookPath("bash"); err != nil {
		return backend.Reject("jobs need bash: %v", err)
	}
	return cmp.Or(b.Vet(job), backend.CheckLinks(job))
}

// Render implements backend.Backend.
func (*Backend) Render(task backend.Task) (string, error) {
	return "#!/usr/bin/env bash\n" + adapt(task).Text(), nil
}

func adapt(task backend.Task) backend.Task {
	task.Hooks = "ty_master=127.0.0.1 ty_unscheduled=1\n"
	if runtime.GOOS != "linux" {
		task.Hooks += "ty_processes() { ps -axo pid=,ppid=; }\n"
	}
	return task
}

// Submit implements backend.Backend. A job's id is the pid of its script.
func (b *Backend) Submit(_ context.Context, batch backend.Batch) ([]string, error) {
	task := adapt(batch.Tasks[0])
	if err := backend.Install([]backend.Task{task}); err != nil {
		return nil, err
	}
	cmd, err := start(task, batch.Name)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", backend.ErrNotSent, err)
	}
	go func() {
		// A clean end needs no query: its exit record settles it.
		if cmd.Wait() != nil {
			select {
			case b.changed <- struct{}{}:
			default:
			}
		}
	}()
	return []string{strconv.Itoa(cmd.Process.Pid)}, nil
}

// start runs the script in a session of its own. Every process of the job inherits a shared lock on the
// launcher's log, which shows that the job lives when its pid alone could be somebody else's.
func start(task backend.Task, batch string) (*exec.Cmd, error) {
	log, err := os.OpenFile(task.Dir().File(runfolder.LauncherLog), os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	if err := syscall.Flock(int(log.Fd()), syscall.LOCK_SH); err != nil {
		return nil, err
	}
	cmd := exec.Command("bash", "-c", `. "$0" ty_launch "$1 0 $$"`, task.Path(), batch)
	cmd.Dir = string(task.Dir())
	cmd.Env = backend.Environment("TMPDIR")
	cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = log, log, []*os.File{log}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return cmd, cmd.Start()
}

// Status implements backend.Backend.
func (*Backend) Status(_ context.Context, handles []backend.Handle) (map[run.Token]backend.Status, error) {
	host, err := os.Hostname()
	if err != nil {
		return nil, err
	}
	statuses := make(map[run.Token]backend.Status, len(handles))
	for _, handle := range handles {
		job, err := find(handle)
		if err != nil {
			return nil, err
		}
		status := backend.Status{ID: strconv.Itoa(job.pid), Nodes: []string{host}}
		switch {
		case job.pid == 0:
			continue
		case job.alive:
			status.Phase = backend.Running
		default:
			status.Phase, status.End, status.LogsComplete = backend.Ended, verdict.Exited, !job.held
			if rebooted(handle.Folder) {
				status.End, status.Detail = verdict.Lost, "the machine restarted"
			}
		}
		statuses[handle.Token] = status
	}
	return statuses, nil
}

// Cancel implements backend.Backend. The script passes TERM on, and kills what ignores it.
func (*Backend) Cancel(_ context.Context, handles []backend.Handle) error {
	var failures error
	for _, handle := range handles {
		job, err := find(handle)
		if err == nil && job.alive {
			err = syscall.Kill(job.pid, syscall.SIGTERM)
		}
		if !errors.Is(err, syscall.ESRCH) {
			failures = errors.Join(failures, err)
		}
	}
	return failures
}

type process struct {
	// pid is 0 if no script is known to have started.
	pid int
	// held means that some process of the job lives, and alive that the script itself does.
	held, alive bool
}

func find(handle backend.Handle) (process, error) {
	if handle.ID == "" {
		claim, err := handle.Folder.Claim()
		if err != nil || claim == nil {
			return process{}, err
		}
		handle.ID = claim.ID
	}
	pid, _ := strconv.Atoi(handle.ID)
	if pid <= 0 {
		return process{}, nil
	}
	log, err := os.OpenFile(handle.Folder.File(runfolder.LauncherLog), os.O_RDWR, 0)
	if errors.Is(err, fs.ErrNotExist) {
		// The folder was deleted, and the lock with it. The script's command line still names it.
		command, _ := exec.Command("ps", "-ww", "-o", "args=", "-p", handle.ID).Output()
		return process{pid: pid, alive: bytes.Contains(command, []byte(handle.Batch))}, nil
	} else if err != nil {
		return process{}, err
	}
	defer log.Close()
	err = syscall.Flock(int(log.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	if !errors.Is(err, syscall.EWOULDBLOCK) {
		// A child that is being forked shares the descriptor, so closing it is not enough.
		return process{pid: pid}, errors.Join(err, syscall.Flock(int(log.Fd()), syscall.LOCK_UN))
	}
	return process{pid: pid, held: true, alive: syscall.Kill(pid, 0) == nil}, nil
}

// rebooted reports whether the machine went down under a job, which then left no exit record.
func rebooted(folder runfolder.Attempt) bool {
	if exit, _, _ := folder.Exit(1); exit != nil {
		return false
	}
	claim, _ := folder.Claim()
	return claim != nil && claim.At.Before(bootTime)
}
