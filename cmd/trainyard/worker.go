package main

import (
	"os"

	"github.com/urfave/cli/v2"
	"go.uber.org/zap"

	"github.com/trainyard/trainyard/internal/logging"
)

func (s *session) workerCommand() *cli.Command {
	return &cli.Command{
		Name: "worker", Category: setup, Usage: "serve a cluster for a team's Temporal, in the foreground",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "cluster", Aliases: []string{"c"}, Usage: "serve the cluster `NAME`", DefaultText: "the default cluster"},
		},
		Action: func(c *cli.Context) error {
			s.Log = logging.New(os.Stderr, zap.InfoLevel, s.err.Width == 0)
			team, err := s.Worker(c.String("cluster"))
			if err != nil {
				return err
			}
			return team.Run(c.Context)
		},
	}
}
