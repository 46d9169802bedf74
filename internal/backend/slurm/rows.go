package slurm

import (
	"iter"
	"strconv"
	"strings"
	"time"

	"github.com/trainyard/trainyard/internal/backend"
	"github.com/trainyard/trainyard/internal/hostlist"
	"github.com/trainyard/trainyard/internal/verdict"
)

// Slurm escapes nothing, so free text goes last. Our own names hold no separator.
const (
	squeueFormat = "ArrayJobID:|,ArrayTaskID:|,State:|,exit_code:|,StartTime:|,EndTime:|,PreemptTime:|,NodeList:|,Name:|,Reason:"
	sacctFormat  = "JobID,State,ExitCode,Start,End,NodeList,JobName"
)

// row is one job, or one task of an array, as squeue or sacct prints it.
type row struct {
	id    string
	index int

	name, state, detail     string
	exit, start, end, nodes string
	// preempted is when the job was chosen for preemption. Only squeue has it.
	preempted string
}

// ends lists the final states. Any other, known or not, means that the job lives.
var ends = map[string]verdict.End{
	"COMPLETED":     verdict.Exited,
	"FAILED":        verdict.Exited,
	"CANCELLED":     verdict.Cancelled,
	"TIMEOUT":       verdict.TimeLimit,
	"DEADLINE":      verdict.TimeLimit,
	"OUT_OF_MEMORY": verdict.OutOfMemory,
	"NODE_FAIL":     verdict.NodeFailure,
	"BOOT_FAIL":     verdict.NodeFailure,
	"PREEMPTED":     verdict.Preempted,
}

func (r row) status() backend.Status {
	status := backend.Status{ID: r.id}
	end, ended := ends[r.state]
	switch {
	case r.state == "PENDING" || strings.HasPrefix(r.state, "REQUEUE"):
		status.Phase = backend.Queued
		if r.detail != "None" {
			status.Detail = r.detail
		}
		return status
	case r.state == "CONFIGURING" || r.state == "SUSPENDED" || r.state == "STOPPED":
		status.Phase, status.Detail = backend.Queued, r.state
		return status
	case ended:
		status.Phase, status.End, status.Ended = backend.Ended, end, epoch(r.end)
		status.Detail = r.state
		if strings.HasPrefix(r.detail, r.state) {
			status.Detail = r.detail
		}
		// Other endings show 0:0, which says nothing of the program.
		if end == verdict.Exited {
			status.ExitCode = exitCode(r.exit, r.state == "FAILED")
		}
	default:
		status.Phase = backend.Running
		status.Shell = "srun --overlap --pty --jobid=" + r.id + " bash"
		if strings.Contains(r.id, "_") {
			status.Shell = "srun --overlap --pty --jobid=$(squeue -h -o %A -j " + r.id + ") bash"
		}
	}
	if r.nodes != "" && r.nodes != "None assigned" {
		status.Nodes, status.Started = hostlist.Expand(r.nodes), epoch(r.start)
	}
	return status
}

// exitCode reads "CODE:SIGNAL", or the raw wait status that squeue printed before 23.02.
func exitCode(text string, failed bool) *int {
	codeText, signalText, paired := strings.Cut(text, ":")
	code, err := strconv.Atoi(codeText)
	signal, _ := strconv.Atoi(signalText)
	if !paired {
		code, signal = code>>8&0xff, code&0x7f
	}
	if signal != 0 {
		code = 128 + signal
	}
	if err != nil || (failed && code == 0) {
		return nil
	}
	return &code
}

func epoch(text string) time.Time {
	seconds, err := strconv.ParseInt(text, 10, 64)
	if err != nil || seconds <= 0 {
		return time.Time{}
	}
	return time.Unix(seconds, 0)
}

// parseSqueue skips lines that are not whole rows, such as the pieces of a name with a line break.
func parseSqueue(out string) iter.Seq[row] {
	return func(yield func(row) bool) {
		for line := range strings.Lines(out) {
			f := strings.SplitN(strings.TrimSpace(line), "|", 10)
			if len(f) < 10 {
				continue
			}
			r := row{id: f[0], state: f[2], exit: f[3], start: f[4], end: f[5], preempted: f[6], nodes: f[7], name: f[8], detail: f[9]}
			if !r.each(f[1], yield) {
				return
			}
		}
	}
}

func parseSacct(out string) iter.Seq[row] {
	return func(yield func(row) bool) {
		for line := range strings.Lines(out) {
			f := strings.SplitN(strings.TrimSpace(line), "|", 7)
			if len(f) < 7 {
				continue
			}
			base, tasks, _ := strings.Cut(f[0], "_")
			state, _, _ := strings.Cut(f[1], " ")
			if !(row{id: base, state: state, detail: f[1], exit: f[2], start: f[3], end: f[4], nodes: f[5], name: f[6]}).each(tasks, yield) {
				return
			}
		}
	}
}

// each yields the row once for every task that it stands for: waiting tasks share a row, as in "[3-9,20%2]".
func (r row) each(tasks string, yield func(row) bool) bool {
	if tasks == "" || tasks == "N/A" {
		return yield(r)
	}
	base := r.id
	tasks, _, _ = strings.Cut(strings.Trim(tasks, "[]"), "%")
	for index := range hostlist.Numbers(tasks) {
		r.id, r.index = base+"_"+strconv.Itoa(index), index
		if !yield(r) {
			return false
		}
	}
	return true
}
