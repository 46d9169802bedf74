package run

// State is where a run or an attempt stands.
type State string

// The states. Pending means not yet handed to the scheduler; Stopped means ended early on purpose,
// by early stopping, a target or the budget.
const (
	Pending   State = "pending"
	Queued    State = "queued"
	Running   State = "running"
	Paused    State = "paused"
	Succeeded State = "succeeded"
	Failed    State = "failed"
	Cancelled State = "cancelled"
	Stopped   State = "stopped"
	Rejected  State = "rejected"
)

// Ended reports whether the state is final.
func (s State) Ended() bool {
	return s == Succeeded || s == Failed || s == Cancelled || s == Stopped || s == Rejected
}

// Valid reports whether s is one of the states.
func (s State) Valid() bool {
	return s.Ended() || s == Pending || s == Queued || s == Running || s == Paused
}

// Class is the kind of cause that ended an attempt. Users' rules add their own.
type Class string

// The built-in classes.
const (
	CUDAOutOfMemory Class = "cuda-oom"
	HostOutOfMemory Class = "host-oom"
	GPUFault        Class = "gpu-fault"
	Network         Class = "network"
	NodeFailure     Class = "node-failure"
	Preempted       Class = "preempted"
	TimeLimit       Class = "time-limit"
	Hang            Class = "hang"
	Diverged        Class = "diverged"
	ProgramError    Class = "program-error"
	Image           Class = "image"
	Disk            Class = "disk"
	MissingMarker   Class = "missing-marker"
	SubmitRejected  Class = "submit-rejected"
	Lost            Class = "lost"
	EarlyStop       Class = "early-stop"
	Unknown         Class = "unknown"
)

// Action is what a cause calls for.
type Action string

// The actions.
const (
	// Stop means that another attempt would fail in the same way.
	Stop Action = "stop"
	// Retry means that another attempt may succeed.
	Retry Action = "retry"
	// Exclude means Retry, without the node that the evidence names.
	Exclude Action = "exclude"
	// Resume means that the job was interrupted while healthy, and goes on from its checkpoint.
	Resume Action = "resume"
)

// Kind tells jobs from campaigns. A trial is a job.
type Kind string

// The kinds.
const (
	KindJob      Kind = "job"
	KindCampaign Kind = "campaign"
)
