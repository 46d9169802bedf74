package detect

import (
	"path/filepath"
	"testing"

	"github.com/trainyard/trainyard/spec"
)

func TestADraftIsAConfig(t *testing.T) {
	d := new(Draft)
	d.addSlurm("cpu*|up|(null)\nold|down|gpu:v100:4\nno|up|gpu:h100:8(S:0-1)\nno|up|(null)\n", "/scratch/a b: #c")
	for _, context := range []string{"admin@prod", "arn:aws:eks:r:1:cluster/prod", "local", "...", "007", "my cluster!"} {
		d.Clusters = append(d.Clusters, Cluster{Name: d.freeName(context), Backend: spec.BackendKubernetes})
	}
	path := filepath.Join(t.TempDir(), "new", "config.yaml")
	if err := d.Write(path); err != nil {
		t.Fatal(err)
	}
	config, err := spec.LoadConfig(path)
	if err != nil {
		t.Fatalf("%v\n%s", err, d)
	}
	if slurm := config.Clusters["slurm"]; config.DefaultCluster != "slurm" || slurm.Slurm.Partition != "no" || slurm.Root != "/scratch/a b: #c/trainyard" {
		t.Errorf("want the partition that is up and has GPUs, and the root as it was typed:\n%s", d)
	}
	for _, name := range []string{"prod", "prod-2", "local-2", "kubernetes", "007", "my-cluster"} {
		if cluster := config.Clusters[name]; cluster == nil || cluster.Backend != spec.BackendKubernetes {
			t.Errorf("there is no Kubernetes cluster %s:\n%s", name, d)
		}
	}
}
