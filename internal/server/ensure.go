package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/trainyard/trainyard/internal/pause"
)

const (
	// startLimit allows for the migration of a large database on a slow disk.
	startLimit = 5 * time.Minute
	// answerLimit is how long a server that has been ready may stay silent.
	answerLimit = 30 * time.Second
	// stopLimit is how long a server is given to stop before it is killed.
	stopLimit = 20 * time.Second
)

// Status reports whether a home's server is ready, and starts nothing.
// It fails if another host has the home.
func Status(home string) (info Info, running bool, err error) {
	f, err := folderOf(home)
	if err != nil {
		return Info{}, false, err
	}
	return f.status(context.Background())
}

func (f folder) status(ctx context.Context) (Info, bool, error) {
	if _, err := f.owner(); err != nil {
		return Info{}, false, err
	}
	if locked, err := f.locked(); !locked {
		return Info{}, false, err
	}
	info, err := f.info()
	if err != nil {
		return Info{}, false, nil // It is starting or stopping.
	}
	silent := fmt.Errorf("the server (pid %d) does not answer: see %s, and end it with `trainyard server stop`", info.PID, f.path(logFile))
	ctx, cancel := context.WithTimeoutCause(ctx, answerLimit, silent)
	defer cancel()
	if info.call(ctx, pingPath) != nil {
		return Info{}, false, context.Cause(ctx)
	}
	return info, true, nil
}

// Ensure returns the home's server, ready to run workflows. It starts one in the background if
// there is none, or in place of an older version.
func Ensure(ctx context.Context, o Options) (Info, error) {
	f, err := folderOf(o.Home)
	if err != nil {
		return Info{}, err
	}
	if info, running, err := f.status(ctx); err != nil || running && !o.replaces(info) {
		return info, err
	}

	ctx, cancel := context.WithTimeoutCause(ctx, startLimit,
		fmt.Errorf("the server has not started in %v: see %s", startLimit, f.path(logFile)))
	defer cancel()
	if err := f.create(); err != nil {
		return Info{}, err
	}
	starting, err := f.lock(ctx, startLockFile)
	if err != nil {
		return Info{}, err
	}
	defer func() { _ = starting.Close() }()

	info, running, err := f.await(ctx)
	if err != nil || running && !o.replaces(info) {
		return info, err
	}
	if running {
		if err := f.stop(ctx); err != nil {
			return Info{}, err
		}
	}
	info, err = f.start(ctx, o.Command)
	if err != nil && strings.Contains(err.Error(), syscall.EADDRINUSE.Error()) {
		return f.start(ctx, o.Command) // Another program took a port before it was bound.
	}
	return info, err
}

func (o Options) replaces(running Info) bool {
	return o.Version != running.Version && o.Built.After(running.Built)
}

// await waits until a server that is starting or stopping has done so.
func (f folder) await(ctx context.Context) (Info, bool, error) {
	for {
		if info, running, err := f.status(ctx); err != nil || running {
			return info, running, err
		}
		if locked, err := f.locked(); !locked {
			return Info{}, false, err
		}
		if err := pause.For(ctx, poll); err != nil {
			return Info{}, false, err
		}
	}
}

// start runs a server that nothing ties to this process or its terminal, and waits until it is ready.
func (f folder) start(ctx context.Context, command []string) (Info, error) {
	if len(command) == 0 {
		return Info{}, errors.New("no command to start the server with")
	}
	log, err := os.OpenFile(f.path(logFile), os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return Info{}, err
	}
	defer func() { _ = log.Close() }()
	logStart, err := log.Seek(0, io.SeekEnd)
	if err != nil {
		return Info{}, err
	}
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = f.home(), log, log
	cmd.Env = append(cmd.Environ(), "TRAINYARD_HOME="+f.home())
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	withholdFiles()
	if err := cmd.Start(); err != nil {
		return Info{}, fmt.Errorf("start the server: %w", err)
	}
	exited := make(chan struct{})
	go func() {
		_ = cmd.Wait()
		close(exited)
	}()

	for {
		if info, running, err := f.status(ctx); err != nil || running {
			return info, err
		}
		select {
		case <-ctx.Done():
			return Info{}, context.Cause(ctx)
		case <-time.After(poll):
		case <-exited:
			// A server that was started in the foreground may have come first.
			if info, running, err := f.await(ctx); err != nil || running {
				return info, err
			}
			// On a full disk it could not say why it ended.
			probe := f.path("probe")
			defer func() { _ = os.Remove(probe) }()
			if err := os.WriteFile(probe, []byte{0}, 0o600); err != nil {
				return Info{}, fmt.Errorf("the server did not start: %w", err)
			}
			// The cause comes first, and a stack trace of any length may follow it.
			output, _ := io.ReadAll(io.NewSectionReader(log, logStart, 4096))
			return Info{}, fmt.Errorf("the server did not start (its log is %s):\n%s",
				log.Name(), cmp.Or(strings.TrimSpace(string(output)), cmd.ProcessState.String()))
		}
	}
}

// withholdFiles keeps from child processes the files that this one inherited. A server that
// held its shell's pipe would keep `ssh host trainyard run` from returning.
func withholdFiles() {
	entries, _ := os.ReadDir("/dev/fd")
	for _, entry := range entries {
		if fd, err := strconv.Atoi(entry.Name()); err == nil && fd > 2 {
			syscall.CloseOnExec(fd)
		}
	}
}

// Stop ends a home's server, if it has one, and waits until it is gone. Jobs keep running.
func Stop(ctx context.Context, home string) error {
	f, err := folderOf(home)
	if err != nil {
		return err
	}
	return f.stop(ctx)
}

func (f folder) stop(ctx context.Context) error {
	var asked owner
	for deadline := time.Now().Add(stopLimit); ; {
		current, err := f.owner()
		if err != nil {
			return err
		}
		if locked, err := f.locked(); !locked {
			return err
		}
		switch info, err := f.info(); {
		case asked != owner{} && current != owner{} && current != asked:
			return nil // It has stopped, and another command has started the next.
		case time.Now().After(deadline) && current.PID > 0:
			// The database takes this as it takes a power cut.
			if err := syscall.Kill(current.PID, syscall.SIGKILL); err != nil && !errors.Is(err, syscall.ESRCH) {
				return fmt.Errorf("kill the server (pid %d): %w", current.PID, err)
			}
			asked = current
		case time.Now().After(deadline):
			return fmt.Errorf("an unknown process holds %s", f.path(lockFile))
		case err == nil && asked == owner{}:
			limited, cancel := context.WithDeadline(ctx, deadline)
			if info.call(limited, stopPath) == nil {
				asked = current
			}
			cancel()
		}
		if err := pause.For(ctx, poll); err != nil {
			return err
		}
	}
}
