package slurm

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/trainyard/trainyard/internal/backend"
	"github.com/trainyard/trainyard/spec"
)

// site is what we have learnt of the installation.
type site struct {
	learnt  time.Time
	version string
	// segment means that sbatch knows --segment, and pyxis that srun has that plugin.
	segment, pyxis bool
	// apptainer is the program's name, or empty.
	apptainer string
	// gpuTypes holds the types in the cluster's GRES, once a job has needed them.
	gpuTypes []string
	// config is empty until the controller has answered.
	config string
}

// installation asks Slurm's programs about themselves, which needs no controller.
func (b *Backend) installation(ctx context.Context) (site, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.site != nil && time.Since(b.site.learnt) < 10*time.Minute {
		return *b.site, nil
	}
	version, versionErr := call(ctx, "", "sbatch", "--version")
	sbatch, sbatchErr := call(ctx, "", "sbatch", "--help")
	srun, srunErr := call(ctx, "", "srun", "--help")
	if err := errors.Join(versionErr, sbatchErr, srunErr); err != nil {
		return site{}, err
	}
	found := site{learnt: time.Now(), version: strings.TrimSpace(version), pyxis: strings.Contains(srun, "--container-image")}
	// Some releases that have the option leave it out of their help.
	_, number, _ := strings.Cut(found.version, " ")
	found.segment = strings.Contains(sbatch, "--segment") || number >= "24.05"
	for _, name := range []string{"singularity", "apptainer"} {
		if _, err := exec.LookPath(name); err == nil {
			found.apptainer = name
		}
	}
	b.site = &found
	return found, nil
}

// config is the output of `scontrol show config`, or empty while the controller does not answer.
func (b *Backend) config(ctx context.Context) string {
	if known, err := b.installation(ctx); err == nil && known.config != "" {
		return known.config
	}
	config, err := call(ctx, "", "scontrol", "show", "config")
	if err != nil {
		return ""
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.site != nil {
		b.site.config = config
	}
	return config
}

var gangMode = regexp.MustCompile(`(?m)^PreemptMode *=.*GANG`)

// suspends reports whether a preempted job may be suspended, and go on later.
func (b *Backend) suspends(ctx context.Context) bool { return gangMode.MatchString(b.config(ctx)) }

// maxArraySize is the most tasks that one array can have.
func (b *Backend) maxArraySize(ctx context.Context) int {
	const slurmDefault = 1001
	return arrayLimit(b.config(ctx), slurmDefault)
}

// arrayLimit reads the output of `scontrol show config`. An array must also fit under MaxJobCount.
func arrayLimit(config string, limit int) int {
	tighter := 1 << 30
	for line := range strings.Lines(config) {
		key, value, _ := strings.Cut(line, "=")
		value = strings.TrimSpace(value)
		if _, rest, found := strings.Cut(value, "max_array_tasks="); found {
			key = "MaxJobCount"
			value, _, _ = strings.Cut(rest, ",")
		}
		switch n, err := strconv.Atoi(value); {
		case err != nil:
		case strings.TrimSpace(key) == "MaxArraySize":
			limit = n
		case strings.TrimSpace(key) == "MaxJobCount":
			tighter = min(tighter, n/2)
		}
	}
	return max(1, min(limit, tighter))
}

// Vet implements backend.Backend.
func (*Backend) Vet(job *spec.Job) error {
	if _, err := directives(options(job, nil)); err != nil {
		return backend.Reject("%v", err)
	}
	return nil
}

// Check implements backend.Backend.
func (b *Backend) Check(ctx context.Context, job *spec.Job) error {
	known, err := b.installation(ctx)
	if errors.Is(err, exec.ErrNotFound) {
		return backend.Reject("Slurm's programs are not on the worker's PATH: run the worker on a login node")
	} else if err != nil {
		return err
	}
	var problems []string
	if value, set := job.Slurm.Sbatch["segment"]; set && value != "false" && !known.segment {
		problems = append(problems, fmt.Sprintf("slurm.sbatch.segment needs Slurm 24.05, and this cluster has %s; "+
			"leave it out with --set slurm.sbatch.segment=null", known.version))
	}
	switch runtime := known.container(job); {
	case runtime == spec.Pyxis && !known.pyxis && job.Slurm.Container == "":
		problems = append(problems, "image: this cluster has neither pyxis (srun --container-image) nor Apptainer; "+
			"leave the image out with --set image=null, or set slurm.container to apptainer if only the compute nodes have it")
	case runtime == spec.Pyxis && !known.pyxis:
		problems = append(problems, "slurm.container is pyxis, but this cluster's srun lacks that plugin; "+
			"use --set slurm.container=apptainer, or run without a container with --image none")
	case runtime == spec.Apptainer && !known.pyxis && usesPyxis(withoutTranslated(job.Slurm.Srun)),
		runtime == "" && !known.pyxis && usesPyxis(job.Slurm.Srun):
		problems = append(problems, "slurm.srun: this cluster's srun lacks the pyxis plugin, which the --container-* options need")
	}
	if err := backend.CheckLinks(job); err != nil {
		problems = append(problems, err.Error())
	}
	if err := b.Vet(job); err != nil {
		problems = append(problems, err.Error())
	}
	if problems != nil {
		return &backend.Rejection{Reason: strings.Join(problems, "; ")}
	}
	return nil
}

// Ping implements backend.Pinger.
func (*Backend) Ping(ctx context.Context) error {
	_, err := call(ctx, "", "sinfo", "--noheader", "--format=%P")
	return err
}

// container chooses the runtime for a job. It is empty for a job with no image.
func (s site) container(job *spec.Job) spec.Container {
	switch {
	case job.Image == "":
		return ""
	case job.Slurm.Container != "":
		return job.Slurm.Container
	case !s.pyxis && s.apptainer != "":
		return spec.Apptainer
	}
	return spec.Pyxis
}

func usesPyxis(srun []string) bool {
	for _, arg := range srun {
		if strings.HasPrefix(arg, "--container-") || strings.HasPrefix(arg, "--no-container-") {
			return true
		}
	}
	return false
}
