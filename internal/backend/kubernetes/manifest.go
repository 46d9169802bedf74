package kubernetes

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/trainyard/trainyard/internal/backend"
	"github.com/trainyard/trainyard/run"
	"github.com/trainyard/trainyard/spec"
)

const (
	tokenLabel   = "trainyard/token"
	idAnnotation = "trainyard/id"
	queueLabel   = "kueue.x-k8s.io/queue-name"
	// The script and torchrun both read these.
	rankVariable, masterVariable = "PET_NODE_RANK", "PET_MASTER_ADDR"
)

// object is something to create.
type object struct {
	resource schema.GroupVersionResource
	body     any
}

// manifest is all that one submission creates.
type manifest struct {
	workload object
	// companions are created before the workload, and then given to it, so that they go when it goes.
	companions []object
}

// companionName is the same for every submission of an attempt, so one that is repeated leaves no Secret behind.
func companionName(token run.Token) string { return "trainyard-" + string(token) }

// masterOf gives the address of rank 0.
func masterOf(task backend.Task, kind spec.Workload, name string) string {
	switch {
	case task.Job.Resources.Nodes == 1:
		return "127.0.0.1"
	case kind == spec.PyTorchJob:
		return name + "-worker-0"
	}
	return name + "-0." + companionName(task.Token)
}

// newManifest describes a submission. command is for bash, and values go into a Secret.
func newManifest(task backend.Task, where place, name, command string, values map[string][]byte) (*manifest, error) {
	k, nodes := task.Job.Kubernetes, int32(task.Job.Resources.Nodes)
	ours := map[string]string{tokenLabel: string(task.Token)}
	meta := metav1.ObjectMeta{
		Name: name, Namespace: where.Namespace,
		Labels:      merged(k.Labels, map[string]string{"app.kubernetes.io/managed-by": "trainyard"}, ours),
		Annotations: merged(k.Annotations, map[string]string{idAnnotation: string(task.ID)}),
	}
	companion := metav1.ObjectMeta{Name: companionName(task.Token), Namespace: where.Namespace, Labels: meta.Labels}
	m := &manifest{}

	template := podTemplate(task)
	template.Labels, template.Annotations = meta.Labels, meta.Annotations
	main := &template.Spec.Containers[0]
	main.Command, main.Env = []string{"bash", "-c", command}, environment(task, where.Kind, name, values)
	if len(values) > 0 {
		m.companions = append(m.companions, object{secrets, corev1.Secret{
			APIVersion: "v1", Kind: "Secret", ObjectMeta: companion, Data: values,
		}})
	}
	if where.Kind == spec.IndexedJob && nodes > 1 {
		template.Spec.Subdomain = companion.Name
		m.companions = append(m.companions, object{services, corev1.Service{
			APIVersion: "v1", Kind: "Service", ObjectMeta: companion,
			Spec: corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone, Selector: ours, PublishNotReadyAddresses: true},
		}})
	}
	template, err := patched(template, k.PodPatch)
	if err != nil {
		return nil, err
	}
	// No patch may undo these.
	confine(&template.Spec, task)
	template.Labels = merged(template.Labels, ours)
	template.Spec.RestartPolicy = corev1.RestartPolicyNever
	template.Spec.SchedulingGates = append(template.Spec.SchedulingGates, corev1.PodSchedulingGate{Name: gate})

	if k.Queue != "" {
		meta.Labels = merged(meta.Labels, map[string]string{queueLabel: k.Queue})
	}
	m.workload = object{resource: workloads[where.Kind]}
	if where.Kind == spec.PyTorchJob {
		m.workload.body = newPyTorchJob(task.Job, meta, template)
	} else {
		m.workload.body = batchv1.Job{
			APIVersion: "batch/v1", Kind: "Job", ObjectMeta: meta,
			Spec: batchv1.JobSpec{
				CompletionMode: new(batchv1.IndexedCompletion), Completions: &nodes, Parallelism: &nodes,
				BackoffLimit: new(int32(0)), Suspend: new(k.Queue != ""), Template: template,
			},
		}
	}
	return m, nil
}

// pyTorchJob is as much of Kubeflow's type as we use.
type pyTorchJob struct {
	metav1.TypeMeta
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     struct {
		NprocPerNode string `json:"nprocPerNode"`
		RunPolicy    struct {
			CleanPodPolicy string `json:"cleanPodPolicy"`
			Suspend        bool   `json:"suspend,omitempty"`
		} `json:"runPolicy"`
		Replicas map[string]replicas `json:"pytorchReplicaSpecs"`
	} `json:"spec"`
}

type replicas struct {
	Replicas      int                    `json:"replicas"`
	RestartPolicy corev1.RestartPolicy   `json:"restartPolicy"`
	Template      corev1.PodTemplateSpec `json:"template"`
}

// newPyTorchJob has workers only, since a Master gives the others an init container from a public registry.
// It has no backoffLimit, which makes operators before 1.9.4 delete a failed job's logs.
func newPyTorchJob(job *spec.Job, meta metav1.ObjectMeta, template corev1.PodTemplateSpec) pyTorchJob {
	p := pyTorchJob{APIVersion: "kubeflow.org/v1", Kind: "PyTorchJob", Metadata: meta}
	p.Spec.NprocPerNode = processesOf(job)
	p.Spec.RunPolicy.CleanPodPolicy, p.Spec.RunPolicy.Suspend = "None", job.Kubernetes.Queue != ""
	template.Spec.RestartPolicy = "" // the operator warns if the pod has one too
	p.Spec.Replicas = map[string]replicas{"Worker": {job.Resources.Nodes, corev1.RestartPolicyNever, template}}
	return p
}

// environment has what torchrun reads, and the Secret's values, which Kubernetes passes on without expanding them.
func environment(task backend.Task, kind spec.Workload, name string, values map[string][]byte) []corev1.EnvVar {
	field := "metadata.annotations['%s']"
	if kind == spec.PyTorchJob {
		field = "metadata.labels['%s']"
	}
	env := []corev1.EnvVar{
		{Name: rankVariable, ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: fmt.Sprintf(field, rankKeys[kind])}}},
		{Name: masterVariable, Value: masterOf(task, kind, name)},
	}
	if kind != spec.PyTorchJob { // the operator sets these
		env = append(env,
			corev1.EnvVar{Name: "PET_NNODES", Value: strconv.Itoa(task.Job.Resources.Nodes)},
			corev1.EnvVar{Name: "PET_NPROC_PER_NODE", Value: processesOf(task.Job)})
	}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		env = append(env, corev1.EnvVar{Name: key, ValueFrom: &corev1.EnvVarSource{SecretKeyRef: &corev1.SecretKeySelector{
			Name: companionName(task.Token), Key: key,
		}}})
	}
	return env
}

func processesOf(job *spec.Job) string {
	return strconv.Itoa(max(job.Resources.GPUs/job.Resources.Tasks, 1))
}
