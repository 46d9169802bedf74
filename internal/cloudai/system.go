package cloudai

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
)

// convertSystem makes a config with one cluster, which is the default, so that job files need not name it.
func convertSystem(system table, source string) (*File, error) {
	name, scheduler := system.text("name"), strings.ToLower(system.text("scheduler"))
	if name == "" || scheduler == "" {
		return nil, errors.New("a system file needs a name and a scheduler")
	}
	file, cluster, defaults := &File{Name: configName}, newMap(), newMap()
	cluster.Set("backend", plain(scheduler))
	if output := system.text("output_path"); output != "" {
		root, err := filepath.Abs(filepath.Join(output, "trainyard")) // CloudAI, too, starts from the current folder
		if err != nil {
			return nil, err
		}
		cluster.Set("root", literal(root))
	}
	if gpus := system.text("gpus_per_node"); gpus != "" {
		put(defaults, loose(gpus), "resources", "gpus")
	}
	environment(system.take("global_env_vars"), defaults, file)
	if home := system.text("hf_home_path"); home != "" {
		put(defaults, literal(home), "env", "HF_HOME")
		add(defaults, []string{home}, "mounts")
	}
	switch scheduler {
	case "slurm":
		if err := slurmSection(system, cluster, file); err != nil {
			return nil, err
		}
	case "kubernetes":
		copyText(system, "kube_config_path", cluster, "kubernetes", "kubeconfig")
		copyText(system, "default_namespace", cluster, "kubernetes", "namespace")
		file.note("pods need a way to the code: give the cluster a `store`, or put its root on one of kubernetes.volumes")
	case "standalone":
		cluster.Set("backend", plain("local"))
	default:
		return nil, fmt.Errorf("scheduler: %q can't be imported, only slurm, kubernetes and standalone; leave out --system, and write the cluster's config by hand", scheduler)
	}
	if len(defaults.Keys()) > 0 {
		cluster.Set("defaults", defaults)
	}
	system.leftovers("", file)

	config := newMap()
	name = notInFileName.ReplaceAllString(name, "_")
	config.Set("default_cluster", literal(name))
	put(config, cluster, "clusters", name)
	comments := []string{"Imported from CloudAI: " + source + ".", "Point TRAINYARD_CONFIG at this file, or copy the cluster into your own config."}
	return file, file.render(comments, config, []string{"default_cluster"}, []string{"clusters"})
}

func copyText(from table, key string, to *node, path ...string) {
	if text := from.text(key); text != "" {
		put(to, literal(text), path...)
	}
}

func slurmSection(system table, cluster *node, file *File) error {
	copyText(system, "default_partition", cluster, "slurm", "partition")
	copyText(system, "account", cluster, "slurm", "account")
	copyText(system, "distribution", cluster, "slurm", "sbatch", "distribution")
	if mpi := system.text("mpi"); mpi != "" && mpi != "pmix" { // the preset's own
		add(cluster, []string{"--mpi=" + mpi}, "slurm", "srun")
	}
	if system.text("container_mount_home") == "true" {
		add(cluster, []string{"--container-mount-home"}, "slurm", "srun")
	}
	if system.text("cache_docker_images_locally") == "false" {
		put(cluster, plain("false"), "slurm", "cache_image")
	}
	if tasks := system.text("ntasks_per_node"); tasks != "" && tasks != cmp.Or(system.text("gpus_per_node"), "8") {
		file.note("ntasks_per_node = %s: NeMo gets one task for each GPU; resources.tasks changes that", tasks)
	}
	if !slices.ContainsFunc(system.Get("partitions").AsList(), func(p *node) bool { return p.Get("groups") != nil }) {
		system.take("partitions")
	}
	for _, line := range texts(system.take("extra_sbatch_args")) {
		words, err := splitOptions(line)
		if err != nil || len(words) == 0 || len(words) > 2 || !strings.HasPrefix(words[0], "--") || len(words) == 2 && strings.HasPrefix(words[1], "-") {
			file.note("extra_sbatch_args: %s; write it under slurm.sbatch, by its long name", line)
			continue
		}
		name, value, _ := strings.Cut(strings.Join(words, "=")[2:], "=")
		put(cluster, loose(cmp.Or(value, "true")), "slurm", "sbatch", name)
	}
	return addSrun(cluster, system.text("extra_srun_args"))
}
