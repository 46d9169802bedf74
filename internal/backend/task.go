package backend

import (
	"errors"
	"fmt"
	"os"
	"path"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/trainyard/trainyard/internal/runfolder"
	"github.com/trainyard/trainyard/internal/script"
	"github.com/trainyard/trainyard/internal/snapshot"
	"github.com/trainyard/trainyard/run"
	"github.com/trainyard/trainyard/spec"
)

// Task is an attempt that is ready to be submitted.
type Task struct {
	// Script has the paths of the worker's disk. A backend whose jobs can't see that disk replaces them.
	script.Script
	Run  runfolder.Run
	Code runfolder.Code
	// Exclude lists nodes to keep off.
	Exclude []string
	Secrets map[string]string
}

// NewTask describes an attempt of a run's job. trial is 0 for a lone job.
func NewTask(folder runfolder.Run, manifest *runfolder.Manifest, job *spec.Job, trial, attempt int) Task {
	task := Task{
		Run:     folder,
		Code:    manifest.Code,
		Job:     job,
		ID:      manifest.Template.ID,
		Attempt: attempt,
		Token:   run.NewToken(manifest.Nonce, trial, attempt),
		Folder:  folder.Job(trial),
		Output:  manifest.OutputOf(job, folder.Job(trial)),
		Start:   manifest.Code.Start,
		Env:     manifest.Env,
	}
	if trial > 0 {
		task.ID = task.ID.Trial(trial)
	}
	if manifest.Code.Digest != "" {
		task.Snapshot = snapshot.Dir(folder.Root(), manifest.Code.Digest)
	}
	return task
}

// BatchName makes a name for a batch that starts with this task. It is a DNS label of at most 48 characters.
func BatchName(first Task) string {
	campaign, _ := first.ID.Split()
	return run.Slug(string(campaign), 37) + "-" + run.Nonce()
}

// Install writes each task's script and secrets to its folder, for a cluster that shares the worker's disk.
func Install(tasks []Task) error {
	var group errgroup.Group
	group.SetLimit(16) // a network file system answers slowly, but in parallel
	for _, task := range tasks {
		group.Go(task.install)
	}
	if err := group.Wait(); err != nil {
		return fmt.Errorf("%w: %w", ErrNotSent, err)
	}
	return nil
}

func (t Task) install() error {
	if err := os.MkdirAll(string(t.Dir()), 0o755); err != nil {
		return err
	}
	if t.Output == t.Folder.Output() {
		_ = os.Mkdir(t.Output, 0o755) // this only spares the script a process
	}
	if len(t.Secrets) > 0 {
		if err := replace(t.Dir().File(runfolder.SecretsFile), script.Secrets(t.Secrets), 0o600); err != nil {
			return err
		}
	}
	return replace(t.Path(), []byte(t.Text()), 0o644)
}

// replace swaps a file in whole, since a job from an earlier submission could be reading it.
// It does not sync: a thousand of those would take longer than the submission.
func replace(name string, data []byte, mode os.FileMode) error {
	if err := os.WriteFile(name+".new", data, mode); err != nil {
		return err
	}
	return os.Rename(name+".new", name)
}

// Environment is the little that a scheduler's programs, and so its jobs, get of the worker's environment.
func Environment(also ...string) []string {
	var env []string
	for _, name := range append([]string{"PATH", "HOME", "USER", "LOGNAME", "LANG"}, also...) {
		if value, ok := os.LookupEnv(name); ok {
			env = append(env, name+"="+value)
		}
	}
	return env
}

// CheckLinks confirms that the cluster's disk has what the job links to.
func CheckLinks(job *spec.Job) error {
	var missing []string
	for _, link := range job.Links {
		if _, err := os.Stat(path.Join(job.Code.Dir, link)); errors.Is(err, os.ErrNotExist) {
			missing = append(missing, path.Join(job.Code.Dir, link))
		}
	}
	if missing != nil {
		return &Rejection{"links: the cluster has no " + strings.Join(missing, ", ") + "; links need a disk that is shared with it"}
	}
	return nil
}
