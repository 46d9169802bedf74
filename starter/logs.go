package starter

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"

	"github.com/trainyard/trainyard/internal/runfolder"
	"github.com/trainyard/trainyard/internal/store"
	"github.com/trainyard/trainyard/run"
)

// ErrNoLogs means that this machine has no way to a run's folder.
var ErrNoLogs = errors.New("the logs are out of reach")

// Files is the way from this machine to a run's folder.
type Files struct {
	store.Store
	run runfolder.Run
}

// Attempt names an attempt's folder in the store.
func (f Files) Attempt(job run.ID, number int) runfolder.Attempt {
	_, trial := job.Split()
	return f.run.Job(trial).Attempt(number)
}

// Files finds the folder of a staged run: on this machine's disk, or else in the cluster's store.
func (c *Client) Files(ctx context.Context, status run.Status) (Files, error) {
	folder := runfolder.Run(status.Folder)
	if _, trial := status.ID.Split(); trial > 0 {
		folder = runfolder.Run(path.Dir(path.Dir(status.Folder)))
	}
	if _, err := os.Stat(string(folder)); err == nil {
		return Files{store.Disk(folder.Root()), folder.InStore()}, nil
	}
	mirror, err := c.storeOf(ctx, status.Cluster)
	if err == nil && mirror == nil {
		err = fmt.Errorf("%w: %s is not on this machine's disk, and %s has no `store` that would bring them here", ErrNoLogs, folder, status.Cluster)
	}
	return Files{mirror, folder.InStore()}, err
}

// LogOptions chooses what a LogPrinter prints.
type LogOptions struct {
	// Stdout and Stderr get those streams, and may be one writer. A nil one is left out.
	// The scheduler's own messages go with stderr.
	Stdout, Stderr io.Writer
	// Attempt is 0 for the latest attempt, and those that follow it.
	Attempt int
	// FromFirst starts at the first attempt rather than the latest.
	FromFirst bool
	// Tail limits what is there already to so many lines of each log. A negative Tail is no limit.
	Tail int
}

// LogPrinter prints a job's logs as they grow.
type LogPrinter struct {
	client  *Client
	options LogOptions
	files   Files
	number  int
	tail    *runfolder.Tail
	stdout  *interleaver
	stderr  *interleaver
}

// NewLogPrinter prints nothing until Print is called.
func (c *Client) NewLogPrinter(options LogOptions) *LogPrinter {
	p := &LogPrinter{client: c, options: options, stdout: &interleaver{to: options.Stdout}, stderr: &interleaver{to: options.Stderr}}
	if options.Stdout == options.Stderr {
		p.stderr = p.stdout
	}
	return p
}

// Print prints what is new, given the job's present status.
func (p *LogPrinter) Print(ctx context.Context, status run.Status) (err error) {
	last := status.Last()
	if last == nil {
		return nil
	}
	if p.tail == nil {
		if p.files, err = p.client.Files(ctx, status); err != nil {
			return err
		}
		if p.number = cmp.Or(p.options.Attempt, last.Number); p.options.FromFirst {
			p.number = 1
		}
		p.tail = runfolder.NewTail(p.files, p.files.Attempt(status.ID, p.number))
		if err := p.skip(ctx); err != nil {
			return err
		}
	}
	for {
		if _, err := p.tail.Copy(ctx, p.writer); err != nil || p.options.Attempt != 0 || p.number >= last.Number {
			return err
		}
		p.number++
		p.tail = runfolder.NewTail(p.files, p.files.Attempt(status.ID, p.number))
	}
}

// EndLine ends a line that the job left unfinished on stderr, so that other text can follow.
func (p *LogPrinter) EndLine() { p.stderr.endLine() }

func (p *LogPrinter) writer(log runfolder.Log) io.Writer {
	to := p.stderr
	if log.Stream == runfolder.Stdout {
		to = p.stdout
	}
	if to.to == nil {
		return nil
	}
	return source{to, log}
}

// skip moves each log to where its last lines begin, reading back from the end no further than it must.
func (p *LogPrinter) skip(ctx context.Context) error {
	if p.options.Tail < 0 {
		return nil
	}
	logs, err := p.tail.List(ctx)
	for _, log := range logs {
		// The last byte ends the last line, whatever it is.
		start, wanted := log.Size, p.options.Tail
		for end := log.Size - 1; wanted > 0 && start > 0; {
			start = max(0, end-256<<10)
			r, err := p.tail.Open(ctx, log.Log, start)
			if err != nil {
				return err
			}
			block, err := io.ReadAll(io.LimitReader(r, end-start))
			if err = errors.Join(err, r.Close()); err != nil {
				return err
			}
			end = start
			for i := bytes.LastIndexByte(block, '\n'); i >= 0 && wanted > 0; i = bytes.LastIndexByte(block[:i], '\n') {
				if wanted--; wanted == 0 {
					start += int64(i) + 1
				}
			}
		}
		p.tail.Seek(log.Log, start)
	}
	return err
}

// interleaver lets several logs share a writer without sharing a line. Lines of nodes past the first are labelled.
type interleaver struct {
	to io.Writer
	// midLine means that last has left a line unfinished.
	last    runfolder.Log
	midLine bool
}

func (i *interleaver) endLine() {
	if i.midLine {
		_, _ = io.WriteString(i.to, "\n") // the next write reports a broken pipe
		i.midLine = false
	}
}

type source struct {
	*interleaver
	log runfolder.Log
}

func (s source) Write(data []byte) (int, error) {
	if len(data) == 0 {
		return 0, nil
	}
	if s.last != s.log {
		s.endLine()
	}
	text := data
	if s.log.Node > 0 {
		text = nil
		for line := range bytes.Lines(data) {
			if text != nil || !s.midLine {
				text = fmt.Appendf(text, "[node %d] ", s.log.Node)
			}
			text = append(text, line...)
		}
	}
	s.last, s.midLine = s.log, data[len(data)-1] != '\n'
	_, err := s.to.Write(text)
	return len(data), err
}
