package run

import (
	"slices"
	"strings"
	"time"
)

// Status is all that is known of a job or a campaign. It is what `status --json` prints.
type Status struct {
	ID      ID     `json:"id"`
	Kind    Kind   `json:"kind"`
	Name    string `json:"name,omitempty"`
	Cluster string `json:"cluster,omitempty"`
	User    string `json:"user,omitempty"`
	State   State  `json:"state"`
	Class   Class  `json:"class,omitempty"`
	// Reason says why the run ended as it did, or what it is waiting for.
	Reason  string    `json:"reason,omitempty"`
	Advice  string    `json:"advice,omitempty"`
	Started time.Time `json:"started,omitzero"`
	Ended   time.Time `json:"ended,omitzero"`

	// Params holds each param as typed, by dotted name.
	Params  map[string]string `json:"params,omitzero"`
	Metrics Metrics           `json:"metrics,omitzero"`
	// Axes names what a campaign, or a trial's campaign, sweeps.
	Axes []string `json:"axes,omitempty"`
	// Folder, Output and Workdir are paths on the cluster.
	Folder  string `json:"folder,omitempty"`
	Output  string `json:"output,omitempty"`
	Workdir string `json:"workdir,omitempty"`
	// Attempts holds the latest attempts, oldest first.
	Attempts []Attempt   `json:"attempts,omitzero"`
	Excluded []Exclusion `json:"excluded_nodes,omitempty"`
	GPUHours float64     `json:"gpu_hours,omitempty"`

	// The rest is for campaigns.
	Counts   *Counts   `json:"counts,omitempty"`
	Goal     Goal      `json:"goal,omitzero"`
	Best     *Status   `json:"best,omitempty"`
	Parallel int       `json:"parallel,omitempty"`
	Budget   float64   `json:"budget_gpu_hours,omitempty"`
	Failures []Failure `json:"latest_failures,omitempty"`
}

// Last is the latest attempt, or nil before the first.
func (s Status) Last() *Attempt {
	if len(s.Attempts) == 0 {
		return nil
	}
	return &s.Attempts[len(s.Attempts)-1]
}

// Attempt is one submission of a job to its cluster.
type Attempt struct {
	Number    int       `json:"number"`
	Cluster   string    `json:"cluster"`
	BackendID string    `json:"backend_id,omitempty"`
	State     State     `json:"state"`
	Class     Class     `json:"class,omitempty"`
	ExitCode  *int      `json:"exit_code,omitempty"`
	Reason    string    `json:"reason,omitempty"`
	Evidence  string    `json:"evidence,omitempty"`
	Nodes     []string  `json:"nodes,omitempty"`
	Submitted time.Time `json:"submitted,omitzero"`
	Started   time.Time `json:"started,omitzero"`
	Ended     time.Time `json:"ended,omitzero"`
	GPUHours  float64   `json:"gpu_hours,omitempty"`
	// Shell is a command that opens a shell in the running attempt, where the backend has one.
	Shell string `json:"shell,omitempty"`
}

// Exclusion keeps a run's attempts off a suspect node for a while.
type Exclusion struct {
	Node  string    `json:"node"`
	Class Class     `json:"class"`
	Until time.Time `json:"until"`
}

// Failure is a failed trial in brief.
type Failure struct {
	ID     ID     `json:"id"`
	Class  Class  `json:"class"`
	Reason string `json:"reason"`
}

// Counts holds a campaign's points by state. The states add up to Total.
type Counts struct {
	Total     int `json:"total"`
	Rejected  int `json:"rejected"`
	Pending   int `json:"pending"`
	Queued    int `json:"queued"`
	Running   int `json:"running"`
	Succeeded int `json:"succeeded"`
	Failed    int `json:"failed"`
	Cancelled int `json:"cancelled"`
	Stopped   int `json:"stopped"`
}

// Add counts n more points, or fewer, in a state.
func (c *Counts) Add(state State, n int) {
	switch state {
	case Rejected:
		c.Rejected += n
	case Pending, Paused:
		c.Pending += n
	case Queued:
		c.Queued += n
	case Running:
		c.Running += n
	case Succeeded:
		c.Succeeded += n
	case Failed:
		c.Failed += n
	case Cancelled:
		c.Cancelled += n
	case Stopped:
		c.Stopped += n
	}
}

// Trials is the number of points that were not rejected.
func (c *Counts) Trials() int { return c.Total - c.Rejected }

// Ended is the number of trials that have ended.
func (c *Counts) Ended() int { return c.Succeeded + c.Failed + c.Cancelled + c.Stopped }

// Swept reports whether a param varies with one of the axes. The paired params size.batch and size.nodes have the axis size.
func (s Status) Swept(param string) bool {
	return slices.ContainsFunc(s.Axes, func(axis string) bool { return param == axis || strings.HasPrefix(param, axis+".") })
}
