package starter

import (
	"context"
	"encoding/json"
	"io"
	"os"
	"time"

	"github.com/trainyard/trainyard/internal/ledger"
	"github.com/trainyard/trainyard/internal/report"
	"github.com/trainyard/trainyard/internal/runfolder"
	"github.com/trainyard/trainyard/internal/script"
	"github.com/trainyard/trainyard/run"
)

// seriesPatience bounds the wait for a store, since a report is of use without its curves.
const seriesPatience = time.Minute

// Report gathers a run's report. If the series are out of reach, it says so in NoCurves and has the rest.
func (c *Client) Report(ctx context.Context, id run.ID) (*report.Report, error) {
	status, trials, err := c.Results(ctx, id)
	if err != nil {
		return nil, err
	}
	r := &report.Report{Status: status, Trials: trials, Written: time.Now(), Home: os.Getenv("HOME")}
	if featured := r.Featured(); featured != nil {
		if r.Rerun, err = c.rerun(ctx, featured.ID); err != nil {
			return nil, err
		}
	}
	if status.Folder != "" {
		if r.Curves, err = c.curves(ctx, status, trials); err != nil {
			r.NoCurves = err.Error()
		}
	}
	return r, ctx.Err()
}

func (c *Client) curves(ctx context.Context, status run.Status, trials []run.Status) (map[run.ID]report.Curves, error) {
	ctx, cancel := context.WithTimeout(ctx, seriesPatience)
	defer cancel()
	files, err := c.Files(ctx, status)
	if err != nil {
		return nil, err
	}
	return report.ReadCurves(ctx, trials, func(ctx context.Context, trial run.ID, attempt int) (io.ReadCloser, error) {
		return files.Open(ctx, files.Attempt(trial, attempt).File(runfolder.SeriesFile), 0)
	})
}

// rerun works out the command that starts a job or a trial on its own, from the manifest in Temporal.
func (c *Client) rerun(ctx context.Context, id run.ID) (rerun report.Rerun, err error) {
	book, job, err := c.get(ctx, id)
	if err != nil {
		return rerun, err
	}
	owner := job
	if campaign, trial := id.Split(); trial > 0 {
		if owner, err = book.Get(ctx, campaign); err != nil {
			return rerun, err
		}
	}
	// Both kinds of workflow have this in their input.
	var input struct {
		Source ledger.Source `json:"source"`
	}
	if err := book.Input(ctx, owner, &input); err != nil {
		return rerun, err
	}
	var manifest runfolder.Manifest
	if err := json.Unmarshal(input.Source.Manifest, &manifest); err != nil {
		return rerun, err
	}
	if args, dir := manifest.Template.Rerun(job.Job.Point); args != nil {
		rerun = report.Rerun{Command: "trainyard run " + script.Words(args...), Dir: dir, Commit: manifest.Code.Commit, Dirty: manifest.Code.Dirty}
	}
	return rerun, nil
}
