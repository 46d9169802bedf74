package slurm

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/trainyard/trainyard/internal/backend"
	"github.com/trainyard/trainyard/internal/runfolder"
	"github.com/trainyard/trainyard/internal/script"
)

// Split implements backend.Batcher: tasks that ask for the same allocation share a job array.
func (b *Backend) Split(ctx context.Context, tasks []backend.Task) [][]backend.Task {
	if len(tasks) == 1 {
		return [][]backend.Task{tasks}
	}
	var shapes []string
	byShape := map[string][]backend.Task{}
	for _, task := range tasks {
		shape := fmt.Sprint(options(task.Job, task.Exclude))
		if byShape[shape] == nil {
			shapes = append(shapes, shape)
		}
		byShape[shape] = append(byShape[shape], task)
	}
	var groups [][]backend.Task
	size := b.maxArraySize(ctx)
	for _, shape := range shapes {
		groups = slices.AppendSeq(groups, slices.Chunk(byShape[shape], size))
	}
	return groups
}

// Render implements backend.Backend. It shows the batch script with the job script in place of the line that reads it.
func (*Backend) Render(task backend.Task) (string, error) {
	head, err := header(backend.Batch{Name: backend.BatchName(task), Tasks: []backend.Task{task}}, site{}, nil)
	return head + "\n" + site{}.adapt(task).Text(), err
}

// Submit implements backend.Backend.
func (b *Backend) Submit(ctx context.Context, batch backend.Batch) ([]string, error) {
	known, err := b.installation(ctx)
	if err == nil && batch.Tasks[0].Job.Resources.GPUType != "" {
		known.gpuTypes, err = b.gpuTypes(ctx)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", backend.ErrNotSent, err)
	}
	if strings.Contains(string(batch.Run), `\`) {
		return nil, backend.Reject("Slurm can't write logs under a root with a backslash: choose another root")
	}
	batch.Tasks = slices.Clone(batch.Tasks)
	for i, task := range batch.Tasks {
		batch.Tasks[i] = known.adapt(task)
	}
	if err := backend.Install(batch.Tasks); err != nil {
		return nil, err
	}
	if err := link(batch); err != nil {
		return nil, fmt.Errorf("%w: %w", backend.ErrNotSent, err)
	}
	exclude := batch.Tasks[0].Exclude
	id, err := sbatch(ctx, batch, known, exclude)
	// Our own list of suspect nodes must never be why a job is refused.
	if _, rejected := errors.AsType[*backend.Rejection](err); rejected && len(exclude) > 0 {
		id, err = sbatch(ctx, batch, known, nil)
	}
	if err != nil {
		return nil, err
	}
	if len(batch.Tasks) == 1 {
		return []string{id}, nil
	}
	ids := make([]string, len(batch.Tasks))
	for i := range ids {
		ids[i] = id + "_" + strconv.Itoa(i)
	}
	return ids, nil
}

// link gives an array a folder in which each index leads to its attempt.
func link(batch backend.Batch) error {
	if len(batch.Tasks) == 1 {
		return nil
	}
	dir := batch.Run.Batch(batch.Name)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	for i, task := range batch.Tasks {
		if err := os.Symlink(string(task.Dir()), path.Join(dir, strconv.Itoa(i))); err != nil {
			return err
		}
	}
	return nil
}

// header is the top of a batch script. We own retries, so Slurm's are off.
func header(batch backend.Batch, known site, exclude []string) (string, error) {
	first := batch.Tasks[0]
	dir, logs := string(first.Dir()), ""
	list := append([]option{{"job-name", batch.Name, true}}, options(known.fit(first.Job), exclude)...)
	if n := len(batch.Tasks); n > 1 {
		dir, logs = batch.Run.Batch(batch.Name), "%a"
		list = append(list, option{"array", "0-" + strconv.Itoa(n-1), true})
	}
	lines, err := directives(append(list,
		option{"chdir", dir, true},
		option{"output", path.Join(strings.ReplaceAll(dir, "%", "%%"), logs, runfolder.LauncherLog), true},
		option{"open-mode", "append", true},
		option{"export", "ALL", true},
		option{"no-requeue", bare, true}))
	return "#!/bin/bash\n" + lines, err
}

var jobID = regexp.MustCompile(`(?m)^(\d+)(;\S+)?\s*$`)

func sbatch(ctx context.Context, batch backend.Batch, known site, exclude []string) (id string, err error) {
	text, err := header(batch, known, exclude)
	if err != nil {
		return "", backend.Reject("%v", err)
	}
	if len(batch.Tasks) == 1 {
		text += fmt.Sprintf(`. %s ty_launch "%s 0 $SLURM_JOB_ID"`, script.Quote(batch.Tasks[0].Path()), batch.Name)
	} else {
		text += fmt.Sprintf(`. %s/"$SLURM_ARRAY_TASK_ID"/%s ty_launch "%s $SLURM_ARRAY_TASK_ID ${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID"`,
			script.Quote(batch.Run.Batch(batch.Name)), runfolder.ScriptFile, batch.Name)
	}
	out, err := call(ctx, text+"\n", "sbatch", "--parsable")
	if err != nil {
		return "", classify(err)
	}
	match := jobID.FindStringSubmatch(out)
	if match == nil {
		return "", fmt.Errorf("sbatch printed no job id: %q", out)
	}
	return match[1], nil
}

// classify says what a failed sbatch means. Only a definite refusal proves that nothing was queued.
func classify(err error) error {
	exit, exited := errors.AsType[*exec.ExitError](err)
	switch {
	case said(err, "MaxSubmitJob", "GrpSubmitJob", "failed: Resource temporarily unavailable"):
		return fmt.Errorf("%w: %w", backend.ErrFull, err)
	case errors.Is(err, exec.ErrNotFound), said(err, "(connect failure)"):
		return fmt.Errorf("%w: %w", backend.ErrNotSent, err)
	case !exited || !exit.Exited() || said(err, transient...):
		return err
	case exit.ExitCode() == 255 || said(err, "submission failed: ", "nvalid", "unrecognized option", "mutually exclusive"):
		return backend.Reject("%v", err)
	}
	return fmt.Errorf("%w: %w", backend.ErrUnexplained, err)
}

// transient holds what sbatch says when the controller or the way to it is in trouble.
var transient = []string{
	"timed out", "Unable to contact", "Zero Bytes", "Connection re", "Communication", "Transport endpoint", "Broken pipe",
	"temporarily", "standby mode", "rate limit", "Protocol authentication", "Munge", "Unexpected message", "I/O error",
	"submissions disabled",
}
