// Package backend is the contract between the poller and a kind of cluster.
//
// A failed job is data. A Go error means that the backend could not find out, or could not act.
package backend

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/trainyard/trainyard/internal/runfolder"
	"github.com/trainyard/trainyard/internal/verdict"
	"github.com/trainyard/trainyard/run"
	"github.com/trainyard/trainyard/spec"
)

// Backend runs job scripts on one cluster. Creating one does no I/O. Its methods are called concurrently,
// and it keeps nothing that it could not find out again after a restart.
type Backend interface {
	// Traits says how the poller should treat this cluster.
	Traits() Traits
	// Vet is the part of Check that needs only the job and the config, so that the CLI can do it. It does no I/O.
	Vet(job *spec.Job) error
	// Check reports whether the cluster could run the job. A Rejection means that it never could.
	Check(ctx context.Context, job *spec.Job) error
	// Render shows what Submit would send for a task. It does no I/O, and shows no secret.
	Render(task Task) (string, error)
	// Submit queues a batch, and returns each task's id. After a Rejection, ErrFull or ErrNotSent nothing was queued.
	// After any other error the outcome is unknown: the poller asks Status, and submits the tasks again, in a
	// batch of another name, only if they stay absent.
	Submit(ctx context.Context, batch Batch) (ids []string, err error)
	// Status reports on many attempts at the cost of one. It finds a job even if its handle has no ID, and never
	// takes another job for it because an id was reused. It leaves out the attempts that the scheduler does not list.
	Status(ctx context.Context, handles []Handle) (map[run.Token]Status, error)
	// Cancel asks the scheduler to end these jobs, and no others. It is harmless for jobs that are gone.
	Cancel(ctx context.Context, handles []Handle) error
}

// Batcher is a Backend that can queue several tasks in one submission. Other backends get batches of one.
type Batcher interface {
	// Split divides the tasks of one run into groups that can each be one batch.
	Split(ctx context.Context, tasks []Task) [][]Task
}

// Releaser is a Backend whose ended jobs leave something behind on the cluster.
type Releaser interface {
	// Release removes what is left of an attempt whose logs have been read. Failing never changes a verdict.
	Release(ctx context.Context, handle Handle) error
}

// Container is a Backend whose jobs have disks of their own.
type Container interface {
	// Keeps reports whether what the job writes to a folder outlives it.
	Keeps(job *spec.Job, dir string) bool
}

// Pinger is a Backend whose cluster can be out of reach.
type Pinger interface {
	// Ping reports whether the cluster answers, and accepts our credentials.
	Ping(ctx context.Context) error
}

// Traits holds what differs between kinds of cluster.
type Traits struct {
	// Interval is the time between status queries while nothing happens.
	Interval time.Duration
	// Pace is the least time between one round of queries or submissions and the next.
	Pace time.Duration
	// LogLag is how long after a job's end its log can still be on its way.
	LogLag time.Duration
	// LauncherPerNode means that the scheduler starts the script on each node, so each writes an exit record.
	LauncherPerNode bool
	// Changed, if set, receives when a status query would tell something new.
	Changed <-chan struct{}
}

// Batch is one submission. Its name is unique, and stands for this list of tasks for ever.
type Batch struct {
	Name  string
	Run   runfolder.Run
	Tasks []Task
}

// Handle finds a submitted attempt again.
type Handle struct {
	Token  run.Token         `json:"-"`
	Folder runfolder.Attempt `json:"-"`
	Batch  string            `json:"batch"`
	Index  int               `json:"index,omitempty"`
	// ID is the scheduler's id. It is empty while the outcome of the submission is unknown.
	ID string `json:"id,omitempty"`
}

// Phase is where the scheduler has a job.
type Phase int

// The phases.
const (
	// Absent means that the scheduler does not list the job. By itself that proves little.
	Absent Phase = iota
	// Uncertain means that the job is not in the queue, and that the scheduler's history can't be asked just now.
	Uncertain
	Queued
	Running
	// Ended means that the scheduler has given the job up, and will not start it again.
	Ended
)

// Status is the scheduler's word on one attempt.
type Status struct {
	Phase Phase
	ID    string
	// Detail says why a job waits, or how it ended, in the scheduler's words.
	Detail string
	// End is set when the phase is Ended. With Absent, it says what became of a job that never started.
	End      verdict.End
	ExitCode *int
	// Nodes is in order of rank. FailedNode is the one that the scheduler blames.
	Nodes          []string
	FailedNode     string
	Started, Ended time.Time
	// LogsComplete means that nothing more can be written to the logs, so LogLag need not pass.
	LogsComplete bool
	// Shell is a command that opens a shell in the running job.
	Shell string
}

// Rejection is a refusal that trying again would not change.
type Rejection struct{ Reason string }

func (r *Rejection) Error() string { return r.Reason }

// Reject makes a Rejection.
func Reject(format string, args ...any) error { return &Rejection{fmt.Sprintf(format, args...)} }

var (
	// ErrFull means that the site's limits leave no room for a batch of this size now.
	ErrFull = errors.New("the scheduler takes no more jobs for now")
	// ErrUnexplained marks a failed submission that may or may not be a refusal. It counts as one if it keeps
	// happening while the scheduler answers queries and does not list the job.
	ErrUnexplained = errors.New("the submission failed")
	// ErrNotSent means that a submission failed before the scheduler could have seen it.
	ErrNotSent = errors.New("could not submit")
)
