package kubernetes

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/trainyard/trainyard/internal/verdict"
)

// ending is why an attempt ends. Stopping its other pods blurs the evidence, so the first one found is kept.
type ending struct {
	End      verdict.End `json:"end"`
	Detail   string      `json:"detail,omitempty"`
	ExitCode *int        `json:"exit_code,omitempty"`
	Node     string      `json:"node,omitempty"`
	At       time.Time   `json:"at"`
}

// ending gives the reason why the attempt is over, or can't go on. It is nil if there is none.
func (s scene) ending() *ending {
	var endings []*ending
	for _, m := range s.members {
		if e := m.ending(); e != nil {
			endings = append(endings, e)
		}
	}
	switch {
	case len(endings) == 0 && every(s.members, member.succeeded):
		return &ending{End: verdict.Exited, ExitCode: new(0)}
	case len(endings) > 0:
		// A pod that the cluster took away makes the others crash, and they can be the first to end.
		first := slices.MinFunc(endings, func(a, b *ending) int { return cmp.Or(a.weight()-b.weight(), a.At.Compare(b.At)) })
		if first.End != verdict.Lost {
			return first
		}
	}
	switch {
	case s.deleted:
		return &ending{End: verdict.Cancelled, Detail: "somebody deleted the job"}
	case len(endings) > 0 && s.work.suspended():
		return &ending{End: verdict.Preempted, Detail: "the job was suspended"}
	case len(endings) > 0:
		return &ending{End: verdict.Preempted, Detail: endings[0].Detail}
	case s.work != nil && meta.IsStatusConditionTrue(s.work.Status.Conditions, "Failed"):
		failed := meta.FindStatusCondition(s.work.Status.Conditions, "Failed")
		return &ending{End: verdict.BadSetup, Detail: say(failed.Reason, failed.Message)}
	}
	return nil
}

// weight ranks the endings of one attempt's pods. A Job deletes its other pods when one fails, so a bare deletion comes last.
func (e *ending) weight() int {
	switch e.End {
	case verdict.Lost:
		return 2
	case verdict.Exited:
		return 1
	}
	return 0
}

// ending says how a pod failed. It is Lost for one that was deleted with no reason given.
func (m member) ending() *ending {
	status, exit := m.pod.Status, cmp.Or(m.state().Terminated, &corev1.ContainerStateTerminated{})
	ends := func(end verdict.End, why ...string) *ending {
		e := &ending{End: end, Detail: say(append([]string{m.name()}, why...)...), At: exit.FinishedAt.Time}
		if exit.ExitCode != 0 {
			e.ExitCode = new(int(exit.ExitCode))
		}
		if end == verdict.NodeFailure {
			e.Node = m.pod.Spec.NodeName
		}
		return e
	}
	disruption, disrupted := m.condition(corev1.DisruptionTarget, corev1.ConditionTrue)
	// The condition comes first, and is taken back if the eviction does not follow.
	disrupted = disrupted && (m.deleted() || m.over())
	switch {
	case m.succeeded() && !m.deleted() && !disrupted:
		return nil
	case disrupted && (disruption.Reason == "DeletionByTaintManager" || disruption.Reason == "DeletionByPodGC"):
		return ends(verdict.NodeFailure, disruption.Reason, disruption.Message)
	case disrupted:
		return ends(verdict.Preempted, disruption.Reason, disruption.Message)
	case status.Reason == "Evicted" && strings.Contains(status.Message, "exceed"):
		return ends(verdict.OutOfStorage, status.Reason, status.Message)
	case status.Reason == "DeadlineExceeded":
		return ends(verdict.TimeLimit, status.Message)
	case status.Reason != "": // the kubelet would not take it, or the node shut down
		return ends(verdict.NodeFailure, status.Reason, status.Message)
	case exit.Reason == "OOMKilled" && exit.ExitCode != 0:
		return ends(verdict.OutOfMemory, exit.Reason)
	case m.deleted():
		return &ending{End: verdict.Lost, Detail: m.name() + " was deleted"}
	case !m.over():
		return nil
	case strings.Contains(exit.Message, "executable file not found"):
		return ends(verdict.BadImage, "the image has no bash", exit.Message)
	case slices.Contains([]string{"Unknown", "ContainerStatusUnknown", "StartError", "ContainerCannotRun"}, exit.Reason):
		return ends(verdict.NodeFailure, "the node lost the container, or could not start it", exit.Message)
	case m.state().Terminated == nil:
		return ends(verdict.BadSetup, "an init container failed")
	}
	return ends(verdict.Exited, fmt.Sprint("exit code ", exit.ExitCode))
}

