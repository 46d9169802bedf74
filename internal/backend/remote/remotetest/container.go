// Package remotetest has what the stand-ins for closed platforms share.
package remotetest

import (
	"bufio"
	"errors"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Container is a command that runs on this machine as it would in a container: with an environment and a TMPDIR
// of its own, one log for both streams, and no process left once the first has gone.
type Container struct {
	cmd  *exec.Cmd
	done chan struct{}
}

// Start runs argv in a new folder under dir. It calls log for each line, without its line break.
func Start(dir string, argv, env []string, log func(line string)) (*Container, error) {
	home, err := os.MkdirTemp(dir, "container-")
	if err != nil {
		return nil, err
	}
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer func() { _ = w.Close() }()
	c := &Container{cmd: exec.Command(argv[0], argv[1:]...), done: make(chan struct{})}
	c.cmd.Dir, c.cmd.Stdout, c.cmd.Stderr = home, w, w
	c.cmd.Env = append([]string{"PATH=/usr/local/bin:/usr/bin:/bin", "HOME=" + home, "TMPDIR=" + home}, env...)
	c.cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := c.cmd.Start(); err != nil {
		return nil, errors.Join(err, r.Close())
	}
	go func() {
		defer close(c.done)
		var reading sync.WaitGroup
		reading.Go(func() {
			for lines := bufio.NewScanner(r); lines.Scan(); {
				log(lines.Text())
			}
		})
		_ = c.cmd.Wait()
		c.killSession()
		_ = r.SetReadDeadline(time.Now().Add(10 * time.Second)) // in case a process has got away
		reading.Wait()
		_ = r.Close()
	}()
	return c, nil
}

// killSession kills what the command has left behind. The second round gets what was forked during the first.
func (c *Container) killSession() {
	for range 2 {
		entries, _ := os.ReadDir("/proc")
		for _, entry := range entries {
			if pid, err := strconv.Atoi(entry.Name()); err == nil {
				if session, _ := unix.Getsid(pid); session == c.cmd.Process.Pid {
					_ = syscall.Kill(pid, syscall.SIGKILL)
				}
			}
		}
	}
}

// Stop sends TERM to the first process, and kills it if it is still there after the grace period.
func (c *Container) Stop(grace time.Duration) {
	if grace > 0 {
		_ = c.cmd.Process.Signal(syscall.SIGTERM)
	}
	time.AfterFunc(grace, func() { _ = c.cmd.Process.Kill() })
}

// Exited reports whether the container has ended and its log is complete, and with what status.
func (c *Container) Exited() (code int, exited bool) {
	select {
	case <-c.done:
		return c.cmd.ProcessState.ExitCode(), true
	default:
		return 0, false
	}
}

// Wait waits for the container to end, and returns its status.
func (c *Container) Wait() int {
	<-c.done
	return c.cmd.ProcessState.ExitCode()
}
