package main

import (
	"fmt"

	"github.com/urfave/cli/v2"

	"github.com/trainyard/trainyard/internal/term"
	"github.com/trainyard/trainyard/run"
	"github.com/trainyard/trainyard/starter"
)

func (s *session) logsCommand() *cli.Command {
	return &cli.Command{
		Name: "logs", Category: watching, ArgsUsage: "ID", Usage: "print a job's output",
		Flags: []cli.Flag{
			&cli.BoolFlag{Name: "stdout", Usage: "only standard output"},
			&cli.BoolFlag{Name: "stderr", Usage: "only standard error, and the scheduler's messages"},
			&cli.UintFlag{Name: "attempt", Usage: "of attempt `N`", DefaultText: "the latest"},
			&cli.BoolFlag{Name: "follow", Aliases: []string{"f"}, Usage: "keep printing until the job ends"},
			&cli.IntFlag{Name: "tail", Aliases: []string{"n"}, Value: -1, Usage: "only the last `N` lines of each log", DefaultText: "all"},
		},
		Action: withID(s.logs),
	}
}

func (s *session) logs(c *cli.Context, id run.ID) error {
	options := starter.LogOptions{Attempt: int(c.Uint("attempt")), Tail: c.Int("tail")}
	if c.Bool("stdout") || !c.Bool("stderr") {
		options.Stdout = s.out
	}
	if c.Bool("stderr") || !c.Bool("stdout") {
		options.Stderr = s.out
	}
	status, err := s.Status(c.Context, id)
	switch last := status.Last(); {
	case err != nil:
		return err
	case status.Kind == run.KindCampaign:
		return fmt.Errorf("%s is a campaign: name one of its trials, as in `trainyard logs %s`", id, id.Trial(1))
	case last != nil && options.Attempt > last.Number:
		return fmt.Errorf("%s has no attempt %d: its latest is %d", id, options.Attempt, last.Number)
	case !c.Bool("follow") && (last == nil || last.BackendID == "" && options.Attempt == 0):
		s.err.Prose("%s is %s, and has no log. %s", id, status.State, term.Clean(status.Reason))
	}
	printer := s.NewLogPrinter(options)
	if !c.Bool("follow") {
		return printer.Print(c.Context, status)
	}
	_, err = s.Follow(c.Context, id, func(status run.Status) error { return printer.Print(c.Context, status) })
	return err
}