// hold is why a job has not started.
type hold struct {
	detail string
	// end is set if waiting is unlikely to help, and is what the attempt comes to if the hold lasts.
	end  verdict.End
	node string
	// final means that waiting can't help.
	final bool
}

// hold gives the gravest reason why a pod has not started.
func (s scene) hold() (worst hold) {
	if len(s.members) == 0 {
		return s.withoutPods()
	}
	for _, m := range s.members {
		if h := m.hold(s.warning(m.uid)); worst.end == "" && (h.end != "" || worst.detail == "") {
			worst = h
		}
	}
	return worst
}

func (s scene) withoutPods() hold {
	switch event := s.warning(s.work.UID).object; {
	case s.work.suspended() && s.work.Labels[queueLabel] != "":
		return hold{detail: "waiting in the Kueue queue " + s.work.Labels[queueLabel]}
	case s.work.suspended():
		return hold{detail: "suspended"}
	case event == nil:
		return hold{detail: "waiting for the job's controller to create its pods"}
	case strings.Contains(event.Message, "is invalid"):
		return hold{detail: event.Message, end: verdict.BadSetup, final: true}
	case !overQuota(event.Message) && (strings.Contains(event.Message, "is forbidden") || strings.Contains(event.Message, "denied")):
		return hold{detail: event.Message, end: verdict.BadSetup}
	default:
		return hold{detail: event.Message}
	}
}

// overQuota recognises a refusal that passes when other jobs end, or when a new quota has been counted.
func overQuota(message string) bool {
	return strings.Contains(message, "exceeded quota") || strings.Contains(message, "status unknown for quota")
}

// hold says why a pod has not started. warning is the newest one about it.
func (m member) hold(warning seen[corev1.Event]) hold {
	if m.started() || m.over() {
		return hold{}
	}
	if c, waits := m.condition(corev1.PodScheduled, corev1.ConditionFalse); waits {
		h := hold{detail: say(c.Reason, c.Message)}
		if strings.Contains(c.Message, "persistentvolumeclaim") && strings.Contains(c.Message, "not found") {
			h.end = verdict.BadSetup
		}
		return h
	}
	for _, status := range slices.Concat(m.pod.Status.InitContainerStatuses, m.pod.Status.ContainerStatuses) {
		waiting := cmp.Or(status.State.Waiting, &corev1.ContainerStateWaiting{})
		detail := say(waiting.Reason, waiting.Message)
		switch waiting.Reason {
		case "InvalidImageName", "ErrImageNeverPull":
			return hold{detail: detail, end: verdict.BadImage, final: true}
		case "ErrImagePull", "ImagePullBackOff", "RegistryUnavailable", "SignatureValidationFailed":
			return hold{detail: detail, end: verdict.BadImage}
		case "CreateContainerConfigError", "CreateContainerError", "CrashLoopBackOff":
			return hold{detail: detail, end: verdict.BadSetup}
		}
	}
	// The kubelet repeats a warning about every two minutes while its cause lasts.
	if event := warning.object; event != nil && time.Since(warning.at) < 3*time.Minute {
		switch detail := say(event.Reason, event.Message); event.Reason {
		case "FailedMount", "FailedAttachVolume":
			return hold{detail: detail, end: verdict.BadSetup}
		case "FailedCreatePodSandBox":
			return hold{detail: detail, end: verdict.NodeFailure, node: m.pod.Spec.NodeName}
		}
	}
	if m.pod.Spec.NodeName == "" {
		return hold{detail: "waiting to be scheduled"}
	}
	return hold{detail: "starting on " + m.pod.Spec.NodeName}
}
