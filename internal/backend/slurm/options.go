package slurm

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/trainyard/trainyard/spec"
)

// bare is the value of an option that takes none.
const bare = "true"

// reserved lists the sbatch options that the promises rest on, and what to use instead.
var reserved = map[string]string{
	"job-name":        "use `name`",
	"array":           "sweep over `params`",
	"output":          "logs go to the run's folder",
	"error":           "logs go to the run's folder",
	"chdir":           "the job starts in its copy of the code",
	"requeue":         "use `retry`",
	"wrap":            "use `run`",
	"export":          "use `env` or `pass_env`",
	"wait":            "use `trainyard wait`",
	"clusters":        "give each Slurm cluster its own entry in the config",
	"test-only":       "use `trainyard plan`",
	"nodes":           "use resources.nodes",
	"ntasks":          "use resources.tasks",
	"ntasks-per-node": "use resources.tasks",
	"time":            "use resources.time",
}

// rivals lists, for an option that we derive from `resources`, the user's options that replace it.
var rivals = map[string][]string{
	"gpus-per-node": {"gpus", "gpus-per-task", "gpus-per-socket"},
	"mem":           {"mem-per-cpu", "mem-per-gpu"},
	"cpus-per-task": {"cpus-per-gpu"},
}

// option is a long option of sbatch. own marks those that Trainyard sets, which may be reserved ones.
type option struct {
	name, value string
	own         bool
}

// options gives the shape of a job's allocation. The user's own options replace those derived from resources.
func options(job *spec.Job, exclude []string) []option {
	resources, extra := job.Resources, map[string]string{}
	for name, value := range job.Slurm.Sbatch {
		extra[strings.ReplaceAll(strings.TrimLeft(name, "-"), "_", "-")] = value
	}
	var list []option
	add := func(name, value string, wanted bool) {
		_, replaced := extra[name]
		replaced = replaced || slices.ContainsFunc(rivals[name], func(rival string) bool { return extra[rival] != "" })
		if wanted && !replaced {
			list = append(list, option{name, value, true})
		}
	}
	gpus := strconv.Itoa(resources.GPUs)
	add("nodes", strconv.Itoa(resources.Nodes), true)
	add("ntasks-per-node", strconv.Itoa(resources.Tasks), true)
	add("gpus-per-node", gpuType(job)+gpus, resources.GPUs > 0 && job.Slurm.Gres && !strings.Contains(extra["gres"], "gpu"))
	add("cpus-per-task", strconv.Itoa(max(1, resources.CPUs/max(resources.Tasks, 1))), resources.CPUs > 0)
	add("mem", mebibytes(resources.Memory), resources.Memory > 0)
	add("tmp", mebibytes(resources.Storage), resources.Storage > 0)
	add("time", timeLimit(resources.Time), resources.Time > 0)
	add("partition", job.Slurm.Partition, job.Slurm.Partition != "")
	add("account", job.Slurm.Account, job.Slurm.Account != "")
	add("qos", job.Slurm.QOS, job.Slurm.QOS != "")
	if len(exclude) > 0 {
		extra["exclude"] = strings.TrimPrefix(extra["exclude"]+","+strings.Join(exclude, ","), ",")
	}
	for _, name := range slices.Sorted(maps.Keys(extra)) {
		if extra[name] != "false" {
			list = append(list, option{name: name, value: extra[name]})
		}
	}
	return list
}

// gpuType is the "h100:" in --gpus-per-node=h100:8.
func gpuType(job *spec.Job) string {
	if job.Resources.GPUType == "" {
		return ""
	}
	return job.Resources.GPUType + ":"
}

func mebibytes(size spec.Size) string { return fmt.Sprintf("%dM", size.MiB()) }

// timeLimit rounds up to minutes, as Slurm does.
func timeLimit(limit time.Duration) string {
	minutes := int((limit + time.Minute - 1) / time.Minute)
	clock := fmt.Sprintf("%02d:%02d:00", minutes/60%24, minutes%60)
	if days := minutes / (24 * 60); days > 0 {
		return fmt.Sprintf("%d-%s", days, clock)
	}
	return clock
}

// directives writes options as #SBATCH lines, on which a space splits words and # ends the line.
func directives(list []option) (string, error) {
	var b strings.Builder
	for _, o := range list {
		switch instead, taken := reserved[o.name]; {
		case taken && !o.own:
			return "", fmt.Errorf("slurm.sbatch.%s is Trainyard's to set: %s", o.name, instead)
		case len(o.name) < 2 || strings.Trim(o.name, "abcdefghijklmnopqrstuvwxyz0123456789-") != "":
			return "", fmt.Errorf("slurm.sbatch: %q is not the long name of an option", o.name)
		case strings.ContainsAny(o.value, "\r\n"):
			return "", fmt.Errorf("sbatch's --%s can't hold a line break", o.name)
		case o.value == bare:
			fmt.Fprintf(&b, "#SBATCH --%s\n", o.name)
		case o.value == "" || strings.ContainsAny(o.value, " \t\v\f#'\"\\"):
			fmt.Fprintf(&b, "#SBATCH --%s=\"%s\"\n", o.name, strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(o.value))
		default:
			fmt.Fprintf(&b, "#SBATCH --%s=%s\n", o.name, o.value)
		}
	}
	return b.String(), nil
}
