package spec

import (
	"regexp"
	"strings"
)

// Slurm is the `slurm` section of a cluster or a job.
type Slurm struct {
	Partition string `yaml:"partition"`
	Account   string `yaml:"account"`
	QOS       string `yaml:"qos"`
	// Sbatch holds further options by long name. "true" gives a bare flag, and "false" leaves the option out.
	Sbatch map[string]string `yaml:"sbatch"`
	// Srun holds further arguments. Of two with one name, the later counts.
	Srun []string `yaml:"srun"`
	// Gres says whether Slurm is asked for the GPUs. It defaults to true.
	Gres bool `yaml:"gres" default:"true"`
	// Container is the runtime for `image`. It defaults to whichever the cluster has, pyxis first.
	Container Container `yaml:"container" oneof:"pyxis apptainer"`
	// CacheImage imports the image once for the cluster rather than in each job. It defaults to true.
	CacheImage bool `yaml:"cache_image" default:"true"`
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
