package verdict

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/trainyard/trainyard/run"
	"github.com/trainyard/trainyard/spec"
)

// End is the scheduler's word on how an attempt ended.
type End string

// The ends.
const (
	Exited      End = "exited"
	Cancelled   End = "cancelled"
	TimeLimit   End = "time-limit"
	Preempted   End = "preempted"
	NodeFailure End = "node-failure"
	OutOfMemory End = "out-of-memory"
	Lost        End = "lost"
	// OutOfStorage means that the job used more of its node's disk than it may.
	OutOfStorage End = "out-of-storage"
	// Rejected means that the submission was refused.
	Rejected End = "rejected"
	BadImage End = "bad-image"
	// BadSetup is a lasting fault around the job, such as a missing Secret or a deleted run folder.
	BadSetup End = "bad-setup"
)

// Stop is our own reason for ending an attempt, or empty.
type Stop string

// The stops.
const (
	StopCancel Stop = "cancel"
	StopHang   Stop = "hang"
	// StopEarly is early stopping.
	StopEarly Stop = "early"
	// StopTarget means that the campaign reached its target.
	StopTarget Stop = "target"
)

// Evidence is all that is known of an attempt that has ended.
type Evidence struct {
	Stop Stop `json:"stop,omitempty"`
	End  End  `json:"end"`
	// Detail is the scheduler's own text, already redacted.
	Detail   string `json:"detail,omitempty"`
	ExitCode *int   `json:"exit_code,omitempty"`
	// Signal is one that the job script received, such as TERM.
	Signal string `json:"signal,omitempty"`
	// Warned means that the checkpoint signal was sent.
	Warned bool `json:"warned,omitempty"`
	// Nodes holds the nodes' names by rank.
	Nodes      []string `json:"nodes,omitempty"`
	FailedNode string   `json:"failed_node,omitempty"`
	Findings   Findings `json:"findings,omitzero"`

	// The rest comes from the job.
	Checkpoint     bool          `json:"checkpoint,omitempty"`
	IgnoreExitCode bool          `json:"ignore_exit_code,omitempty"`
	Hang           time.Duration `json:"hang,omitempty"`
	TimeLimit      time.Duration `json:"time_limit,omitempty"`
}

// Verdict is how an attempt ended, and what that calls for.
type Verdict struct {
	State     run.State  `json:"state"`
	Class     run.Class  `json:"class,omitempty"`
	Action    run.Action `json:"action,omitempty"`
	Allowance Allowance  `json:"allowance,omitempty"`
	Reason    string     `json:"reason,omitempty"`
	Evidence  string     `json:"evidence,omitempty"`
	Advice    string     `json:"advice,omitempty"`
	// Node is the node to avoid. It is set only with the action Exclude, and only if the evidence names one.
	Node     string   `json:"node,omitempty"`
	Progress Progress `json:"progress,omitzero"`
	// Shared marks a permanent cause that a trial's params can't explain.
	Shared bool `json:"shared,omitempty"`
	// Signature is equal for the same cause in different trials.
	Signature string `json:"signature,omitempty"`
}

// Succeeded reports whether the attempt ended cleanly with every marker. It is cheap.
func (e Evidence) Succeeded() bool {
	f := e.Findings
	switch {
	case e.End != Exited, len(f.Missing) > 0, f.StoppedEarly:
		return false
	case e.Warned && f.Markers == 0, !e.Warned && e.Signal != "":
		return false // a program that traps a signal exits 0 just as one that has finished
	case e.Stop != "":
		// Our stop may have come too late, but only an end that owes it nothing shows that.
		return e.exitedZero() && e.Signal == "" && e.Stop != StopHang
	}
	return e.exitedZero() || e.IgnoreExitCode && !e.Warned
}

func (e Evidence) exitedZero() bool { return e.ExitCode != nil && *e.ExitCode == 0 }

// Judge weighs the evidence in this order: our own stop, the scheduler's word, the root cause in the logs,
// the exit code, the markers. Rules change between releases, so never call it from workflow code.
func Judge(e Evidence) Verdict {
	v := e.judge()
	v.Progress = e.Findings.Progress
	if v.State != run.Failed {
		return v
	}
	if v.Class == run.TimeLimit && v.Action == run.Resume && !e.Checkpoint {
		v.Action = run.Stop
	}
	return v.signed()
}

