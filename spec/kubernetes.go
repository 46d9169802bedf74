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
	Kubeconfig string   `yaml:"kubeconfig" path:"true" help:"The kubeconfig file, for a cluster only"`
	Context    string   `yaml:"context" help:"The kubeconfig's context, for a cluster only"`
	Namespace  string   `yaml:"namespace" help:"The jobs' namespace; by default the context's, or the worker's own"`
	Kind       Workload `yaml:"kind" oneof:"PyTorchJob Job" help:"What runs the pods; by default PyTorchJob, if the cluster has it"`

	// The worker shares the volume that holds the cluster's root.
	Volumes map[string]Volume `yaml:"volumes" help:"Claims, by the path where pods mount them"`
	Shm     Size              `yaml:"shm" help:"The size of /dev/shm; by default the pod's memory"`

	GPUResource  string                       `yaml:"gpu_resource" help:"The resource that counts GPUs; by default nvidia.com/gpu"`
	GPUTypes     map[string]map[string]string `yaml:"gpu_types" help:"The node labels that each resources.gpu_type stands for"`
	GPUMemory    Size                         `yaml:"gpu_memory" help:"The least memory of each GPU, as it is sold"`
	CPUsPerGPU   float64                      `yaml:"cpus_per_gpu" max:"1000000" help:"CPUs for each GPU, unless resources.cpus is set"`
	MemoryPerGPU Size                         `yaml:"memory_per_gpu" help:"Memory for each GPU, unless resources.memory is set"`
	EFA          int                          `yaml:"efa" help:"Elastic Fabric Adapters on each node"`

	NodeSelector  map[string]string `yaml:"node_selector" help:"Labels that the nodes must have"`
	DebugPool     map[string]string `yaml:"debug_pool" help:"Labels that replace node_selector for a job with one GPU in all"`
	ForceNode     bool              `yaml:"force_node" help:"Keep to node_selector even with one GPU"`
	Tolerations   []Toleration      `yaml:"tolerations" help:"Taints that the pods tolerate, as KEY[=VALUE][:EFFECT]"`
	Queue         string            `yaml:"queue" help:"A Kueue LocalQueue"`
	PriorityClass string            `yaml:"priority_class" help:"The pods' PriorityClass"`

	Labels         map[string]string `yaml:"labels" help:"Labels for the job and its pods"`
	Annotations    map[string]string `yaml:"annotations" help:"Annotations for the job and its pods"`
	PullSecrets    []string          `yaml:"pull_secrets" help:"Secrets that give access to the image's registry"`
	ServiceAccount string            `yaml:"service_account" help:"The pods' ServiceAccount"`
	StuckAfter     time.Duration     `yaml:"stuck_after" help:"How long a pod may keep failing to start; by default 5m"`
	PodPatch       json.RawMessage   `yaml:"pod_patch" json:",omitempty" help:"A strategic merge patch of the pod template"`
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
	Claim    string `yaml:"claim" help:"The PersistentVolumeClaim's name"`
	SubPath  string `yaml:"sub_path" help:"The folder to mount, within the volume"`
	ReadOnly bool   `yaml:"read_only" help:"Mount it read-only"`
}

// Toleration lets pods onto tainted nodes. It is written as a taint is, KEY[=VALUE][:EFFECT], or as a map.
type Toleration struct {
	Key      string `yaml:"key" help:"The taint's key"`
	Operator string `yaml:"operator" oneof:"Equal Exists" help:"How the taint's value is compared"`
	Value    string `yaml:"value" help:"The taint's value"`
	Effect   string `yaml:"effect" oneof:"NoSchedule PreferNoSchedule NoExecute" help:"The taint's effect; by default any"`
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
