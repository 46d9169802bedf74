package lepton

import (
	"bytes"
	"encoding/json"
	"slices"
)

type metadata struct {
	ID         string            `json:"id"`
	Name       string            `json:"name,omitempty"`
	Labels     map[string]string `json:"labels,omitempty"`
	Visibility string            `json:"visibility,omitempty"`
	CreatedAt  int64             `json:"created_at,omitempty"`
}

// order is the body that creates a job.
type order struct {
	Metadata metadata `json:"metadata"`
	Spec     jobSpec  `json:"spec"`
}

type jobSpec struct {
	Shape    string `json:"resource_shape"`
	Affinity struct {
		Groups []string `json:"allowed_dedicated_node_groups"`
		Nodes  []string `json:"allowed_nodes_in_node_group,omitempty"`
	} `json:"affinity"`
	Container struct {
		Image   string   `json:"image"`
		Command []string `json:"command"`
		Ports   []port   `json:"ports,omitempty"`
	} `json:"container"`
	Completions int      `json:"completions"`
	Parallelism int      `json:"parallelism"`
	Connected   bool     `json:"intra_job_communication"`
	ShmMiB      int64    `json:"shared_memory_size,omitempty"`
	Envs        []envVar `json:"envs,omitempty"`
	Mounts      []mount  `json:"mounts,omitempty"`
	PullSecrets []string `json:"image_pull_secrets,omitempty"`
	Queue       struct {
		Priority    string `json:"priority_class"`
		Preemptible bool   `json:"can_be_preempted"`
		CanPreempt  bool   `json:"can_preempt"`
	} `json:"queue_config,omitzero"`
	// The retries are always sent, as 0.
	WorkerRetries int `json:"max_failure_retry"`
	JobRetries    int `json:"max_job_failure_retry"`
	KeepSeconds   int `json:"ttl_seconds_after_finished"`
	Log           struct {
		Collect bool `json:"enable_collection"`
	} `json:"log"`
	Reservation struct {
		ID string `json:"reservation_id"`
	} `json:"reservation_config,omitzero"`
	Security struct {
		Privileged bool `json:"privileged"`
	} `json:"user_security_context,omitzero"`
}

type port struct {
	Number   int    `json:"container_port"`
	Protocol string `json:"protocol"`
}

// envVar always refers to a secret: plain values are in the script.
type envVar struct {
	Name string `json:"name"`
	From struct {
		Secret string `json:"secret_name_ref"`
	} `json:"value_from"`
}

type mount struct {
	From    string `json:"from"`
	Path    string `json:"path"`
	Target  string `json:"mount_path"`
	Options struct {
		ReadOnly bool `json:"read_only"`
	} `json:"mount_options,omitzero"`
}

type userSecret struct {
	Name       string `json:"name"`
	Value      string `json:"value"`
	Visibility string `json:"visibility"`
}

type job struct {
	Metadata metadata `json:"metadata"`
	Status   struct {
		State     state             `json:"state"`
		Ready     int               `json:"ready"`
		Succeeded int               `json:"succeeded"`
		History   []json.RawMessage `json:"job_history"`
	} `json:"status"`
}

// jobPage comes as an object or as a bare array.
type jobPage struct{ Jobs []job }

func (p *jobPage) UnmarshalJSON(data []byte) error {
	if bytes.HasPrefix(data, []byte("[")) {
		return json.Unmarshal(data, &p.Jobs)
	}
	return json.Unmarshal(data, (*struct{ Jobs []job })(p))
}

type state string

const (
	queueing     state = "Queueing"
	awaiting     state = "Awaiting"
	starting     state = "Starting"
	running      state = "Running"
	restarting   state = "Restarting"
	pendingRetry state = "PendingRetry"
	stopping     state = "Stopping"
	completed    state = "Completed"
	failed       state = "Failed"
	stopped      state = "Stopped"
	deleted      state = "Deleted"
	archived     state = "Archived"
)

func (s state) in(states ...state) bool { return slices.Contains(states, s) }

func (s state) final() bool { return s.in(completed, failed, stopped, deleted, archived) }

type replica struct {
	Metadata metadata `json:"metadata"`
	Status   struct {
		Node  struct{ ID string }     `json:"node"`
		Issue struct{ Reason string } `json:"readiness_issue"`
	} `json:"status"`
}

type nodeGroup struct {
	Metadata metadata `json:"metadata"`
	Status   struct {
		Quota bool `json:"quota_enabled"`
	} `json:"status"`
}

type shape struct {
	Metadata metadata `json:"metadata"`
	Spec     struct {
		GPUs      float64 `json:"accelerator_num"`
		CPUs      float64 `json:"cpu"`
		MemoryMiB float64 `json:"memory_in_mb"`
	} `json:"spec"`
}
