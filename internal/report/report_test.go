package report_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/trainyard/trainyard/internal/report"
	"github.com/trainyard/trainyard/internal/store"
	"github.com/trainyard/trainyard/internal/testlab"
	"github.com/trainyard/trainyard/internal/testlab/browser"
	"github.com/trainyard/trainyard/run"
)

var start = time.Date(2026, 3, 2, 9, 0, 0, 0, time.UTC)

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %v\nwant %v", got, want)
	}
}

// campaign has ranked trials, in which trial n has loss n and size 5n, and ran for an hour on one GPU.
func campaign(trials int) *report.Report {
	r := &report.Report{Written: start.Add(48 * time.Hour), Curves: map[run.ID]report.Curves{}, Status: run.Status{
		ID: "c", Kind: run.KindCampaign, State: run.Running, Started: start, Axes: []string{"size"},
		Goal: run.Goal{Metric: "loss"}, Counts: &run.Counts{Total: trials, Succeeded: trials},
	}}
	for n := 1; n <= trials; n++ {
		id, began := run.ID("c").Trial(n), start.Add(time.Duration(n)*time.Minute)
		r.Curves[id] = report.Curves{"loss": {{Step: 1, Value: 9}, {Step: 2, Value: float64(n)}}}
		r.Trials = append(r.Trials, run.Status{
			ID: id, Kind: run.KindJob, State: run.Succeeded, GPUHours: 1,
			Params: map[string]string{"size": strconv.Itoa(5 * n)}, Metrics: run.Metrics{"loss": run.Number(n)},
			Attempts: []run.Attempt{{Number: 1, State: run.Succeeded, Submitted: start, Started: began, Ended: began.Add(time.Hour), GPUHours: 1}},
		})
	}
	return r
}

type page struct {
	*testing.T
	browser *browser.Browser
}

func (p page) open(r *report.Report) {
	p.Helper()
	path := filepath.Join(p.TempDir(), "report.html")
	testlab.Must(p.T, store.WriteWith(path, 0o644, r.Write))
	p.browser.Requests, p.browser.Errors = nil, nil
	testlab.Must(p.T, p.browser.Open(path))
	p.Cleanup(func() {
		if len(p.browser.Errors) > 0 || len(p.browser.Requests) != 1 {
			p.Errorf("errors %q, requests %q", p.browser.Errors, p.browser.Requests)
		}
	})
}

// texts runs a statement, and gives the text of each element that matches.
func (p page) texts(statement, selector string) (texts []string) {
	p.Helper()
	testlab.Must(p.T, p.browser.Eval(fmt.Sprintf("%s; [...document.querySelectorAll(%q)].map((e) => e.textContent)", statement, selector), &texts))
	return texts
}

func (p page) shows(statement, selector, want string) {
	p.Helper()
	if got := p.texts(statement, selector); !slices.ContainsFunc(got, func(text string) bool { return strings.Contains(text, want) }) {
		p.Errorf("no %q in %s: %q", want, selector, got)
	}
}

func TestInChromium(t *testing.T) {
	chromium, err := browser.Start(testlab.Program(t, "chromium"))
	testlab.Must(t, err)
	t.Cleanup(func() { testlab.Must(t, chromium.Close()) })
	for name, test := range map[string]func(page){
		"text stays text": textStaysText, "the table sorts": tableSorts, "GPU-hours": gpuHours, "every shape": everyShape,
	} {
		t.Run(name, func(t *testing.T) { test(page{t, chromium}) })
	}
}

func textStaysText(p page) {
	const hostile = `</script></title><img src=x onerror="document.title='run'"><!--<script>'"&amp;{{.}}` + "\u2028é"
	r := campaign(3)
	r.Status.Name, r.Status.Reason, r.Status.Axes, r.NoCurves = hostile, hostile, []string{hostile, "__proto__"}, hostile
	r.Rerun = report.Rerun{Command: hostile, Dir: hostile}
	for i := range r.Trials {
		trial := &r.Trials[i]
		trial.Params = map[string]string{hostile: hostile + strconv.Itoa(i), "__proto__": strconv.Itoa(i), "fixed": hostile}
		trial.Metrics[hostile], trial.Metrics["constructor"], trial.Class = 1, 2, hostile
		trial.Attempts[0].Evidence, trial.Attempts[0].Class = hostile, hostile
	}
	p.open(r)
	for _, selector := range []string{"title", "h1", "header p", "#featured pre", "#featured dt", "#featured dd", "#curves p", "#trials th", "#trials td", "#spending td"} {
		p.shows("", selector, hostile)
	}
	p.shows(`document.querySelector("#trials td").click()`, "dialog pre", hostile)
	p.shows(`document.querySelector("#timeline .plot").onpointermove({type: "pointermove", offsetX: 300, offsetY: 18, clientX: 0, clientY: 0})`, "#tip", hostile)
	equal(p.T, len(p.texts("", "img, script")), 2)
}

