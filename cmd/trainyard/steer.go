package main

import (
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/trainyard/trainyard/run"
)

func (s *session) pauseCommand() *cli.Command {
	return &cli.Command{
		Name: "pause", Category: steering, ArgsUsage: "ID", Usage: "stop a campaign from submitting more trials",
		Action: withID(func(c *cli.Context, id run.ID) error {
			return s.confirm(s.Pause(c.Context, id, true), "%s is paused. Trials that the scheduler has go on.", id)
		}),
	}
}

func (s *session) resumeCommand() *cli.Command {
	return &cli.Command{
		Name: "resume", Category: steering, ArgsUsage: "ID", Usage: "let a paused campaign go on",
		Action: withID(func(c *cli.Context, id run.ID) error {
			return s.confirm(s.Pause(c.Context, id, false), "%s goes on.", id)
		}),
	}
}

func (s *session) setCommand() *cli.Command {
	return &cli.Command{
		Name: "set", Category: steering, ArgsUsage: "ID parallel=N", Usage: "change how many trials a campaign keeps in flight",
		Action: func(c *cli.Context) error {
			id := run.ID(c.Args().First())
			value, named := strings.CutPrefix(c.Args().Get(1), "parallel=")
			parallel, err := strconv.Atoi(value)
			if c.NArg() != 2 || !named || err != nil || parallel < 1 {
				return misuse(c, "set takes a campaign's id and parallel=N, with N from 1; `trainyard pause` stops submitting")
			}
			return s.confirm(s.SetParallel(c.Context, id, parallel), "%s keeps up to %d trials in flight.", id, parallel)
		},
	}
}

func (s *session) confirm(err error, format string, args ...any) error {
	if err == nil {
		s.err.Line(format, args...)
	}
	return err
}
