package main

import (
	"github.com/urfave/cli/v2"

	"github.com/trainyard/trainyard/run"
)

func (s *session) statusCommand() *cli.Command {
	return &cli.Command{
		Name: "status", Category: watching, ArgsUsage: "ID", Usage: "tell a run's story: its attempts, and why it waits or ended",
		Flags: []cli.Flag{jsonFlag()},
		Action: withID(func(c *cli.Context, id run.ID) error {
			status, err := s.Status(c.Context, id)
			if err != nil {
				return err
			} else if c.Bool("json") {
				return s.printJSON(status)
			}
			s.out.Status(status, s.Link(id))
			return nil
		}),
	}
}
