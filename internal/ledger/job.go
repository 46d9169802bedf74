package ledger

import (
	"encoding/json"
	"time"

	"github.com/trainyard/trainyard/internal/runfolder"
	"github.com/trainyard/trainyard/internal/verdict"
	"github.com/trainyard/trainyard/internal/watch"
	"github.com/trainyard/trainyard/run"
	"github.com/trainyard/trainyard/spec"
)

// Run is what the states of jobs and campaigns share.
type Run struct {
	Status run.Status `json:"status"`
	Nonce  string     `json:"nonce"`
	// Digest stands for the job file, so that starting an id again can tell the same run from another.
	Digest string `json:"digest,omitempty"`
	// Folder is set once the run has been staged. A trial has its campaign's.
	Folder runfolder.Run `json:"folder,omitempty"`
	// Notify names the channels, and Handover is the manifest's.
	Notify   []string `json:"notify,omitempty"`
	Handover string   `json:"handover,omitempty"`
}

// Source is what a run is staged from. It is in the workflow's input, and too large for the memo.
type Source struct {
	// Manifest is a runfolder.Manifest. Workflows only pass it on, so no change to job files can break a replay.
	Manifest json.RawMessage `json:"manifest"`
	// Archive is where the starter left the frozen code, for a worker that shares its disk.
	Archive string `json:"archive,omitempty"`
}

// Job is the state of a lone job or a trial.
type Job struct {
	Run
	Point  spec.Point     `json:"point,omitempty"`
	Policy verdict.Policy `json:"policy,omitzero"`
	Tally  verdict.Tally  `json:"tally,omitzero"`
	// Continues means that the job goes on in another run's output.
	Continues bool `json:"continues,omitempty"`
	// Cost is the most GPU-hours that one attempt can take, and Reserved what the campaign has set aside for all so far.
	// Both are 0 without a budget.
	Cost     float64 `json:"cost,omitempty"`
	Reserved float64 `json:"reserved,omitempty"`
	// Cause is the signature of a failure that the job's params can't explain.
	Cause string `json:"cause,omitempty"`
}

// JobInput starts a Job workflow.
type JobInput struct {
	Job
	// Source is nil for a trial. Staged means that there is no need to stage it again.
	Source *Source `json:"source,omitempty"`
	Staged bool    `json:"staged,omitempty"`
	// Leftover means that the last attempt belongs to a workflow that was terminated, and must be ended first.
	Leftover bool `json:"leftover,omitempty"`
	// Outcome is that of a trial's first attempt, if that ended before the workflow was started.
	Outcome *watch.Outcome `json:"outcome,omitempty"`
}

// Order is the order for the job's latest attempt.
func (j *Job) Order() watch.Order {
	order := watch.Order{ID: j.Status.ID, Attempt: j.Status.Last().Number, Nonce: j.Nonce, Folder: j.Folder, Point: j.Point}
	for _, excluded := range j.Status.Excluded {
		order.Exclude = append(order.Exclude, excluded.Node)
	}
	return order
}

// Live reports whether the latest attempt has yet to end.
func (j *Job) Live() bool { return j.Status.Last() != nil && !j.Status.Last().State.Ended() }

// Observe takes in news of the latest attempt, and ignores any other.
func (j *Job) Observe(progress watch.Progress) {
	if j.Live() && j.Status.Last().Number == progress.Attempt.Number {
		*j.Status.Last() = progress.Attempt
		j.Status.State, j.Status.Reason = progress.Attempt.State, progress.Attempt.Reason
		if len(progress.Metrics) > 0 {
			j.Status.Metrics = progress.Metrics
		}
	}
}

// Again is the input that runs an ended job once more. Attempts keep their numbers, and allowances start afresh.
func (j Job) Again() JobInput {
	status := &j.Status
	status.State, status.Class, status.Reason, status.Advice, status.Ended = run.Pending, "", "", "", time.Time{}
	j.Tally, j.Cause = verdict.Tally{}, ""
	return JobInput{Job: j, Leftover: j.Live()}
}

// Redoable reports whether `retry` runs a job with this status again. Early stopping is a result, not a mishap.
func Redoable(status run.Status) bool {
	return status.State.Ended() && status.State != run.Succeeded && status.Class != run.EarlyStop
}
