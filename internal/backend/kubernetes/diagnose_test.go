package kubernetes

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/trainyard/trainyard/internal/verdict"
)

// These are the ends that a lab with one healthy node can't bring about, or not quickly.
func TestEnding(t *testing.T) {
	const (
		running = `status: {containerStatuses: [{name: pytorch, state: {running: {}}}]}`
		crashed = `status: {containerStatuses: [{name: pytorch, state: {terminated: {exitCode: 1}}}]}`
		deleted = "metadata: {deletionTimestamp: '2020-01-01T00:00:00Z'}\n"
	)
	for name, test := range map[string]struct {
		pods []string
		end  verdict.End
		node string
	}{
		"a lost node, and a crash because of it": {
			[]string{crashed, deleted + `status: {conditions: [{type: DisruptionTarget, status: "True", reason: DeletionByTaintManager}]}`},
			verdict.NodeFailure, "b",
		},
		"a crash, and the Job deleting the rest": {[]string{deleted + running, crashed}, verdict.Exited, ""},
		"a node that restarted": {
			[]string{`status: {containerStatuses: [{name: pytorch, state: {terminated: {exitCode: 255, reason: Unknown}}}]}`}, verdict.NodeFailure, "a",
		},
		"a node without the GPUs that it announced": {[]string{`status: {phase: Failed, reason: UnexpectedAdmissionError}`}, verdict.NodeFailure, "a"},
		"a node short of memory": {
			[]string{`status: {phase: Failed, reason: Evicted, conditions: [{type: DisruptionTarget, status: "True", reason: TerminationByKubelet}]}`},
			verdict.Preempted, "",
		},
		"a pod over its own storage": {
			[]string{`status: {phase: Failed, reason: Evicted, message: 'Usage of EmptyDir volume "scratch" exceeds the limit "1Mi".'}`},
			verdict.OutOfStorage, "",
		},
		"an eviction that has only been announced": {[]string{`status: {conditions: [{type: DisruptionTarget, status: "True"}]}`}, "", ""},
		"a sidecar that never ends": {
			[]string{`status: {phase: Running, containerStatuses: [{name: mesh, state: {running: {}}}, {name: pytorch, state: {terminated: {}}}]}`},
			verdict.Exited, "",
		},
	} {
		s := scene{work: &workload{}}
		for rank, text := range test.pods {
			pod := &corev1.Pod{Spec: corev1.PodSpec{NodeName: string(rune('a' + rank))}}
			if err := yaml.UnmarshalStrict([]byte(text), pod); err != nil {
				t.Fatal(err)
			}
			s.members = append(s.members, member{rank: rank, pod: pod})
		}
		var got ending
		if e := s.ending(); e != nil {
			got = *e
		}
		if got.End != test.end || got.Node != test.node {
			t.Errorf("%s: got %+v, want %q on %q", name, got, test.end, test.node)
		}
	}
}
