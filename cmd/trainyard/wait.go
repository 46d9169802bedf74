package main

import (
	"context"

	"github.com/urfave/cli/v2"

	"github.com/trainyard/trainyard/internal/term"
	"github.com/trainyard/trainyard/run"
	"github.com/trainyard/trainyard/starter"
)

// recentLines is how much of its log is shown on attaching to a job.
const recentLines = 10

func (s *session) waitCommand() *cli.Command {
	return &cli.Command{
		Name: "wait", Category: watching, ArgsUsage: "ID", Usage: "follow a run until it ends",
		Action: withID(func(c *cli.Context, id run.ID) error { return s.follow(c.Context, id, recentLines) }),
	}
}

// follow shows a run until it ends. A job's own output passes through, starting tail lines back.
func (s *session) follow(ctx context.Context, id run.ID, tail int) error {
	logs := s.NewLogPrinter(starter.LogOptions{Stdout: s.out, Stderr: s.err, Tail: tail, FromFirst: tail < 0})
	live := &term.Live{Screen: s.err, BeforeLine: logs.EndLine}
	var complained bool
	status, err := s.Follow(ctx, id, func(status run.Status) error {
		live.Show(status)
		// Following goes on without the logs.
		if err := logs.Print(ctx, status); err != nil && !complained && ctx.Err() == nil {
			complained = true
			s.err.Line("%s", s.err.Paint(term.Faint, "· "+err.Error()))
		}
		return nil
	})
	logs.EndLine()
	if ctx.Err() != nil {
		s.err.Line("\nDetached; the run goes on.\n  trainyard wait %s\n  trainyard cancel %[1]s", id)
	}
	if err != nil {
		return err
	}
	s.err.Verdict(status, s.Link(id))
	if status.State == run.Failed || status.State == run.Cancelled {
		return errRunFailed
	}
	return nil
}
