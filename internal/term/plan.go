package term

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"
	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/trainyard/trainyard/internal/snapshot"
	"github.com/trainyard/trainyard/internal/sweep"
	"github.com/trainyard/trainyard/run"
	"github.com/trainyard/trainyard/spec"
)

// Outline says what a job file would run. It shows the swept axes, so that a list meant as a value is noticed.
func (s *Screen) Outline(title string, template *spec.Template, plan *sweep.Plan) {
	job := template.Base()
	what := job.Resources.String()
	if template.IsCampaign() {
		if template.Varies("resources") {
			what = "varying size"
		}
		what = fmt.Sprintf("%s of %s", english.Plural(plan.Accepted, "trial", ""), what)
	}
	s.Prose("%s on %s: %s", s.Paint(Bold, title), Clean(template.Cluster), Clean(what))
	for _, axis := range template.Axes() {
		s.Field("Sweeps", Clean(axis.Name+": "+describeAxis(axis)))
	}
	if plan.Rejected > 0 {
		s.Field("Points", fmt.Sprintf("%d, of which %d are accepted and %d rejected", plan.Points, plan.Accepted, plan.Rejected))
	}
}

func describeAxis(axis spec.Axis) string {
	const most = 8
	switch r := axis.Range; {
	case r != nil && r.Log:
		return fmt.Sprintf("%s to %s, on a log scale", run.Number(r.Low), run.Number(r.High))
	case r != nil:
		return fmt.Sprintf("%s to %s", run.Number(r.Low), run.Number(r.High))
	case len(axis.Values) > most:
		return fmt.Sprintf("%s, … (%d values)", strings.Join(axis.Values[:most], ", "), len(axis.Values))
	}
	return strings.Join(axis.Values, ", ")
}

// Code says what was frozen.
func (s *Screen) Code(code snapshot.Snapshot) {
	if code.Digest == "" {
		return
	}
	text := english.Plural(code.Files, "file", "") + ", " + humanize.IBytes(uint64(code.Bytes))
	if code.Commit != "" {
		if text += fmt.Sprintf(", at %.8s", code.Commit); code.Dirty {
			text += " with uncommitted changes"
		}
	}
	s.Field("Code", text)
	if len(code.LeftOut) > 0 {
		s.Field("Left out", Clean(strings.Join(code.LeftOut, ", "))+" (ignored; `links` reaches one from the job)")
	}
}

// Plan prints the cost and the rejections, and the points too unless there are very many.
func (s *Screen) Plan(template *spec.Template, plan *sweep.Plan, allPoints bool) {
	const mostPoints = 200
	s.Outline(template.Name, template, plan)
	switch {
	case plan.Unbounded:
		s.Field("GPU-hours", "no limit: set resources.time")
	case plan.Endless:
		s.Field("GPU-hours", "at most "+hours(plan.GPUHours)+" for first attempts, and no limit after them: set checkpoint.max_time")
	case plan.MostGPUHours > plan.GPUHours:
		s.Field("GPU-hours", fmt.Sprintf("at most %s for first attempts, and %s in all", hours(plan.GPUHours), hours(plan.MostGPUHours)))
	case plan.GPUHours > 0:
		s.Field("GPU-hours", "at most "+hours(plan.GPUHours))
	}
	if template.IsCampaign() && !plan.Adaptive && (plan.Points <= mostPoints || allPoints) {
		s.points(template, plan)
		return
	}
	for _, reason := range plan.Reasons {
		s.rejection(reason)
	}
	switch {
	case !template.IsCampaign():
		s.Field("Params", params(run.Status{Params: template.Base().Params}, false))
	case plan.Adaptive:
		s.Field("Search", "each point is chosen from the results so far")
	default:
		s.Line("\n%s", s.Paint(Faint, fmt.Sprintf("Add --all, or --json, to list the %d points.", plan.Points)))
	}
}

func (s *Screen) rejection(reason sweep.Reason) {
	s.Field("Rejected", Clean(fmt.Sprintf("%s, as in: %s", english.Plural(reason.Count, "point", ""), reason.Example)))
}

// points lists the accepted points, and then the rejected ones under their reason, which is said once.
func (s *Screen) points(template *spec.Template, plan *sweep.Plan) {
	names := sweptNames(template, plan)
	var accepted [][]Cell
	rejected := map[int][][]Cell{}
	for entry := range plan.All() {
		values, row := template.Params(entry.Point), Cells(fmt.Sprint(entry.Number))
		for _, name := range names {
			row = append(row, Cell{Text: cmp.Or(values[name], "-")})
		}
		if entry.Rejected == "" {
			accepted = append(accepted, row)
		} else {
			constraint := template.Failed(entry.Point)
			row[0] = Cell{Text: "✗", Style: Red}
			rejected[constraint] = append(rejected[constraint], row)
		}
	}
	header := s.fitHeader(append([]string{"TRIAL"}, names...))
	if accepted != nil {
		s.Line("")
		s.Table(header, accepted)
	}
	// The reasons are in the order of their constraints.
	for i, constraint := range slices.Sorted(maps.Keys(rejected)) {
		s.Line("")
		s.rejection(plan.Reasons[i])
		s.Table(header, rejected[constraint])
	}
}

// sweptNames lists the swept params that have a value at any point, in the order of their axes.
func sweptNames(template *spec.Template, plan *sweep.Plan) []string {
	var seen, names []string
	for entry := range plan.All() {
		for name := range template.EachParam(entry.Point) {
			if !slices.Contains(seen, name) {
				seen = append(seen, name)
			}
		}
	}
	for _, axis := range template.Axes() {
		swept := run.Status{Axes: []string{axis.Name}}
		for _, name := range seen {
			if swept.Swept(name) {
				names = append(names, name)
			}
		}
	}
	return names
}

// fitHeader shortens titles that would overflow the terminal, as long as they stay distinct: first to the last part
// of each dotted name, and then by cutting their ends. The outline has them in full.
func (s *Screen) fitHeader(titles []string) []string {
	const shortest = 8
	fits := func() bool { return s.Width == 0 || ansi.StringWidth(strings.Join(titles, "  ")) <= s.Width }
	shorten := func(cut func(title string) string) {
		for i, title := range titles {
			alike := func(other string) bool { return other != title && cut(other) == cut(title) }
			if !slices.ContainsFunc(titles, alike) {
				titles[i] = cut(title)
			}
		}
	}
	if !fits() {
		shorten(func(title string) string { return title[strings.LastIndex(title, ".")+1:] })
	}
	for width := s.Width; width >= shortest && !fits(); width-- {
		shorten(func(title string) string { return ansi.Truncate(title, width, "…") })
	}
	return titles
}
