package spec

import (
	"regexp"
	"strings"
)

// Slurm is the `slurm` section of a cluster or a job.
type Slurm struct {
	Partition  string            `yaml:"partition" help:"The partition to submit to"`
	Account    string            `yaml:"account" help:"The account to charge"`
	QOS        string            `yaml:"qos" help:"The quality of service to ask for"`
	Sbatch     map[string]string `yaml:"sbatch" help:"Further options by long name; true gives a bare flag, and false none"`
	Srun       []string          `yaml:"srun" help:"Further arguments; of two with one name, the later counts"`
	Gres       bool              `yaml:"gres" default:"true" help:"Whether Slurm is asked for the GPUs"`
	Container  Container         `yaml:"container" oneof:"pyxis apptainer" help:"The runtime for image; by default the cluster's, pyxis first"`
	CacheImage bool              `yaml:"cache_image" default:"true" help:"Import an image once for the cluster, not in each job"`
}

// Container is a container runtime on Slurm.
type Container string

// The runtimes.
const (
	Pyxis     Container = "pyxis"
	Apptainer Container = "apptainer"
)

var sbatchOption = regexp.MustCompile(`^[A-Za-z][\w-]+$`)

func (s *Slurm) check(at *place) {
	for name, value := range s.Sbatch {
		option := at.key("sbatch", name)
		if !sbatchOption.MatchString(name) {
			option.fail("write the option's long name without dashes in front, such as constraint")
		}
		if strings.EqualFold(value, "true") || strings.EqualFold(value, "false") {
			s.Sbatch[name] = strings.ToLower(value)
		}
	}
}

func (s *Slurm) checkJob(at *place, job *Job) {
	for _, mount := range job.Mounts {
		if job.Image != "" && strings.Contains(mount, ",") {
			at.key("mounts").item(mount).fail("%q holds a comma, which Slurm's container runtimes take for the start of another mount", mount)
		}
	}
}
