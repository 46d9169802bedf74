package leptontest

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/trainyard/trainyard/internal/backend/remote/remotetest"
	"github.com/trainyard/trainyard/run"
)

// Job is a batch job, with every field that the server knows.
type Job struct {
	Metadata struct {
		ID         string            `json:"id"`
		Name       string            `json:"name"`
		Labels     map[string]string `json:"labels"`
		Visibility string            `json:"visibility"`
		CreatedAt  int64             `json:"created_at"`
	} `json:"metadata"`
	Spec   Spec   `json:"spec"`
	Status Status `json:"status"`

	// replicas holds the present generation last.
	replicas []replica
	lines    []line
	events   []object
	// again means that the job goes back into the queue once its containers are gone.
	again bool
}

// Spec is what a job asks for. It is not the client's type, so that a field misspelt there is refused here.
type Spec struct {
	Shape    string `json:"resource_shape"`
	Affinity struct {
		Groups []string `json:"allowed_dedicated_node_groups"`
		Nodes  []string `json:"allowed_nodes_in_node_group"`
	} `json:"affinity"`
	Container struct {
		Image   string   `json:"image"`
		Command []string `json:"command"`
		Ports   []struct {
			Number   int    `json:"container_port"`
			Protocol string `json:"protocol"`
		} `json:"ports"`
	} `json:"container"`
	Completions int  `json:"completions"`
	Parallelism int  `json:"parallelism"`
	Connected   bool `json:"intra_job_communication"`
	ShmMiB      int  `json:"shared_memory_size"`
	Envs        []struct {
		Name  string `json:"name"`
		Value string `json:"value"`
		From  struct {
			Secret string `json:"secret_name_ref"`
		} `json:"value_from"`
	} `json:"envs"`
	Mounts []struct {
		From    string `json:"from"`
		Path    string `json:"path"`
		Target  string `json:"mount_path"`
		Options struct {
			ReadOnly bool `json:"read_only"`
		} `json:"mount_options"`
	} `json:"mounts"`
	PullSecrets []string `json:"image_pull_secrets"`
	Queue       *struct {
		Priority    string `json:"priority_class"`
		Preemptible bool   `json:"can_be_preempted"`
		CanPreempt  bool   `json:"can_preempt"`
	} `json:"queue_config"`
	WorkerRetries *int `json:"max_failure_retry"`
	JobRetries    *int `json:"max_job_failure_retry"`
	KeepSeconds   int  `json:"ttl_seconds_after_finished"`
	Log           struct {
		Collect bool `json:"enable_collection"`
	} `json:"log"`
	Reservation struct {
		ID string `json:"reservation_id"`
	} `json:"reservation_config"`
	Security struct {
		Privileged bool `json:"privileged"`
	} `json:"user_security_context"`
	Stopped bool `json:"stopped"`
}

// Status has no exit code and no reason.
type Status struct {
	State     string   `json:"state"`
	Ready     int      `json:"ready"`
	Succeeded int      `json:"succeeded"`
	Failed    int      `json:"failed"`
	History   []Status `json:"job_history"`
}

type replica struct {
	id, node  string
	container *remotetest.Container
}

type line struct {
	at            int64
	replica, text string
}

var (
	validName  = regexp.MustCompile(`^[a-z]([a-z0-9-]{0,34}[a-z0-9])?$`)
	validLabel = regexp.MustCompile(`^[[:alnum:]]([\w.-]{0,61}[[:alnum:]])?$`)
)

func (s *Server) create(r *http.Request) any {
	job := new(Job)
	if err := remotetest.Decode(r, job); err != nil {
		return invalid("%v", err)
	}
	if why := s.faultOf(job); why != "" {
		return invalid("%s", why)
	}
	job.Metadata.Name, job.Metadata.ID = job.Metadata.ID, job.Metadata.ID+"-"+run.Nonce()[:4]
	job.Metadata.CreatedAt, job.Status.State = time.Now().UnixMilli(), "Queueing"
	s.jobs = append(s.jobs, job)
	return job
}

func (s *Server) faultOf(job *Job) string {
	spec := job.Spec
	for key := range job.Metadata.Labels {
		if !validLabel.MatchString(key) {
			return "invalid label " + key
		}
	}
	for _, env := range spec.Envs {
		if _, exists := s.secrets[env.From.Secret]; env.From.Secret != "" && !exists {
			return "secret " + env.From.Secret + " not found"
		} else if strings.HasPrefix(env.Name, "LEPTON_") {
			return env.Name + " is reserved"
		}
	}
	_, knownShape := shapes[spec.Shape]
	switch {
	case !validName.MatchString(job.Metadata.ID) || strings.HasSuffix(job.Metadata.ID, "by-lepton"):
		return "invalid name"
	case !knownShape:
		return "unknown resource shape"
	case len(spec.Affinity.Groups) != 1 || spec.Affinity.Groups[0] != groupID && spec.Queue != nil, !strings.HasPrefix(spec.Affinity.Groups[0], "spare-") && spec.Affinity.Groups[0] != groupID:
		return "unknown node group id, or it has no queue"
	case spec.Container.Image == "" || len(spec.Container.Command) == 0:
		return "image and command are required"
	case spec.Completions < 1 || spec.Parallelism != spec.Completions || spec.Completions > 1 && !spec.Connected:
		return "completions and parallelism must be the number of workers, which must be connected"
	case spec.WorkerRetries == nil || spec.JobRetries == nil || *spec.WorkerRetries+*spec.JobRetries > 0:
		return "the stand-in takes no job that the platform could retry"
	}
	return ""
}

