package term

import (
	"fmt"
	"strings"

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
	s.Line("%s on %s: %s", s.Paint(Bold, title), Clean(template.Cluster), Clean(what))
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
		s.Field("GPU-hours", hours(plan.GPUHours)+" for first attempts, and no limit after them: set checkpoint.max_time")
	case plan.MostGPUHours > plan.GPUHours:
		s.Field("GPU-hours", fmt.Sprintf("at most %s, or %s if every retry is used", hours(plan.GPUHours), hours(plan.MostGPUHours)))
	case plan.GPUHours > 0:
		s.Field("GPU-hours", "at most "+hours(plan.GPUHours))
	}
	for _, reason := range plan.Reasons {
		s.Field("Rejected", Clean(fmt.Sprintf("%s, as in: %s", english.Plural(reason.Count, "point", ""), reason.Example)))
	}
	switch {
	case !template.IsCampaign():
		s.Field("Params", params(run.Status{Params: template.Base().Params}, false))
	case plan.Adaptive:
		s.Field("Search", "each point is chosen from the results so far")
	case plan.Points > mostPoints && !allPoints:
		s.Line("\n%s", s.Paint(Faint, fmt.Sprintf("Add --all, or --json, to list the %d points.", plan.Points)))
	default:
		s.Line("")
		s.points(template, plan)
	}
}

// points lists the accepted points as a table, and each rejected one with its reason.
func (s *Screen) points(template *spec.Template, plan *sweep.Plan) {
	var swept run.Status
	for _, axis := range template.Axes() {
		swept.Axes = append(swept.Axes, axis.Name)
	}
	header := []string{"TRIAL"}
	var rows [][]Cell
	var rejected []sweep.Entry
	for entry := range plan.All() {
		if entry.Rejected != "" {
			rejected = append(rejected, entry)
			continue
		}
		values := template.Params(entry.Point)
		if rows == nil {
			for name := range template.EachParam(entry.Point) {
				if swept.Swept(name) {
					header = append(header, name)
				}
			}
		}
		row := Cells(fmt.Sprint(entry.Number))
		for _, name := range header[1:] {
			row = append(row, Cell{Text: values[name]})
		}
		rows = append(rows, row)
	}
	s.Table(header, rows)
	for _, entry := range rejected {
		swept.Params = template.Params(entry.Point)
		s.Line("\n%s %s", s.Paint(Red, "rejected"), params(swept, true))
		s.Field("Why", Clean(entry.Rejected))
	}
}
