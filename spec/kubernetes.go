package spec

import (
	"encoding/json"
	"path"
	"strings"
	"time"

	"github.com/trainyard/trainyard/internal/yamltree"
)

// Kubernetes is the `kubernetes` section of a cluster or a job.
type Kubernetes struct {
	// Kubeconfig and Context choose the API server, so only the cluster may set them.
	Kubeconfig string `yaml:"kubeconfig" path:"true"`
	Context    string `yaml:"context"`
	// Namespace defaults to the context's, or to the worker's own.
	Namespace string `yaml:"namespace"`
	// Kind defaults to PyTorchJob where the cluster knows that kind, and otherwise to Job.
	Kind Workload `yaml:"kind" oneof:"PyTorchJob Job"`

	// Volumes holds claims by the path where pods mount them. The worker shares the one that holds the cluster's root.
	Volumes map[string]Volume `yaml:"volumes"`
	// Shm caps /dev/shm, which is otherwise bounded by the pod's memory alone.
	Shm Size `yaml:"shm"`

	// GPUResource defaults to nvidia.com/gpu.
	GPUResource string `yaml:"gpu_resource"`
	// GPUTypes gives the node labels that each resources.gpu_type stands for.
	GPUTypes map[string]map[string]string `yaml:"gpu_types"`
	// GPUMemory is the least memory of each GPU, as it is sold.
	GPUMemory Size `yaml:"gpu_memory"`
	// CPUsPerGPU and MemoryPerGPU count where resources.cpus and resources.memory are not set.
	CPUsPerGPU   float64 `yaml:"cpus_per_gpu" max:"1000000"`
	MemoryPerGPU Size    `yaml:"memory_per_gpu"`
	// EFA is the number of Elastic Fabric Adapters for each node.
	EFA int `yaml:"efa"`

	NodeSelector map[string]string `yaml:"node_selector"`
	// DebugPool replaces NodeSelector for a job with one GPU in all, unless ForceNode is set.
	DebugPool   map[string]string `yaml:"debug_pool"`
	ForceNode   bool              `yaml:"force_node"`
	Tolerations []Toleration      `yaml:"tolerations"`
	// Queue is a Kueue LocalQueue.
	Queue         string `yaml:"queue"`
	PriorityClass string `yaml:"priority_class"`

	Labels         map[string]string `yaml:"labels"`
	Annotations    map[string]string `yaml:"annotations"`
	PullSecrets    []string          `yaml:"pull_secrets"`
	ServiceAccount string            `yaml:"service_account"`
	// StuckAfter is how long a pod may keep failing to get its image, volumes or settings. It defaults to 5 minutes.
	StuckAfter time.Duration `yaml:"stuck_after"`
	// PodPatch is a strategic merge patch of the pod template.
	PodPatch json.RawMessage `yaml:"pod_patch" json:",omitempty"`
}

// Workload is the kind of object that runs a job's pods.
type Workload string

// The workloads.
const (
	PyTorchJob Workload = "PyTorchJob"
	IndexedJob Workload = "Job"
)

// Volume is a PersistentVolumeClaim. It is written as the claim's name alone, or as a map.
type Volume struct {
	Claim    string `yaml:"claim"`
	SubPath  string `yaml:"sub_path"`
	ReadOnly bool   `yaml:"read_only"`
}

// Toleration lets pods onto tainted nodes. It is written as a taint is, KEY[=VALUE][:EFFECT], or as a map.
type Toleration struct {
	Key      string `yaml:"key"`
	Operator string `yaml:"operator" oneof:"Equal Exists"`
	Value    string `yaml:"value"`
	Effect   string `yaml:"effect" oneof:"NoSchedule PreferNoSchedule NoExecute"`
}

func (v *Volume) fromText(text string) { v.Claim = text }

func (v *Volume) check(at *place) {
	if at.node.Is(yamltree.Map) {
		at.require("claim")
	}
	if !path.IsAbs(at.name) {
		at.fail("write each volume as /PATH: CLAIM, with the path where pods mount it")
	}
}

func (t *Toleration) fromText(text string) {
	text, t.Effect, _ = strings.Cut(text, ":")
	t.Key, t.Value, _ = strings.Cut(text, "=")
}

func (t *Toleration) check(at *place) {
	if t.Effect != "" {
		t.Effect = at.text(t.Effect, &field{oneOf: []string{"NoSchedule", "PreferNoSchedule", "NoExecute"}})
	}
	if t.Operator == "" && t.Value == "" {
		t.Operator = "Exists"
	}
}

func (k *Kubernetes) check(at *place) {
	if patch := at.key("pod_patch"); patch.given() && !patch.node.Is(yamltree.Map) {
		patch.fail("expected a part of a pod template, such as {spec: {hostNetwork: true}}")
	}
}

func (k *Kubernetes) checkJob(at *place, job *Job) {
	if job.Image == "" {
		at.key("image").fail("a job on Kubernetes needs an image; set one here, or in the cluster's defaults")
	}
	if _, known := k.GPULabels(job.Resources); !known {
		at.key("resources", "gpu_type").fail("the cluster does not say which nodes have %q; give their labels, as in "+
			"kubernetes: {gpu_types: {%[1]s: {nvidia.com/gpu.product: PRODUCT}}}, or {} if any node will do", job.Resources.GPUType)
	}
}

// GPULabels gives the labels of the nodes that have the GPUs asked for.
func (k *Kubernetes) GPULabels(r Resources) (labels map[string]string, known bool) {
	if r.GPUs == 0 || r.GPUType == "" {
		return nil, true
	}
	for name, labels := range k.GPUTypes {
		if strings.EqualFold(name, r.GPUType) {
			return labels, true
		}
	}
	return nil, false
}