func (e Evidence) judge() Verdict {
	if e.Succeeded() {
		return Verdict{State: run.Succeeded}
	}
	switch e.Stop {
	case StopCancel:
		return Verdict{State: run.Cancelled, Action: run.Stop, Reason: "cancelled"}
	case StopEarly:
		return Verdict{State: run.Stopped, Class: run.EarlyStop, Action: run.Stop, Reason: "stopped early: other trials did better by this step"}
	case StopTarget:
		return Verdict{State: run.Stopped, Action: run.Stop, Reason: "stopped: the campaign reached its target"}
	case StopHang:
		return e.hung()
	}
	cause := e.Findings.Cause
	switch e.End {
	case Cancelled:
		return e.reported("cancelled")
	case TimeLimit:
		return e.reported("time-limit")
	case Preempted:
		return e.reported("preempted")
	case NodeFailure:
		return e.reported("node-failure")
	case OutOfMemory:
		if cause != nil && cause.Tier == tierUser {
			return e.caused(cause)
		}
		return e.reported("host-oom")
	case OutOfStorage:
		return e.failed(Diagnosis{
			Class: run.Disk, Action: run.Stop, Reason: "the job used more local storage than it may",
			Advice: "Write large files to $TRAINYARD_OUTPUT, or raise the limit that the evidence names.",
		}, e.detail())
	case Rejected:
		return e.quoting(e.reported("submit-rejected"))
	case BadImage:
		return e.quoting(e.reported("bad-image"))
	case BadSetup:
		return e.quoting(e.failed(Diagnosis{Class: run.SubmitRejected, Action: run.Stop, Shared: true, Reason: "the job could not be set up"}, e.detail()))
	case Lost:
		if account := e.Findings.Scheduler; account != nil {
			return e.caused(account)
		}
		if cause != nil && cause.conclusive() {
			return e.caused(cause)
		}
		return e.failed(Diagnosis{
			Class: run.Lost, Action: run.Retry,
			Reason: "the scheduler no longer knows the job, and it left no exit record",
		}, cmp.Or(e.detail(), e.Findings.LastLine))
	}
	return e.exited()
}

// conclusive reports whether the line alone would explain the end of a job.
func (c *Cause) conclusive() bool {
	return c.Tier == tierUser || c.Tier == tierRoot && !c.Stale && !c.Final
}

// hung blames a broken node or the user's own rule, if there is one. Any other error may have been caught
// long before, so it is only quoted.
func (e Evidence) hung() Verdict {
	reason := "the job printed nothing for " + spec.FormatDuration(e.Hang)
	evidence := e.Findings.LastLine
	if cause := e.Findings.Cause; cause != nil && !cause.Stale {
		if cause.hardware() || cause.Tier == tierUser {
			v := e.caused(cause)
			v.Reason += ", and then " + reason
			return v
		}
		evidence = cause.Line
	}
	return e.failed(Diagnosis{
		Class: run.Hang, Action: run.Retry, Reason: reason,
		Advice: "If start-up or saving a checkpoint takes that long, raise `hang`.",
	}, evidence)
}

// exited judges a job that the scheduler saw end by itself.
func (e Evidence) exited() Verdict {
	f, cause := e.Findings, e.Findings.Cause
	crashed := !e.exitedZero()
	switch {
	case f.Scheduler != nil:
		return e.caused(f.Scheduler)
	case e.Warned || f.StoppedEarly:
		if crashed && cause != nil && cause.conclusive() {
			return e.caused(cause)
		}
		if f.StoppedEarly && !e.Warned {
			return e.failed(Diagnosis{Class: run.TimeLimit, Action: run.Resume, Reason: diagnosis("stopped-early").Reason}, "")
		}
		return e.reported("time-limit")
	case cause != nil && cause.conclusive():
		return e.finished(e.caused(cause))
	case e.Signal != "":
		return e.unexplained("the job was stopped by SIG" + strings.TrimPrefix(e.Signal, "SIG"))
	case len(f.Missing) > 0 && (!crashed || e.IgnoreExitCode && cause == nil):
		return e.unmarked()
	case e.ExitCode != nil && (*e.ExitCode == 126 || *e.ExitCode == 127) && (cause == nil || !cause.Shared):
		return e.finished(e.failed(diagnosis("not-found"), f.LastLine))
	case cause != nil && !e.shellWentOn(cause):
		v := e.caused(cause)
		if v.Class == run.Unknown {
			v.Reason += " (" + e.exit() + ")"
		}
		return e.finished(v)
	}
	return e.finished(e.unexplained("the job failed with " + e.exit()))
}

// shellWentOn reports whether a missing command was not the end: that would have been the last line, or exit code 127.
func (e Evidence) shellWentOn(cause *Cause) bool {
	return strings.HasSuffix(cause.Line, "command not found") && cause.Line != e.Findings.LastLine && (e.ExitCode == nil || *e.ExitCode != 127)
}

// exit describes the exit code, and the signal that a shell would have meant by it.
func (e Evidence) exit() string {
	if e.ExitCode == nil {
		return "no exit code"
	}
	text := fmt.Sprintf("exit code %d", *e.ExitCode)
	if name := unix.SignalName(syscall.Signal(*e.ExitCode - 128)); *e.ExitCode > 128 && name != "" {
		text += ", " + name
	}
	return text
}

