package kubernetes

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/strategicpatch"

	"github.com/trainyard/trainyard/internal/backend"
	"github.com/trainyard/trainyard/internal/script"
	"github.com/trainyard/trainyard/spec"
)

const (
	// container is the name that the training operator demands. Indexed Jobs use it too, so one pod_patch fits both.
	container = "pytorch"
	// gate keeps a pod from being scheduled until the worker lets it through, which it does once for each rank.
	gate = "trainyard/once"
	// grace leaves the script time to stop its tasks and write its record.
	grace = script.Grace + 10*time.Second
)

// podTemplate describes a job's pods, but for how their script arrives.
func podTemplate(task backend.Task) corev1.PodTemplateSpec {
	job, k := task.Job, task.Job.Kubernetes
	volumes, mounts := volumesOf(job)
	pod := corev1.PodSpec{
		Containers:                    []corev1.Container{{Name: container, Image: job.Image, Resources: resourcesOf(job), VolumeMounts: mounts}},
		Volumes:                       volumes,
		RestartPolicy:                 corev1.RestartPolicyNever,
		TerminationGracePeriodSeconds: new(int64(grace.Seconds())),
		NodeSelector:                  nodeSelectorOf(job),
		ServiceAccountName:            k.ServiceAccount,
		PriorityClassName:             k.PriorityClass,
		EnableServiceLinks:            new(false),
	}
	for _, t := range k.Tolerations {
		pod.Tolerations = append(pod.Tolerations, corev1.Toleration{
			Key: t.Key, Operator: corev1.TolerationOperator(t.Operator), Value: t.Value, Effect: corev1.TaintEffect(t.Effect),
		})
	}
	for _, name := range k.PullSecrets {
		pod.ImagePullSecrets = append(pod.ImagePullSecrets, corev1.LocalObjectReference{Name: name})
	}
	return corev1.PodTemplateSpec{Spec: pod}
}

// resourcesOf caps memory and devices. CPUs are only reserved, since a cap would throttle data loaders on an idle node.
func resourcesOf(job *spec.Job) corev1.ResourceRequirements {
	r, k := job.Resources, job.Kubernetes
	limits := corev1.ResourceList{}
	for name, amount := range map[corev1.ResourceName]int{
		corev1.ResourceName(cmp.Or(k.GPUResource, "nvidia.com/gpu")): r.GPUs,
		"vpc.amazonaws.com/efa": k.EFA,
	} {
		if amount > 0 {
			limits[name] = *resource.NewQuantity(int64(amount), resource.DecimalSI)
		}
	}
	if memory := cmp.Or(r.Memory, k.MemoryPerGPU*spec.Size(r.GPUs)); memory > 0 {
		limits[corev1.ResourceMemory] = *quantity(memory)
	}
	requests := maps.Clone(limits)
	if cpus := cmp.Or(float64(r.CPUs), k.CPUsPerGPU*float64(r.GPUs)); cpus > 0 {
		requests[corev1.ResourceCPU] = *resource.NewMilliQuantity(int64(math.Round(cpus*1000)), resource.DecimalSI)
	}
	if r.Storage > 0 {
		requests[corev1.ResourceEphemeralStorage] = *quantity(r.Storage)
	}
	return corev1.ResourceRequirements{Limits: limits, Requests: requests}
}

func quantity(size spec.Size) *resource.Quantity {
	return resource.NewQuantity(int64(size), resource.BinarySI)
}

func nodeSelectorOf(job *spec.Job) map[string]string {
	r, k := job.Resources, job.Kubernetes
	pool := k.NodeSelector
	if r.Nodes*r.GPUs == 1 && len(k.DebugPool) > 0 && !k.ForceNode {
		pool = k.DebugPool
	}
	gpus, _ := k.GPULabels(r)
	return merged(pool, gpus)
}

func merged(layers ...map[string]string) map[string]string {
	all := map[string]string{}
	for _, layer := range layers {
		maps.Copy(all, layer)
	}
	return all
}

// patched applies the user's patch. A key that pods don't have is an error, where the API server would drop it.
func patched(template corev1.PodTemplateSpec, patch json.RawMessage) (result corev1.PodTemplateSpec, err error) {
	if len(patch) == 0 {
		return template, nil
	}
	data, err := json.Marshal(template)
	if err == nil {
		data, err = strategicpatch.StrategicMergePatch(data, patch, template)
	}
	if err == nil {
		decoder := json.NewDecoder(bytes.NewReader(data))
		decoder.DisallowUnknownFields()
		err = decoder.Decode(&result)
	}
	if err != nil {
		return result, fmt.Errorf("kubernetes.pod_patch: %s", strings.TrimPrefix(err.Error(), "json: "))
	}
	if !slices.ContainsFunc(result.Spec.Containers, func(c corev1.Container) bool { return c.Name == container }) {
		return result, fmt.Errorf("kubernetes.pod_patch: the job's container, %s, must stay", container)
	}
	for _, c := range result.Spec.Containers {
		if c.Image == "" {
			return result, fmt.Errorf("kubernetes.pod_patch: container %q has no image; the job's own container is named %s", c.Name, container)
		}
	}
	return result, nil
}

// confine adds to whatever node affinity the pod has: enough GPU memory, and none of the excluded nodes.
func confine(pod *corev1.PodSpec, task backend.Task) {
	var also corev1.NodeSelectorTerm
	if memory := task.Job.Kubernetes.GPUMemory; memory > 0 && task.Job.Resources.GPUs > 0 {
		// NVIDIA's feature discovery gives the usable MiB, which can be a few percent less than the name says.
		also.MatchExpressions = []corev1.NodeSelectorRequirement{{
			Key: "nvidia.com/gpu.memory", Operator: corev1.NodeSelectorOpGt, Values: []string{strconv.Itoa(int(memory>>20) * 9 / 10)},
		}}
	}
	for _, node := range task.Exclude { // a field's requirement takes one value
		also.MatchFields = append(also.MatchFields, corev1.NodeSelectorRequirement{
			Key: "metadata.name", Operator: corev1.NodeSelectorOpNotIn, Values: []string{node},
		})
	}
	if also.MatchExpressions == nil && also.MatchFields == nil {
		return
	}
	pod.Affinity = cmp.Or(pod.Affinity, &corev1.Affinity{})
	pod.Affinity.NodeAffinity = cmp.Or(pod.Affinity.NodeAffinity, &corev1.NodeAffinity{})
	required := &pod.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	if *required == nil {
		*required = &corev1.NodeSelector{NodeSelectorTerms: make([]corev1.NodeSelectorTerm, 1)}
	}
	for i := range (*required).NodeSelectorTerms {
		term := &(*required).NodeSelectorTerms[i]
		term.MatchExpressions = append(term.MatchExpressions, also.MatchExpressions...)
		term.MatchFields = append(term.MatchFields, also.MatchFields...)
	}
}
