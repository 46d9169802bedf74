package main

import (
	"fmt"
	"os"

	"github.com/urfave/cli/v2"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/trainyard/trainyard/internal/logging"
)

func (s *session) workerCommand() *cli.Command {
	return &cli.Command{
		Name: "worker", Category: setup, Usage: "serve a cluster for a team's Temporal, in the foreground", Before: noArguments,
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "cluster", Aliases: []string{"c"}, Usage: "serve the cluster `NAME`", DefaultText: "the default cluster"},
			&cli.StringFlag{Name: "listen", Usage: "serve /healthz, /readyz and /metrics on `[HOST:]PORT`; a port alone means loopback"},
			&cli.StringFlag{Name: "log-file", Usage: "log JSON to `FILE`, and rotate it", DefaultText: "standard error"},
			&cli.StringFlag{Name: "log-level", Value: "info", Usage: "`LEVEL`: debug, info, warn or error"},
		},
		Action: s.worker,
	}
}

func (s *session) worker(c *cli.Context) error {
	level, err := zapcore.ParseLevel(c.String("log-level"))
	if err != nil {
		return misuse(c, "--log-level: %q is not debug, info, warn or error", c.String("log-level"))
	}
	s.Log = logging.New(os.Stderr, level, s.err.Width == 0)
	if path := c.String("log-file"); path != "" {
		file := logging.File(path)
		if _, err := file.Write(nil); err != nil {
			return fmt.Errorf("--log-file: %w", err)
		}
		s.Log = logging.New(file, level, true)
	}
	team, err := s.Worker(c.String("cluster"))
	if err != nil {
		return err
	}
	if address := c.String("listen"); address != "" {
		stop, err := team.Monitor(address)
		if err != nil {
			return fmt.Errorf("--listen: %w", err)
		}
		defer stop()
	}
	if err = team.Run(c.Context); err != nil {
		s.Log.Error("the worker has failed", zap.Error(err))
	}
	return err
}

// noArguments keeps a cluster's name that lacks its flag from being taken for the default cluster, or for all.
func noArguments(c *cli.Context) error {
	if c.Args().Present() {
		return misuse(c, "%s takes flags only, and %q is none", c.Command.Name, c.Args().First())
	}
	return nil
}