func tableSorts(p page) {
	r := campaign(4)
	r.Trials[3].Metrics["loss"] = run.Number(math.NaN())
	p.open(r)
	click := func(title string) string {
		return fmt.Sprintf(`document.querySelector("#trials th[title=%s] button").click()`, title)
	}
	const losses, sizes = "#trials td:nth-child(4)", "#trials td:nth-child(5)"
	equal(p.T, p.texts(click("size"), sizes), []string{"5", "10", "15", "20"})
	equal(p.T, p.texts(click("size"), sizes), []string{"20", "15", "10", "5"})
	equal(p.T, p.texts(click("loss"), losses), []string{"1", "2", "3", "NaN"})
	equal(p.T, p.texts(click("loss"), losses), []string{"3", "2", "1", "NaN"})
	equal(p.T, p.texts(`Object.assign(document.querySelector("input"), {value: "nan"}).oninput()`, sizes), []string{"20"})
}

func gpuHours(p page) {
	r := campaign(2)
	trial := &r.Trials[1]
	lost := run.Attempt{Number: 3, State: run.Failed, Class: run.Preempted, Started: start, Ended: start.Add(time.Minute), GPUHours: 6}
	trial.Attempts, trial.GPUHours = append([]run.Attempt{lost}, trial.Attempts...), 9
	p.open(r)
	equal(p.T, strings.Join(p.texts("", "#spending td:not(.share)"), "|"),
		"succeeded||2|2|20.0%|failed|preempted|1|6|60.0%|earlier|no longer on record|2|2|20.0%")
}

func everyShape(p page) {
	p.open(campaign(200))
	equal(p.T, p.texts("", "h2"), []string{"Best so far: trial 1", "Curves", "loss against each param", "Trials", "Timeline", "GPU-hours by outcome"})
	equal(p.T, p.browser.Errors, nil)

	p.open(campaign(0))
	p.shows("", ".card", "No trial has succeeded with a value for loss yet")
	equal(p.T, p.browser.Errors, nil)

	job := campaign(1)
	job.Trials[0].ID, job.Trials[0].Output, job.Home = "job", "/home/ada/out", "/home/ada"
	job.Trials[0].Attempts[0] = run.Attempt{Number: 1, State: run.Queued, Submitted: start}
	job.Status = job.Trials[0]
	job.Status.Started = start
	p.open(job)
	p.shows("", "#featured code", "~/out")
	p.shows("", ".attempt", "queued 2d")
	p.shows("", "#curves p", "No series were found")
}

func series(files ...string) report.OpenSeries {
	return func(_ context.Context, _ run.ID, attempt int) (io.ReadCloser, error) {
		if files[attempt-1] == "" {
			return nil, fs.ErrNotExist
		}
		return io.NopCloser(strings.NewReader(files[attempt-1])), nil
	}
}

func TestCurvesJoinAttempts(t *testing.T) {
	trials := campaign(1).Trials
	trials[0].Attempts[0].Number = 3
	curves, err := report.ReadCurves(t.Context(), trials, series("1\t9\tloss\n2\t8\tloss\n3\t7\tloss\n", "", "2\t6\tloss\n3\tNaN\tloss\n4\t5\tloss\n"))
	testlab.Must(t, err)
	equal(t, curves["c/1"]["loss"], report.Curve{{Step: 1, Value: 9}, {Step: 2, Value: 6}, {Step: 4, Value: 5}})

	down := errors.New("down")
	_, err = report.ReadCurves(t.Context(), trials, func(context.Context, run.ID, int) (io.ReadCloser, error) { return nil, down })
	equal(t, err, down)
}

func TestCurvesStaySmallAndKeepSpikes(t *testing.T) {
	var file strings.Builder
	for step := 1; step <= 500; step++ {
		fmt.Fprintf(&file, "%d\t%d\tloss\n", step, map[bool]int{true: 99, false: step % 7}[step == 333])
	}
	curves, err := report.ReadCurves(t.Context(), campaign(1000).Trials, series(file.String()))
	testlab.Must(t, err)
	best := curves["c/1"]["loss"]
	if len(curves) != 300 || len(best) > 100 || best[0].Step != 1 || best[len(best)-1].Step != 500 || !slices.Contains(best, report.Point{Step: 333, Value: 99}) {
		t.Errorf("%d trials, and the best has %v", len(curves), best)
	}
}