func (e Evidence) unexplained(reason string) Verdict {
	advice := "Read the logs with `trainyard logs`. If the cause is a passing one, set `retry.failures`."
	if e.ExitCode != nil && *e.ExitCode == 128+int(syscall.SIGKILL) {
		advice = diagnosis("killed").Advice
	}
	return e.failed(Diagnosis{Class: run.Unknown, Action: run.Retry, Allowance: Failures, Reason: reason, Advice: advice},
		cmp.Or(e.Findings.LastLine, e.detail()))
}

func (e Evidence) unmarked() Verdict {
	missing := e.Findings.Missing
	reason := fmt.Sprintf("the job ended with %s, but no line of %s matches `%s`", e.exit(), missing[0].Stream, missing[0].Pattern)
	if !missing[0].Written {
		reason += fmt.Sprintf(": the %s file is missing", missing[0].Stream)
	}
	if len(missing) > 1 {
		reason += fmt.Sprintf(" (%d markers are missing in all)", len(missing))
	}
	evidence := e.Findings.LastLine
	if cause := e.Findings.Cause; cause != nil && !cause.Stale {
		evidence = cause.Line
	}
	return e.failed(Diagnosis{
		Class: run.MissingMarker, Action: run.Retry, Allowance: Failures, Reason: reason,
		Advice: "If training did finish, check the pattern under `success` and its stream.",
	}, evidence)
}

// finished adds that the failure came after every success marker, if it did.
func (e Evidence) finished(v Verdict) Verdict {
	if e.Findings.Markers > 0 && len(e.Findings.Missing) == 0 {
		v.Reason = "training had finished, but then " + v.Reason
		v.Advice = "If only the shutdown failed, set `success.ignore_exit_code`."
	}
	return v
}

// reported gives the verdict of a built-in rule whose cause the scheduler reported, with the log's line for it, if any.
func (e Evidence) reported(rule string) Verdict {
	d, evidence, node := diagnosis(rule), e.detail(), e.FailedNode
	for _, cause := range []*Cause{e.Findings.Cause, e.Findings.Scheduler} {
		if cause != nil && cause.Class == d.Class {
			evidence, node = cause.Line, cmp.Or(node, e.blamed(cause))
		}
	}
	if node == "" && len(e.Nodes) == 1 {
		node = e.Nodes[0]
	}
	return e.failed(d, evidence).on(node)
}

func (e Evidence) caused(cause *Cause) Verdict {
	return e.failed(cause.Diagnosis, cause.Line).on(e.blamed(cause))
}

// blamed gives the node that a line names, or else the one whose log had it.
func (e Evidence) blamed(cause *Cause) string {
	switch {
	case cause.Node != "" && (len(e.Nodes) == 0 || slices.Contains(e.Nodes, cause.Node)):
		return cause.Node
	case cause.Rank >= 0 && cause.Rank < len(e.Nodes):
		return e.Nodes[cause.Rank]
	case len(e.Nodes) == 1:
		return e.Nodes[0]
	}
	return e.FailedNode
}

func (e Evidence) failed(d Diagnosis, evidence string) Verdict {
	if d.Name == "cancelled" {
		return e.quoting(Verdict{State: run.Cancelled, Action: run.Stop, Reason: d.Reason, Evidence: evidence})
	}
	if d.Name == "time-limit" && e.TimeLimit > 0 {
		d.Reason += " of " + spec.FormatDuration(e.TimeLimit)
	}
	if d.Class == run.TimeLimit && d.Tier != tierUser && e.Checkpoint {
		d.Advice = "Check that a checkpoint is saved, and `checkpoint.marker` printed, within each attempt."
	}
	return Verdict{
		State: run.Failed, Class: d.Class, Action: d.Action, Allowance: d.Allowance, Shared: d.Shared,
		Reason: d.Reason, Evidence: evidence, Advice: d.Advice,
	}
}

// detail is the scheduler's text on one line.
func (e Evidence) detail() string {
	return excerpt(strings.Join(strings.Fields(e.Detail), " "), 0, func(text string) string { return text })
}

func (e Evidence) quoting(v Verdict) Verdict {
	if detail := e.detail(); detail != "" {
		v.Reason += ": " + detail
	}
	return v
}

func (v Verdict) on(node string) Verdict {
	if v.Action == run.Exclude && node != "" {
		v.Node, v.Reason = node, v.Reason+" ("+node+")"
	}
	return v
}

// particular finds what differs between trials with one cause: rank prefixes, paths and numbers.
var particular = regexp.MustCompile(`\[\w+\]: ?|\S*/\S*|\d+`)

func (v Verdict) signed() Verdict {
	text := strings.TrimLeft(particular.ReplaceAllString(v.Evidence, ""), ": ")
	v.Signature = string(v.Class) + "-" + digest(cmp.Or(text, v.Reason))[:8]
	return v
}
