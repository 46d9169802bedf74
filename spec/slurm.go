package spec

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
	Gres bool `yaml:"gres"`
	// Container is the runtime for `image`. It defaults to whichever the cluster has, pyxis first.
	Container Container `yaml:"container"`
	// CacheImage imports the image once for the cluster rather than in each job. It defaults to true.
	CacheImage bool `yaml:"cache_image"`
}

// Container is a container runtime on Slurm.
type Container string

// The runtimes.
const (
	Pyxis     Container = "pyxis"
	Apptainer Container = "apptainer"
)
