package kubernetes_test

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"go.uber.org/zap"

	"github.com/trainyard/trainyard/internal/backend"
	"github.com/trainyard/trainyard/internal/backend/kubernetes"
	"github.com/trainyard/trainyard/internal/runfolder"
	"github.com/trainyard/trainyard/run"
	"github.com/trainyard/trainyard/spec"
)

const example = "../../../examples/kubernetes/"

// load gives the first task of a job file on the example's cluster.
func load(t *testing.T, yaml string) (*kubernetes.Backend, backend.Task, error) {
	t.Helper()
	config, err := spec.LoadConfig(example + "config.yaml")
	if err != nil {
		t.Fatal(err)
	}
	file := filepath.Join(t.TempDir(), "job.yaml")
	if err := os.WriteFile(file, []byte(yaml+"\ncode: none"), 0o644); err != nil {
		t.Fatal(err)
	}
	template, err := spec.Load(spec.Options{File: file, Config: config})
	if err != nil {
		return nil, backend.Task{}, err
	}
	manifest := &runfolder.Manifest{Nonce: run.Nonce(), Template: template}
	task := backend.NewTask(manifest.Folder("/root"), manifest, template.Base(), 0, 1)
	task.Secrets = map[string]string{"WANDB_API_KEY": "s3cr3t"}
	return kubernetes.New(config.Clusters["eks"], zap.NewNop()), task, nil
}

func render(t *testing.T, yaml string) (string, error) {
	t.Helper()
	b, task, err := load(t, yaml)
	if err != nil {
		return "", err
	}
	return b.Render(task)
}

func TestRender(t *testing.T) {
	file, err := os.ReadFile(example + "job.yaml")
	if err != nil {
		t.Fatal(err)
	}
	for name, test := range map[string]struct {
		yaml     string
		has, not []string
	}{
		"the example": {string(file), []string{
			"kind: PyTorchJob", "namespace: ml", "replicas: 2", "project: bring-up team: vision", "claimName: fsx-claim", "imagePullSecrets: - name: registry",
			`requests: cpu: "48" memory: 240Gi nvidia.com/gpu: "8" vpc.amazonaws.com/efa: "4"`,
			"nodeSelector: nvidia.com/gpu.family: ampere topology.kubernetes.io/zone: example-1a",
			`key: nvidia.com/gpu.memory operator: Gt values: - "73728"`, "effect: NoSchedule key: nvidia.com/gpu operator: Exists",
			"mountPath: /dev/shm", "torchrun --nproc-per-node 8 all_reduce.py",
		}, []string{"pool: debug", "backoffLimit"}},
		"one GPU":         {"run: x\nresources: {gpus: 1}", []string{"nodeSelector: pool: debug", "memory: 30Gi"}, []string{"example-1a"}},
		"one GPU, forced": {"run: x\nresources: {gpus: 1}\nkubernetes: {force_node: true}", []string{"example-1a"}, []string{"pool: debug"}},
		"resources win":   {"run: x\nresources: {gpus: 2, cpus: 3, memory: 1GiB}", []string{`cpu: "3" memory: 1Gi`}, nil},
		"an Indexed Job in a queue": {
			"run: x\nresources: {nodes: 3}\nkubernetes: {kind: job, queue: team}",
			[]string{"kind: Service", "clusterIP: None", "backoffLimit: 0 completionMode: Indexed completions: 3", "queue-name: team", "suspend: true"}, nil,
		},
		"mounts": {
			"run: x\nmounts: [/fsx/data:/data:ro, /nvme]",
			[]string{"mountPath: /data name: volume-1 readOnly: true subPath: data", "hostPath: path: /nvme"}, nil,
		},
		"secrets": {"run: x\nsecrets: [WANDB_API_KEY]", []string{"secretKeyRef: key: WANDB_API_KEY"}, []string{"s3cr3t", "czNjcjN0"}},
		"a patch can't open the gate": {
			"run: x\nkubernetes: {pod_patch: {spec: {hostNetwork: true, schedulingGates: [{$patch: replace}]}}}",
			[]string{"hostNetwork: true", "schedulingGates: - name: trainyard/once"}, nil,
		},
	} {
		text, err := render(t, test.yaml)
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		text = strings.Join(strings.Fields(text), " ")
		for _, want := range test.has {
			if !strings.Contains(text, want) {
				t.Errorf("%s: the manifest lacks %q:\n%.3000s", name, want, text)
			}
		}
		for _, unwanted := range test.not {
			if strings.Contains(text, unwanted) {
				t.Errorf("%s: the manifest has %q", name, unwanted)
			}
		}
	}
}

func TestNamesAreValidAndDistinct(t *testing.T) {
	// The operator adds "-worker-N", and the sum must be a DNS label too.
	master := regexp.MustCompile(`value: ([a-z][-a-z0-9]{0,47})-worker-0\n`)
	long, names := strings.Repeat("x", 69), map[string]bool{}
	for _, name := range []string{long + "a", long + "b", "Llama3_70B.v2", "7b", "模型"} {
		text, err := render(t, "run: x\nresources: {nodes: 2}\nname: "+name)
		match := master.FindStringSubmatch(text)
		if match == nil || names[match[1]] {
			t.Fatalf("%s gives no name of its own: %v\n%.2000s", name, err, text)
		}
		names[match[1]] = true
	}
}

func TestMistakes(t *testing.T) {
	for yaml, want := range map[string]string{
		"image: null":                                                   "needs an image",
		"resources: {gpus: 1, gpu_type: b200}":                          "gpu_types: {b200:",
		"kubernetes: {volumes: {fsx-claim: /a}}":                        "/PATH: CLAIM",
		"kubernetes: {tolerations: ['a:Never']}":                        "NoSchedule",
		"kubernetes: {pod_patch: [a]}":                                  "part of a pod template",
		"kubernetes: {pod_patch: {spec: {hostNetwrk: true}}}":           `unknown field "hostNetwrk"`,
		"kubernetes: {pod_patch: {spec: {containers: [{name: main}]}}}": "named pytorch",
	} {
		if _, err := render(t, "run: x\n"+yaml); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an error with %q", yaml, err, want)
		}
	}
}

func TestCheckWithoutACluster(t *testing.T) {
	t.Setenv("KUBECONFIG", filepath.Join(t.TempDir(), "none"))
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	b := kubernetes.New(&spec.Cluster{}, zap.NewNop())
	for context, want := range map[string]string{"": "found no Kubernetes context", "other": "the cluster's own section"} {
		err := b.Check(t.Context(), &spec.Job{Kubernetes: spec.Kubernetes{Context: context}})
		if _, rejected := errors.AsType[*backend.Rejection](err); !rejected || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want a rejection with %q", err, want)
		}
	}
}
