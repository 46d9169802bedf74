package main

import (
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/trainyard/trainyard/run"
	"github.com/trainyard/trainyard/spec"
	"github.com/trainyard/trainyard/starter"
)

const jobArguments = "FILE [PARAM=VALUE...]  |  -- COMMAND..."

// jobFlags are the flags that change a job file.
func jobFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "cluster", Aliases: []string{"c"}, Usage: "run on the cluster `NAME`"},
		&cli.StringSliceFlag{Name: "set", Usage: "set any key, as `KEY=VALUE`: params.lr=[1,2]"},
		&cli.StringSliceFlag{Name: "env", Usage: "set a variable, as `NAME=VALUE`"},
		&cli.StringFlag{Name: "nodes", Usage: "ask for `N` nodes"},
		&cli.StringFlag{Name: "gpus", Usage: "ask for `N` GPUs on each node"},
		&cli.StringFlag{Name: "time", Usage: "limit each attempt to `TIME`, as in 2h"},
		&cli.StringFlag{Name: "image", Usage: "run in the container `IMAGE`"},
		&cli.StringFlag{Name: "id", Usage: "name the run `ID`, or attach to it"},
	}
}

func detachFlag() cli.Flag {
	return &cli.BoolFlag{Name: "detach", Aliases: []string{"d"}, Usage: "print the id and return at once"}
}

// load reads the job that the command line describes.
func (s *session) load(c *cli.Context) (draft starter.Draft, err error) {
	options := spec.Options{
		Command: s.command, Cluster: c.String("cluster"), Set: c.StringSlice("set"), Env: c.StringSlice("env"),
		Nodes: c.String("nodes"), GPUs: c.String("gpus"), Time: c.String("time"), Image: c.String("image"),
		File: c.Args().First(), Overrides: c.Args().Tail(),
	}
	if options.File == "" && len(s.command) == 0 {
		return draft, misuse(c, "%s takes a job file, or -- and a command", c.Command.Name)
	}
	for _, word := range options.Overrides {
		if !strings.Contains(word, "=") {
			return draft, misuse(c, "%q is neither the job file nor PARAM=VALUE; to run a command, put -- before it", word)
		}
	}
	if c.IsSet("id") {
		if options.ID, err = run.ParseID(c.String("id")); err != nil {
			return draft, err
		}
	}
	return s.Load(c.Context, options)
}

func (s *session) runCommand() *cli.Command {
	return &cli.Command{
		Name: "run", Category: starting, ArgsUsage: jobArguments,
		Usage: "start a job or a sweep, and follow it",
		Flags: append(jobFlags(), detachFlag(),
			&cli.StringFlag{Name: "from", Usage: "go on in the output of the ended job `ID`"}),
		Action: func(c *cli.Context) error {
			draft, err := s.load(c)
			if err != nil {
				return err
			}
			started, err := s.Start(c.Context, draft, run.ID(c.String("from")))
			if err != nil {
				return err
			}
			if started.Attached {
				s.err.Line("%s was started before; attaching to it", started.ID)
				return s.followOrDetach(c, started.ID, recentLines)
			}
			s.err.Outline(string(started.ID), draft.Template, draft.Plan)
			s.err.Code(started.Code)
			return s.followOrDetach(c, started.ID, -1)
		},
	}
}

func (s *session) followOrDetach(c *cli.Context, id run.ID, tail int) error {
	if c.Bool("detach") {
		s.out.Line("%s", id)
		return nil
	}
	return s.follow(c.Context, id, tail)
}