func (j *Job) patch(r *http.Request) any {
	var body struct{ Spec struct{ Stopped bool } }
	if err := remotetest.Decode(r, &body); err != nil {
		return invalid("%v", err)
	}
	if j.Spec.Stopped = body.Spec.Stopped; j.Spec.Stopped {
		j.again = false
		j.halt("Stopping", grace)
	} else if j.Status.State == "Stopped" {
		j.Status.State = "Queueing"
	}
	return nil
}

const grace = 30 * time.Second

func (j *Job) halt(state string, grace time.Duration) {
	if j.Status.State != "Stopping" && j.Status.State != "Stopped" {
		j.Status.State = state
		for _, r := range j.present() {
			r.container.Stop(grace)
		}
	}
}

func (j *Job) present() []replica { return j.replicas[max(len(j.replicas)-j.Spec.Completions, 0):] }

func (j *Job) listReplicas(*http.Request) any {
	list := []object{}
	if j.Spec.Container.Image == BadImage {
		return append(list, object{"metadata": object{"id": j.Metadata.ID + "-0-abcde"}, "status": object{"readiness_issue": object{"reason": "ImagePullBackOff"}}})
	} else if j.Status.State == "Archived" {
		return list
	}
	for _, r := range slices.Backward(j.present()) {
		list = append(list, object{"metadata": object{"id": r.id}, "status": object{"node": object{"id": r.node}}})
	}
	return list
}

// advance moves each job on. One whose replica has failed keeps running until the others have ended too.
func (s *Server) advance(held bool) {
	for _, job := range s.jobs {
		status := &job.Status
		switch status.State {
		case "Queueing":
			if !held {
				status.State = "Starting"
			}
		case "Starting":
			s.launch(job)
		case "Running", "Stopping", "Restarting":
			status.Ready, status.Succeeded, status.Failed = 0, 0, 0
			for _, r := range job.present() {
				if code, exited := r.container.Exited(); !exited {
					status.Ready++
				} else if code == 0 {
					status.Succeeded++
				} else {
					status.Failed++
				}
			}
			if status.Ready == 0 {
				job.settle()
			}
		}
	}
}

func (j *Job) settle() {
	switch status := &j.Status; {
	case j.again:
		j.again, *status = false, Status{State: "Queueing", History: append(status.History, Status{State: "Failed"})}
	case status.State == "Stopping":
		status.State = "Stopped"
	case status.Failed > 0:
		status.State = "Failed"
	default:
		status.State = "Completed"
	}
}

var reference = regexp.MustCompile(`\$\$|\$\(\w+\)`)

func (s *Server) launch(job *Job) {
	spec, id := job.Spec, job.Metadata.ID
	env := []string{
		"LEPTON_JOB_NAME=" + id, "LEPTON_JOB_WORKER_PREFIX=" + id, "LEPTON_SUBDOMAIN=" + id + "-job-svc",
		fmt.Sprint("LEPTON_JOB_TOTAL_WORKERS=", spec.Completions), "LEPTON_JOB_FAILURE_COUNT=0",
	}
	for _, v := range spec.Envs {
		value, exists := s.secrets[v.From.Secret]
		if !exists && v.From.Secret != "" {
			return
		}
		env = append(env, v.Name+"="+v.Value+value)
	}
	if spec.Container.Image == BadImage {
		return
	}
	argv := slices.Clone(spec.Container.Command)
	for i := range argv {
		argv[i] = reference.ReplaceAllLiteralString(argv[i], "$")
	}
	allowed := spec.Affinity.Nodes
	if len(allowed) == 0 {
		allowed = nodes
	}
	for rank := range spec.Completions {
		r := replica{id: fmt.Sprintf("%s-%d-%s", id, rank, run.Nonce()[:5]), node: allowed[rank%len(allowed)]}
		r.container = s.Launch(argv, append(slices.Clip(env), fmt.Sprint("LEPTON_JOB_WORKER_INDEX=", rank)), func(text string) {
			// Several lines can have one time.
			if s.lastLine = max(s.lastLine, time.Now().Truncate(100*time.Microsecond).UnixNano()); spec.Log.Collect {
				job.lines = append(job.lines, line{s.lastLine, r.id, text})
			}
		})
		if r.container == nil {
			job.Status.State = "Failed"
			return
		}
		job.replicas = append(job.replicas, r)
	}
	job.Status.State, job.Status.Ready = "Running", spec.Completions
}
