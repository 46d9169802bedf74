package main

import (
	"github.com/urfave/cli/v2"

	"github.com/trainyard/trainyard/internal/term"
	"github.com/trainyard/trainyard/run"
)

func (s *session) cancelCommand() *cli.Command {
	return &cli.Command{
		Name: "cancel", Category: steering, ArgsUsage: "ID", Usage: "end a run or one trial, and return when its jobs are gone",
		Action: withID(func(c *cli.Context, id run.ID) error {
			if err := s.Cancel(c.Context, id); err != nil {
				return err
			}
			live := &term.Live{Screen: s.err}
			status, err := s.Follow(c.Context, id, func(status run.Status) error {
				live.Show(status)
				return nil
			})
			if err == nil {
				s.err.Verdict(status, "")
			}
			return err
		}),
	}
}
