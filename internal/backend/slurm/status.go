package slurm

import (
	"context"
	"errors"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"

	"github.com/trainyard/trainyard/internal/backend"
	"github.com/trainyard/trainyard/internal/verdict"
	"github.com/trainyard/trainyard/run"
)

// place is a task's position in a batch. Slurm reuses ids, so jobs are found by name.
type place struct {
	batch string
	index int
}

// queue lists the user's jobs in these handles' batches, including those that ended lately.
func queue(ctx context.Context, handles []backend.Handle) (map[place][]row, error) {
	out, err := call(ctx, "", "squeue", "--noheader", "--all", "--states=all", "--user="+strconv.Itoa(os.Getuid()), "--Format="+squeueFormat)
	if err != nil {
		return nil, err
	}
	ours := map[string]bool{}
	for _, handle := range handles {
		ours[handle.Batch] = true
	}
	rows := map[place][]row{}
	for r := range parseSqueue(out) {
		if ours[r.name] {
			rows[place{r.name, r.index}] = append(rows[place{r.name, r.index}], r)
		}
	}
	return rows, nil
}

// Status implements backend.Backend. It asks sacct only about jobs that have left the queue.
func (b *Backend) Status(ctx context.Context, handles []backend.Handle) (map[run.Token]backend.Status, error) {
	rows, err := queue(ctx, handles)
	if err != nil {
		return nil, err
	}
	statuses := make(map[run.Token]backend.Status, len(handles))
	var missing []backend.Handle
	for _, handle := range handles {
		found := rows[place{handle.Batch, handle.Index}]
		if len(found) == 0 {
			if handle.ID != "" {
				missing = append(missing, handle)
			}
			continue
		}
		// A wrapper around sbatch can queue a job twice. The handle names the copy that holds the claim.
		i := max(0, slices.IndexFunc(found, func(r row) bool { return r.id == handle.ID }))
		r := found[i]
		// Before 24.05, a job that ends in the grace time of its preemption is listed as if nothing had stopped it.
		if ends[r.state] == verdict.Exited && !epoch(r.preempted).IsZero() && !b.suspends(ctx) {
			r.state = "PREEMPTED"
		}
		statuses[handle.Token] = r.status()
	}
	if len(missing) > 0 {
		history(ctx, missing, rows, statuses)
	}
	blame(ctx, statuses)
	return statuses, nil
}

// history adds what accounting knows of jobs that are not in the queue.
func history(ctx context.Context, missing []backend.Handle, queued map[place][]row, statuses map[run.Token]backend.Status) {
	bases := map[string]bool{}
	for _, handle := range missing {
		base, _, _ := strings.Cut(handle.ID, "_")
		bases[base] = true
	}
	out, err := call(ctx, "", "sacct", "--noheader", "--parsable2", "--allocations",
		"--jobs="+strings.Join(slices.Sorted(maps.Keys(bases)), ","), "--format="+sacctFormat)
	if err != nil && !said(err, "accounting storage is disabled") && !errors.Is(err, exec.ErrNotFound) {
		for _, handle := range missing {
			statuses[handle.Token] = backend.Status{Phase: backend.Uncertain, Detail: err.Error()}
		}
		return
	}
	recorded, listed := map[string]row{}, map[string]bool{}
	for r := range parseSacct(out) {
		recorded[r.name+" "+r.id] = r
	}
	for where := range queued {
		listed[where.batch] = true
	}
	for _, handle := range missing {
		// Accounting lags, and keeps jobs that the controller lost as live for ever. Only an end counts.
		if status := recorded[handle.Batch+" "+handle.ID].status(); status.Phase == backend.Ended {
			statuses[handle.Token] = status
		} else if listed[handle.Batch] {
			// A waiting array task that is cancelled on its own just leaves its array.
			statuses[handle.Token] = backend.Status{End: verdict.Cancelled, Detail: "CANCELLED"}
		}
	}
}

// blame names the failed node of each job that ended in NODE_FAIL.
func blame(ctx context.Context, statuses map[run.Token]backend.Status) {
	var down []string
	for token, status := range statuses {
		if status.End != verdict.NodeFailure || len(status.Nodes) == 0 {
			continue
		}
		if len(status.Nodes) > 1 && down == nil {
			// Without an answer the log may still name the node.
			out, _ := call(ctx, "", "sinfo", "--all", "--noheader", "--Node", "--states=down,fail,no_respond", "--format=%N")
			down = append(strings.Fields(out), "")
		}
		if i := slices.IndexFunc(status.Nodes, func(node string) bool { return len(status.Nodes) == 1 || slices.Contains(down, node) }); i >= 0 {
			status.FailedNode = status.Nodes[i]
			statuses[token] = status
		}
	}
}

// Cancel implements backend.Backend. It cancels only ids that the queue shows under our names just now.
func (*Backend) Cancel(ctx context.Context, handles []backend.Handle) error {
	rows, err := queue(ctx, handles)
	if err != nil {
		return err
	}
	doomed := map[place]bool{}
	for _, handle := range handles {
		doomed[place{handle.Batch, handle.Index}] = true
	}
	indexes, spared := map[string][]string{}, map[string]bool{}
	for where, copies := range rows {
		for _, r := range copies {
			base, index, _ := strings.Cut(r.id, "_")
			if _, ended := ends[r.state]; ended {
				continue
			} else if doomed[where] {
				indexes[base] = append(indexes[base], index)
			} else {
				spared[base] = true
			}
		}
	}
	var args []string
	for base, tasks := range indexes {
		if !spared[base] {
			args = append(args, base)
			continue
		}
		// A list is one request to the controller, where each id would be one of its own.
		for some := range slices.Chunk(tasks, 1000) {
			args = append(args, base+"_["+strings.Join(some, ",")+"]")
		}
	}
	for some := range slices.Chunk(args, 200) {
		if _, err := call(ctx, "", "scancel", some...); err != nil && !said(err, "already completing", "Invalid job id") {
			return err
		}
	}
	return nil
}
