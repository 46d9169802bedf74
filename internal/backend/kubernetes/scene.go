package kubernetes

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/trainyard/trainyard/spec"
)

// workload is what we read of a PyTorchJob or a Job.
type workload struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Suspend   bool `json:"suspend"`
		RunPolicy struct {
			Suspend bool `json:"suspend"`
		} `json:"runPolicy"`
	} `json:"spec"`
	Status struct {
		Conditions []metav1.Condition `json:"conditions"`
	} `json:"status"`
}

func (w *workload) suspended() bool { return w != nil && (w.Spec.Suspend || w.Spec.RunPolicy.Suspend) }

// scene is what the cluster has of one attempt at one moment.
type scene struct {
	// work is nil if the workload does not exist. deleted means that it is known to have existed.
	work    *workload
	deleted bool
	// members holds the pod that was let through for each rank, and is empty until then.
	members []member
	// gated holds the pods that wait to be let through, by rank.
	gated map[int]*corev1.Pod
	// warning gives the newest event about a failure to create, place or start an object.
	warning func(types.UID) seen[corev1.Event]
}

// member is the one pod that may run a rank.
type member struct {
	rank int
	uid  types.UID
	// pod is empty, but not nil, if it went while nobody was watching.
	pod  *corev1.Pod
	gone bool
}

// rankKeys names the label that holds a pod's rank. A Job's pods have it as an annotation on every version.
var rankKeys = map[spec.Workload]string{
	spec.PyTorchJob: "training.kubeflow.org/replica-index",
	spec.IndexedJob: "batch.kubernetes.io/job-completion-index",
}

func rankOf(pod *corev1.Pod) int {
	rank, _ := strconv.Atoi(cmp.Or(pod.Labels[rankKeys[spec.PyTorchJob]], pod.Annotations[rankKeys[spec.IndexedJob]]))
	return rank
}

func isGated(pod *corev1.Pod) bool {
	return slices.Contains(pod.Spec.SchedulingGates, corev1.PodSchedulingGate{Name: gate})
}

func (m member) name() string {
	if m.pod.Name == "" {
		return fmt.Sprint("the pod of node ", m.rank)
	}
	return "pod " + m.pod.Name
}

// state is that of the job's own container. Others, such as a service mesh's, may never end.
func (m member) state() corev1.ContainerState {
	for _, status := range m.pod.Status.ContainerStatuses {
		if status.Name == container {
			return status.State
		}
	}
	return corev1.ContainerState{}
}

// startedAt is zero unless the container really ran, and so has a log.
func (m member) startedAt() time.Time {
	switch state := m.state(); {
	case state.Running != nil:
		return state.Running.StartedAt.Time
	case state.Terminated != nil && state.Terminated.StartedAt.Unix() > 0:
		return state.Terminated.StartedAt.Time
	}
	return time.Time{}
}

func (m member) started() bool { return !m.startedAt().IsZero() }

// over reports whether the container will not run any more.
func (m member) over() bool {
	return m.state().Terminated != nil || m.pod.Status.Phase == corev1.PodFailed || m.pod.Status.Phase == corev1.PodSucceeded
}

func (m member) succeeded() bool {
	exit := m.state().Terminated
	return exit != nil && exit.ExitCode == 0 && m.pod.Status.Reason == ""
}

func (m member) deleted() bool { return m.gone || m.pod.DeletionTimestamp != nil }

// stranded reports whether the pod's node has let the time for deleting it pass. It then stays listed for ever.
func (m member) stranded() bool {
	return m.pod.DeletionTimestamp != nil && time.Since(m.pod.DeletionTimestamp.Time) > 2*time.Minute
}

// condition finds a condition of a type that has this status.
func (m member) condition(kind corev1.PodConditionType, status corev1.ConditionStatus) (corev1.PodCondition, bool) {
	for _, c := range m.pod.Status.Conditions {
		if c.Type == kind && c.Status == status {
			return c, true
		}
	}
	return corev1.PodCondition{}, false
}

// say joins the parts of a message that are not empty.
func say(parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ": ")
}

func every(members []member, is func(member) bool) bool {
	return len(members) > 0 && !slices.ContainsFunc(members, func(m member) bool { return !is(m) })
}
