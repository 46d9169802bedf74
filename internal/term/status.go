package term

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/trainyard/trainyard/run"
)

// Status tells a run's whole story.
func (s *Screen) Status(status run.Status, link string) {
	s.headline(status)
	if status.Counts != nil {
		s.campaign(status)
	} else {
		s.Field("Params", params(status, false))
		s.job(status)
		s.Field("Workdir", Clean(status.Workdir))
	}
	var excluded []string
	for _, e := range status.Excluded {
		if e.Until.After(s.Now()) {
			excluded = append(excluded, fmt.Sprintf("%s (%s, for %s more)", e.Node, e.Class, roughly(e.Until.Sub(s.Now()))))
		}
	}
	s.Field("Avoiding", Clean(strings.Join(excluded, ", ")))
	s.Field("UI", link)
	for _, attempt := range status.Attempts {
		if len(status.Attempts) == 1 && strings.HasPrefix(status.Reason, attempt.Reason) {
			attempt.Reason, attempt.Evidence = "", "" // said above
		}
		s.attempt(attempt)
	}
}

// Verdict says in brief how a run ended, and what to do next.
func (s *Screen) Verdict(status run.Status, link string) {
	s.headline(status)
	if status.Counts != nil {
		s.campaign(status)
		s.Field("Results", "trainyard results "+string(status.ID))
	} else {
		s.job(status)
		if status.State == run.Failed && status.Last() != nil && !status.Last().Started.IsZero() {
			s.Field("Logs", "trainyard logs "+string(status.ID))
		}
	}
	s.Field("UI", link)
}

func (s *Screen) headline(status run.Status) {
	state := string(status.State)
	if status.Class != "" && status.Counts == nil {
		state += " (" + string(status.Class) + ")"
	}
	when := ""
	if status.State.Ended() && !status.Started.IsZero() {
		when = " after " + s.between(status.Started, status.Ended)
	} else if !status.Started.IsZero() {
		when = ", started " + s.between(status.Started, status.Ended) + " ago"
	}
	style := styleOf(status.State)
	s.Line("%s %s %s on %s%s", s.Paint(style, mark(status.State)), s.Paint(Bold, string(status.ID)), s.Paint(style, state), Clean(status.Cluster), when)
	s.Field("Why", Clean(status.Reason))
}

func (s *Screen) job(status run.Status) {
	if last := status.Last(); last != nil && status.State.Ended() && !strings.Contains(status.Reason, last.Evidence) {
		s.Field("Evidence", Clean(last.Evidence))
	}
	s.Field("Try", Clean(status.Advice))
	s.Field("Metrics", metrics(status.Metrics))
	if status.GPUHours > 0 {
		s.Field("GPU-hours", hours(status.GPUHours))
	}
	s.Field("Output", Clean(status.Output))
}

func (s *Screen) attempt(a run.Attempt) {
	state := string(a.State)
	if a.Class != "" {
		state += " (" + string(a.Class) + ")"
	}
	s.Line("\nAttempt %d %s", a.Number, s.Paint(styleOf(a.State), state))
	s.Field("Where", Clean(where(a)))
	switch {
	case a.Submitted.IsZero():
	case a.Started.IsZero():
		s.Field("Time", "queued "+s.between(a.Submitted, a.Ended))
	default:
		s.Field("Time", fmt.Sprintf("queued %s, ran %s", s.between(a.Submitted, a.Started), s.between(a.Started, a.Ended)))
	}
	s.Field("Why", Clean(a.Reason))
	s.Field("Evidence", Clean(a.Evidence))
	if a.Shell != "" {
		s.Line("  %s%s", s.Paint(Faint, "Shell     "), Clean(a.Shell))
	}
}

// where names an attempt's job and its first few nodes.
func where(a run.Attempt) string {
	const most = 4
	if a.BackendID == "" {
		return ""
	}
	text := "job " + a.BackendID
	if len(a.Nodes) > 0 {
		text += " on " + strings.Join(a.Nodes[:min(len(a.Nodes), most)], ", ")
	}
	if len(a.Nodes) > most {
		text += fmt.Sprintf(" and %d more", len(a.Nodes)-most)
	}
	return text
}

func (s *Screen) campaign(status run.Status) {
	s.Field("Trials", s.counts(status.Counts))
	if !status.State.Ended() {
		s.Field("Parallel", fmt.Sprint(status.Parallel))
	}
	s.Field("Best", best(status))
	if spent := hours(status.GPUHours); status.Budget > 0 {
		s.Field("GPU-hours", spent+" of "+hours(status.Budget))
	} else if status.GPUHours > 0 {
		s.Field("GPU-hours", spent)
	}
	for _, failure := range status.Failures {
		s.Field("Failed", describeFailure(failure))
	}
	s.Field("Folder", Clean(status.Folder))
}

func (s *Screen) counts(n *run.Counts) string {
	var parts []string
	for _, count := range []struct {
		state run.State
		n     int
	}{
		{run.Succeeded, n.Succeeded}, {run.Failed, n.Failed}, {run.Stopped, n.Stopped}, {run.Cancelled, n.Cancelled},
		{run.Running, n.Running}, {run.Queued, n.Queued}, {run.Pending, n.Pending},
	} {
		if count.n > 0 {
			parts = append(parts, s.Paint(styleOf(count.state), fmt.Sprint(count.n, " ", count.state)))
		}
	}
	if n.Rejected > 0 {
		parts = append(parts, english.Plural(n.Rejected, "point", "")+" rejected")
	}
	return strings.Join(parts, ", ")
}

func best(status run.Status) string {
	if status.Best == nil {
		return ""
	}
	goal := status.Goal.Metric
	return Clean(fmt.Sprintf("%s: %s %s", status.Best.ID, goal, status.Best.Metrics[goal])) + " with " + params(*status.Best, true)
}

func describeFailure(f run.Failure) string {
	return Clean(fmt.Sprintf("%s (%s): %s", f.ID, f.Class, f.Reason))
}

func params(status run.Status, sweptOnly bool) string {
	var words []string
	for _, name := range slices.Sorted(maps.Keys(status.Params)) {
		if !sweptOnly || status.Swept(name) {
			words = append(words, name+"="+status.Params[name])
		}
	}
	return Clean(strings.Join(words, " "))
}

func metrics(values run.Metrics) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(values)) {
		parts = append(parts, name+" "+values[name].String())
	}
	return Clean(strings.Join(parts, ", "))
}

func hours(gpuHours float64) string {
	if gpuHours >= 100 {
		return fmt.Sprintf("%.0f", gpuHours)
	}
	return fmt.Sprintf("%.3g", gpuHours)
}
