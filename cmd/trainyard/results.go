package main

import (
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/trainyard/trainyard/internal/results"
	"github.com/trainyard/trainyard/run"
)

func (s *session) resultsCommand() *cli.Command {
	return &cli.Command{
		Name: "results", Category: watching, ArgsUsage: "ID", Usage: "rank a campaign's trials by its goal",
		Flags: []cli.Flag{&cli.StringFlag{Name: "format", Value: "table", Usage: "`FORMAT`: table, csv or json"}, jsonFlag()},
		Action: withID(func(c *cli.Context, id run.ID) error {
			format := c.String("format")
			if c.Bool("json") {
				format = "json"
			} else if !slices.Contains([]string{"table", "csv", "json"}, format) {
				return misuse(c, "--format: %q is not table, csv or json", format)
			}
			status, trials, err := s.Results(c.Context, id)
			switch {
			case err != nil:
				return err
			case format == "json":
				return results.WriteJSON(s.out, slices.Values(trials))
			case format == "csv":
				return results.WriteCSV(s.out, status.Goal, results.ColumnsOf(trials), slices.Values(trials))
			case len(trials) == 0:
				s.err.Line("%s has launched no trial.", id)
			}
			s.out.Results(status, trials)
			return nil
		}),
	}
}
