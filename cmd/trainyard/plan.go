package main

import (
	"io"

	"github.com/urfave/cli/v2"

	"github.com/trainyard/trainyard/internal/term"
)

func (s *session) planCommand() *cli.Command {
	return &cli.Command{
		Name: "plan", Category: starting, ArgsUsage: jobArguments,
		Usage: "check a job file and show what it would run; start nothing",
		Flags: append(jobFlags(), jsonFlag(),
			&cli.BoolFlag{Name: "script", Usage: "print what would be submitted, for the first trial"},
			&cli.BoolFlag{Name: "all", Usage: "list the points, however many there are"}),
		Action: func(c *cli.Context) error {
			draft, err := s.load(c)
			switch {
			case err != nil:
				return err
			case c.Bool("json"):
				err = draft.Plan.WriteJSON(s.out)
			case c.Bool("script"):
				var script string
				if script, err = s.Script(draft); err == nil {
					_, err = io.WriteString(s.out, script)
				}
			default:
				s.out.Plan(draft.Template, draft.Plan, c.Bool("all"))
			}
			if refusal := s.Runnable(draft); refusal != nil && err == nil {
				s.err.Line("")
				s.err.Prose("`run` would refuse this: %s", term.Clean(refusal.Error()))
			}
			return err
		},
	}
}
