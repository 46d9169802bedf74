package main

import (
	"github.com/urfave/cli/v2"

	"github.com/trainyard/trainyard/internal/term"
	"github.com/trainyard/trainyard/run"
	"github.com/trainyard/trainyard/starter"
)

func (s *session) listCommand() *cli.Command {
	const usualLimit = 40
	return &cli.Command{
		Name: "list", Aliases: []string{"ls"}, Category: watching, Usage: "list jobs and campaigns, those still going first",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "cluster", Aliases: []string{"c"}, Usage: "only those on the cluster `NAME`"},
			&cli.StringFlag{Name: "state", Usage: "only those in `STATE`"},
			&cli.BoolFlag{Name: "all", Usage: "every run, not just the latest 40; --json implies it"},
			jsonFlag(),
		},
		Action: func(c *cli.Context) error {
			filter := starter.Filter{Cluster: c.String("cluster"), State: run.State(c.String("state"))}
			switch {
			case c.NArg() > 0:
				return misuse(c, "list takes no argument; `trainyard results ID` lists a campaign's trials")
			case filter.State != "" && !filter.State.Valid():
				return misuse(c, "--state: %q is not a state; try running, succeeded or failed", filter.State)
			case !c.Bool("all") && !c.Bool("json"):
				filter.Limit = usualLimit + 1
			}
			runs, err := s.List(c.Context, filter)
			switch {
			case err != nil:
				return err
			case c.Bool("json"):
				return s.printJSON(runs)
			case len(runs) == 0:
				s.err.Line("No runs. Start one with `trainyard run FILE`.")
			case len(runs) == filter.Limit:
				s.out.List(runs[:usualLimit])
				s.err.Line("%s", s.err.Paint(term.Faint, "There are more: add --all."))
			default:
				s.out.List(runs)
			}
			return nil
		},
	}
}
