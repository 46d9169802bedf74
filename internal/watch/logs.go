package watch

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"time"

	"go.uber.org/zap"

	"github.com/trainyard/trainyard/internal/runfolder"
	"github.com/trainyard/trainyard/internal/secret"
	"github.com/trainyard/trainyard/internal/verdict"
	"github.com/trainyard/trainyard/run"
	"github.com/trainyard/trainyard/spec"
)

// logs reads an attempt's logs as they grow. After a restart it reads them again from the start.
type logs struct {
	job      *spec.Job
	dir      runfolder.Attempt
	tail     *runfolder.Tail
	reader   *verdict.Reader
	redactor *secret.Redactor
	// blind means that the job's secrets can't be read or have changed, so no text from the logs may leave the worker.
	blind  bool
	mirror *mirror
	// series holds samples that are not in the series file yet, whose length is written.
	series  []byte
	written int64
	// heard is when the job last printed something.
	heard time.Time
	// outrun means that early stopping has given up on this trial.
	outrun bool
}

func (f *follower) openLogs() (*logs, error) {
	l := &logs{job: &spec.Job{Resources: spec.Resources{Nodes: 1}}, dir: f.order.dir(), tail: f.order.dir().Tail(), heard: time.Now()}
	manifest, err := f.a.run.load()
	if err == nil {
		l.job, err = manifest.Template.Resolve(f.order.Trial(), f.order.Point)
	}
	// Where the folder is gone there is nothing to read, but the job's end must still be noticed.
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	l.redactor, l.blind = f.redactorOf(f.a.run, f.order)
	if f.Mirror != nil && !l.blind {
		l.mirror = newMirror(f.Mirror, f.order, l.redactor, f.Log)
	}
	rungs := f.a.run.rungsFor(l.job)
	l.reader, err = verdict.NewReader(l.job, func(sample run.Sample) {
		l.series = runfolder.AppendSample(l.series, sample)
		if len(l.series) > 1<<20 {
			l.writeSeries()
		}
		if rungs != nil && !l.outrun {
			var err error
			if l.outrun, err = rungs.observe(f.order.Trial(), sample); err != nil {
				f.Log.Warn("could not record a rung of early stopping", zap.Error(err))
			}
		}
	})
	if err != nil {
		return nil, err
	}
	return l, nil
}

func (l *logs) read(ctx context.Context) error {
	running := false
	n, err := l.tail.Copy(ctx, func(log runfolder.Log) io.Writer {
		running = running || log.Stream != runfolder.Launcher
		return l.reader.Writer(verdict.Stream(log.Stream), log.Node)
	})
	// Copying code and importing an image come before the tasks' logs exist, and are no hang.
	if n > 0 || err != nil || !running {
		l.heard = time.Now()
	}
	l.writeSeries()
	if l.mirror != nil {
		l.mirror.keepUp(ctx)
	}
	return err
}

// writeSeries writes in place, so that reading the logs again after a restart repeats nothing.
// A series is only for the eye, and a full disk must not hold up the verdict.
func (l *logs) writeSeries() {
	if len(l.series) == 0 {
		return
	}
	flags := os.O_WRONLY | os.O_CREATE
	if l.written == 0 {
		flags |= os.O_TRUNC
	}
	if file, err := os.OpenFile(l.dir.File(runfolder.SeriesFile), flags, 0o644); err == nil {
		if _, err := file.WriteAt(l.series, l.written); errors.Join(err, file.Close()) == nil {
			l.written += int64(len(l.series))
		}
	}
	l.series = l.series[:0]
}

func (l *logs) reached(exit *runfolder.Exit) bool { return l.tail.Reached(exit.Logs) }

func (l *logs) metrics() run.Metrics { return l.job.Derive(l.reader.Metrics()) }

func (l *logs) redact(text string) string {
	if l.blind && len(l.job.Secrets) > 0 && text != "" {
		return "(withheld: the job's secrets can't be read or have changed, so it can't be redacted)"
	}
	return l.redactor.String(text)
}

// describe adds what the logs show, and the settings that they are judged by.
func (l *logs) describe(e *verdict.Evidence) {
	e.Findings = l.reader.Findings(l.redact)
	e.Findings.Metrics = l.job.Derive(e.Findings.Metrics)
	e.Detail = l.redactor.String(e.Detail)
	e.Checkpoint, e.IgnoreExitCode = l.job.Checkpoint != nil, l.job.Success.IgnoreExitCode
	e.Hang, e.TimeLimit = l.job.Hang, l.job.Resources.Time
}
