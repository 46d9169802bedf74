package starter

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/trainyard/trainyard/internal/notify"
	"github.com/trainyard/trainyard/spec"
)

// inherited is what a job with no image gets of the user's shell, as it would from sbatch: the search paths,
// the active conda or virtual environment, and what `module` needs. It is a list, so that no secret comes along.
var inherited = []string{
	"PATH", "LD_LIBRARY_PATH",
	"VIRTUAL_ENV", "CONDA_PREFIX", "CONDA_DEFAULT_ENV", "CONDA_EXE", "CONDA_PYTHON_EXE", "CONDA_SHLVL", "MAMBA_EXE", "MAMBA_ROOT_PREFIX",
	"MODULEPATH", "MODULESHOME", "MODULES_CMD", "LMOD_CMD", "LMOD_DIR", "LOADEDMODULES", "_LMFILES_",
	"BASH_FUNC_module%%", "BASH_FUNC__module_raw%%", "BASH_FUNC_ml%%",
}

// jobEnvironment copies from this process what the job takes from the shell.
func (c *Client) jobEnvironment(template *spec.Template) map[string]string {
	job := template.Base()
	names := slices.Clone(job.PassEnv)
	if c.Embedded() && job.Image == "" {
		names = append(names, inherited...)
		if template.Backend == spec.BackendLocal {
			names = append(names, "CUDA_VISIBLE_DEVICES")
		}
	}
	return fromEnvironment(slices.DeleteFunc(names, func(name string) bool { return slices.Contains(job.Secrets, name) }))
}

func fromEnvironment(names []string) map[string]string {
	values := map[string]string{}
	for _, name := range names {
		if value, set := os.LookupEnv(name); set {
			values[name] = value
		}
	}
	return values
}

// secretsToHand collects what the embedded worker needs of this shell for a job's secrets and channels.
func (c *Client) secretsToHand(template *spec.Template) (map[string]string, error) {
	if !c.Embedded() {
		return nil, nil
	}
	config, err := c.Config()
	if err != nil {
		return nil, err
	}
	cluster, err := config.Cluster(template.Cluster)
	if err != nil {
		return nil, err
	}
	var names, missing []string
	for _, name := range template.Base().Secrets {
		if source, listed := cluster.Secrets[name]; listed {
			names = append(names, source.Env)
		} else if names = append(names, name); os.Getenv(name) == "" {
			missing = append(missing, name)
		}
	}
	if missing != nil {
		return nil, fmt.Errorf("secrets: this shell has no %s; export it, or list it under clusters.%s.secrets in %s",
			strings.Join(missing, " or "), cluster.Name, spec.ConfigPath())
	}
	for _, channel := range template.Base().Notify {
		names = append(names, notify.EnvNames(config.Notify[channel])...)
	}
	return fromEnvironment(names), nil
}
