package ledger

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	commonpb "go.temporal.io/api/common/v1"
	enumspb "go.temporal.io/api/enums/v1"
	workflowpb "go.temporal.io/api/workflow/v1"

	"github.com/trainyard/trainyard/internal/watch"
	"github.com/trainyard/trainyard/run"
)

// Record is a run as Temporal has it. Exactly one of Job and Campaign is set, and Run is that one's.
type Record struct {
	*Run
	Job      *Job
	Campaign *Campaign
	RunID    string
	// Open means that the workflow is still going.
	Open bool
	// Stalled is when the workflow began to wait for a worker, if it does.
	Stalled time.Time

	execution enumspb.WorkflowExecutionStatus
	closed    time.Time
	// trouble is the error with which one of its steps keeps failing.
	trouble string
}

func newRecord(info *workflowpb.WorkflowExecutionInfo) (*Record, error) {
	r := &Record{RunID: info.GetExecution().GetRunId(), execution: info.GetStatus()}
	r.Open = r.execution == enumspb.WORKFLOW_EXECUTION_STATUS_RUNNING || r.execution == enumspb.WORKFLOW_EXECUTION_STATUS_CONTINUED_AS_NEW
	if !r.Open {
		r.closed = info.GetCloseTime().AsTime()
	}
	var state any
	memo := info.GetMemo().GetFields()[MemoKey]
	switch kind := info.GetType().GetName(); {
	case memo != nil && kind == JobWorkflow:
		r.Job = new(Job)
		r.Run, state = &r.Job.Run, r.Job
	case memo != nil && kind == CampaignWorkflow:
		r.Campaign = new(Campaign)
		r.Run, state = &r.Campaign.Run, r.Campaign
	default:
		return nil, fmt.Errorf("%w: %s is a workflow, but not one of Trainyard's runs", ErrNotFound, info.GetExecution().GetWorkflowId())
	}
	if err := json.Unmarshal(memo.GetData(), state); err != nil {
		return nil, fmt.Errorf("read the state of %s: %w", info.GetExecution().GetWorkflowId(), err)
	}
	return r, nil
}

// observe takes in what a step in progress has to say. Heartbeats carry news at no cost to the history.
func (r *Record) observe(step *workflowpb.PendingActivityInfo) {
	name := step.GetActivityType().GetName()
	var progress watch.Progress
	switch {
	case name == "Watch" && r.Job != nil && Decode(step.GetHeartbeatDetails(), &progress):
		r.Job.Observe(progress)
	case name == "Collect" && r.Campaign != nil:
		var census watch.Census
		if Decode(step.GetHeartbeatDetails(), &census) {
			r.Campaign.Census = census
		}
	case step.GetAttempt() > 2 && step.GetLastFailure().GetApplicationFailureInfo() != nil:
		r.trouble = strings.ToLower(name) + " keeps failing: " + step.GetLastFailure().GetMessage()
	}
	if step.GetState() == enumspb.PENDING_ACTIVITY_STATE_SCHEDULED && step.GetAttempt() <= 1 {
		r.Stalled = step.GetScheduledTime().AsTime()
	}
}

// Decode reads the first of some payloads, and reports whether there was one to read.
func Decode(payloads *commonpb.Payloads, into any) bool {
	all := payloads.GetPayloads()
	return len(all) > 0 && json.Unmarshal(all[0].GetData(), into) == nil
}

// Report is the run's status. It accounts for a workflow that was ended from outside, with no chance to record it.
func (r *Record) Report() run.Status {
	status := r.Status
	if !r.Open && !status.State.Ended() {
		status.State, status.Reason, status.Ended = run.Cancelled, "the workflow was terminated in Temporal", r.closed
		if r.execution != enumspb.WORKFLOW_EXECUTION_STATUS_TERMINATED {
			status.State, status.Class, status.Reason = run.Failed, run.Unknown, "the workflow broke off; its history in the Temporal UI says why"
		}
		if r.Job != nil && r.Job.Live() {
			status.Attempts = slices.Clone(status.Attempts)
			status.Last().State, status.Last().Reason = run.Cancelled, status.Reason
		}
	}
	if r.trouble != "" {
		status.Reason = r.trouble
	}
	if r.Campaign != nil {
		campaign := *r.Campaign
		campaign.Status = status
		return campaign.Report()
	}
	if status.Params == nil {
		status.Params = map[string]string{}
	}
	if status.Metrics == nil {
		status.Metrics = run.Metrics{}
	}
	if status.Attempts == nil {
		status.Attempts = []run.Attempt{}
	}
	return status
}

// Unlaunched is the status of a trial that this campaign has not launched.
func (r *Record) Unlaunched(id run.ID) run.Status {
	campaign := r.Report()
	trial := run.Status{ID: id, Kind: run.KindJob, Name: campaign.Name, Cluster: campaign.Cluster, State: run.Pending, Reason: "waiting for its turn"}
	if _, n := id.Split(); r.Campaign.Cancelled.Has(n) {
		trial.State, trial.Reason = run.Cancelled, "cancelled before its turn"
	} else if campaign.State.Ended() {
		trial.State, trial.Reason = r.Campaign.rest(), "the campaign ended before its turn"
	}
	return trial
}
