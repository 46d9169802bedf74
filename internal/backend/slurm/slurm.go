// Package slurm runs jobs through Slurm's own programs, on a cluster that shares a disk with the worker.
package slurm

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"sync"
	"time"

	"github.com/trainyard/trainyard/internal/backend"
)

// Backend is one Slurm cluster.
type Backend struct {
	mu   sync.Mutex
	site *site
}

// New returns the backend. It uses the programs on the PATH, and the cluster that SLURM_CONF names.
func New() *Backend { return &Backend{} }

// Traits implements backend.Backend. The interval keeps a quiet cluster under six queries a minute.
func (*Backend) Traits() backend.Traits {
	return backend.Traits{Interval: 10500 * time.Millisecond, Pace: 250 * time.Millisecond, LogLag: 30 * time.Second}
}

// patience is well past Slurm's own timeouts, but short of the two minutes for which sbatch blocks on a full queue.
const patience = 45 * time.Second

// commandError is what a Slurm program said when it failed.
type commandError struct {
	stderr string
	cause  error
}

func (e *commandError) Error() string {
	if e.stderr == "" {
		return e.cause.Error()
	}
	return strings.Join(strings.Split(e.stderr, "\n"), "; ")
}

func (e *commandError) Unwrap() error { return e.cause }

// said reports whether a Slurm program failed with any of these texts.
func said(err error, texts ...string) bool {
	failure, ok := errors.AsType[*commandError](err)
	for _, text := range texts {
		if ok && strings.Contains(failure.stderr, text) {
			return true
		}
	}
	return false
}

// call runs a Slurm program and returns its standard output. The environment is minimal, because
// SBATCH_* and SQUEUE_* variables change what the programs do, and sbatch gives the rest to the job.
func call(ctx context.Context, stdin, program string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env = backend.Environment("SLURM_CONF", "SLURM_CONF_SERVER")
	if program != "sbatch" {
		cmd.Env = append(cmd.Env, "SLURM_TIME_FORMAT=%s", "SLURM_BITSTR_LEN=0")
	}
	var stdout, stderr bytes.Buffer
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &stdout, &stderr
	cmd.WaitDelay = time.Second
	if err := cmd.Run(); err != nil {
		return "", &commandError{strings.TrimSpace(stderr.String()), fmt.Errorf("%s: %w", program, errors.Join(ctx.Err(), err))}
	}
	return stdout.String(), nil
}
