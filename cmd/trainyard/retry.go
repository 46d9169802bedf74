package main

import (
	"errors"

	"github.com/urfave/cli/v2"

	"github.com/trainyard/trainyard/run"
	"github.com/trainyard/trainyard/starter"
)

func (s *session) retryCommand() *cli.Command {
	return &cli.Command{
		Name: "retry", Category: steering, ArgsUsage: "ID", Usage: "run again what did not succeed, on the frozen code",
		Flags: []cli.Flag{detachFlag()},
		Action: withID(func(c *cli.Context, id run.ID) error {
			if err := s.Retry(c.Context, id); errors.Is(err, starter.ErrNothingToRetry) {
				s.err.Line("%s", err)
				return nil
			} else if err != nil {
				return err
			}
			return s.followOrDetach(c, id, 0)
		}),
	}
}
