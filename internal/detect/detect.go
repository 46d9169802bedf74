// Package detect finds the clusters that this machine can use, and drafts a config for them.
package detect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v4"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/trainyard/trainyard/spec"
)

// Cluster is a cluster that was found.
type Cluster struct {
	Name    string
	Backend spec.Backend
	// Found says what was seen, in one line.
	Found string
	// lines is the YAML after the backend's.
	lines []string
}

// Draft is a config that has not been written.
type Draft struct {
	Clusters []Cluster
	// Problems tells of what seems to be there, but could not be read.
	Problems []string
}

// Look asks Slurm, and reads the kubeconfig. It contacts no Kubernetes cluster.
func Look(ctx context.Context) *Draft {
	d := new(Draft)
	if _, err := exec.LookPath("sinfo"); err == nil {
		ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
		defer cancel()
		if out, err := exec.CommandContext(ctx, "sinfo", "--noheader", "--format=%P|%a|%G").Output(); err != nil {
			d.Problems = append(d.Problems, fmt.Sprintf("Slurm is left out, as `sinfo` fails: %v", cmp.Or(ctx.Err(), err)))
		} else {
			d.addSlurm(string(out), os.Getenv("SCRATCH"))
		}
	}
	d.addKubernetes()
	return d
}

var gpus = regexp.MustCompile(`\bgpu(:[^:(,\s]+)?:\d+`)

// addSlurm picks the site's default partition, unless only others have GPUs.
func (d *Draft) addSlurm(sinfo, scratch string) {
	var partitions []string
	var usual string
	has := map[string][]string{}
	for line := range strings.Lines(sinfo) {
		fields := strings.Split(strings.TrimSpace(line), "|")
		if len(fields) != 3 || fields[1] != "up" {
			continue
		}
		name, isDefault := strings.CutSuffix(fields[0], "*")
		if isDefault {
			usual = name
		}
		if !slices.Contains(partitions, name) {
			partitions = append(partitions, name)
		}
		for _, kind := range gpus.FindAllString(fields[2], -1) {
			if !slices.Contains(has[name], kind) {
				has[name] = append(has[name], kind)
			}
		}
	}
	if i := slices.IndexFunc(partitions, func(name string) bool { return has[name] != nil }); i >= 0 && has[usual] == nil {
		usual = partitions[i]
	}
	cluster := Cluster{Name: string(spec.BackendSlurm), Backend: spec.BackendSlurm, Found: "partitions " + strings.Join(partitions, ", ")}
	root := "# root: /scratch/me/trainyard"
	if filepath.IsAbs(scratch) {
		root = "root: " + quote(filepath.Join(scratch, "trainyard"))
	}
	cluster.lines = []string{root + "   # for logs and outputs; the compute nodes must see it"}
	if usual != "" {
		cluster.lines = append(cluster.lines, "slurm:", "  partition: "+quote(usual), "  # account: NAME")
	}
	for _, name := range partitions {
		cluster.lines = append(cluster.lines, fmt.Sprintf("  # %s has %s", name, cmp.Or(strings.Join(has[name], ", "), "no GPUs")))
	}
	d.Clusters = append(d.Clusters, cluster)
}

func (d *Draft) addKubernetes() {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.MigrationRules, rules.WarnIfAllMissing = nil, false
	config, err := rules.Load()
	if err != nil {
		d.Problems = append(d.Problems, fmt.Sprintf("Kubernetes is left out: %v", err))
		return
	}
	for _, name := range slices.Sorted(maps.Keys(config.Contexts)) {
		namespace := cmp.Or(config.Contexts[name].Namespace, "default")
		lines := []string{
			"# store: s3://BUCKET/trainyard   # or a volume, to carry code to the pods",
			"kubernetes:", "  context: " + quote(name), "  namespace: " + quote(namespace),
		}
		// The worker may not have this shell's KUBECONFIG.
		if files := rules.GetLoadingPrecedence(); len(files) == 1 && files[0] != clientcmd.RecommendedHomeFile {
			if file, err := filepath.Abs(files[0]); err == nil {
				lines = append(lines, "  kubeconfig: "+quote(file))
			}
		}
		d.Clusters = append(d.Clusters, Cluster{
			Name: d.freeName(name), Backend: spec.BackendKubernetes, Found: "context " + name + ", namespace " + namespace, lines: lines,
		})
	}
}

var notInName = regexp.MustCompile(`[^\pL\pN._-]+`)

// freeName makes a cluster's name of a context's, which can be an ARN or USER@CLUSTER.
func (d *Draft) freeName(context string) string {
	name := context[strings.LastIndexAny(context, "/@")+1:]
	name = cmp.Or(fmt.Sprintf("%.90s", strings.Trim(notInName.ReplaceAllString(name, "-"), ".-")), string(spec.BackendKubernetes))
	free := name
	for n := 2; d.has(free) || free == string(spec.BackendLocal) || free == string(spec.BackendSlurm); n++ {
		free = fmt.Sprintf("%s-%d", name, n)
	}
	return free
}

func (d *Draft) has(name string) bool {
	return slices.ContainsFunc(d.Clusters, func(c Cluster) bool { return c.Name == name })
}

// AddServed adds a cluster of the team's, ahead of those that no worker serves. Its settings stay with its worker.
func (d *Draft) AddServed(name string, backend spec.Backend) {
	if !d.has(name) {
		d.Clusters = slices.Insert(d.Clusters, 0, Cluster{Name: name, Backend: backend, Found: "served by the team's worker"})
	}
}

// Default is the cluster for jobs that name none. It is never one that only a kubeconfig told of,
// since that can be anything from a toy to production.
func (d *Draft) Default() string {
	if len(d.Clusters) > 0 && (d.Clusters[0].Backend == spec.BackendSlurm || d.Clusters[0].lines == nil) {
		return d.Clusters[0].Name
	}
	return string(spec.BackendLocal)
}

// String gives the config's text.
func (d *Draft) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "# Trainyard's config. `trainyard doctor` checks it.\ndefault_cluster: %s\n", quote(d.Default()))
	if len(d.Clusters) > 0 {
		text.WriteString("clusters:\n")
	}
	for _, cluster := range d.Clusters {
		fmt.Fprintf(&text, "  %s:\n    backend: %s\n", quote(cluster.Name), cluster.Backend)
		for _, line := range cluster.lines {
			fmt.Fprintf(&text, "    %s\n", line)
		}
	}
	return text.String() + "# notify:\n#   team: {slack: {env: SLACK_WEBHOOK}}\n"
}

// Write creates the config. It never replaces one.
func (d *Draft) Write(path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s is there already, and is left as it is; `trainyard init --print` shows what would be written", path)
	} else if err != nil {
		return err
	}
	_, err = file.WriteString(d.String())
	if err = errors.Join(err, file.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}

// quote writes text as a YAML scalar on one line, with quotes only where it needs them.
func quote(text string) string {
	node := yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
	if strings.Contains(text, "\n") {
		node.Style = yaml.DoubleQuotedStyle
	}
	data, _ := yaml.Marshal(&node) // a scalar can always be written
	return strings.TrimSuffix(string(data), "\n")
}
