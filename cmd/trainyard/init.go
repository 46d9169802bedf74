package main

import (
	"fmt"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/trainyard/trainyard/internal/detect"
	"github.com/trainyard/trainyard/internal/term"
	"github.com/trainyard/trainyard/spec"
)

func (s *session) initCommand() *cli.Command {
	return &cli.Command{
		Name: "init", Category: setup, Usage: "write a config for the clusters that this machine can use", Before: noArguments,
		Flags: []cli.Flag{&cli.BoolFlag{Name: "print", Usage: "print the config, and write nothing"}},
		Action: func(c *cli.Context) error {
			draft := detect.Look(c.Context)
			if !s.Embedded() {
				clusters, err := s.Clusters(c.Context)
				if err != nil {
					draft.Problems = append(draft.Problems, fmt.Sprintf("The team's clusters are left out: %v", err))
				}
				for _, cluster := range slices.Backward(clusters) {
					if cluster.Version != "" {
						draft.AddServed(cluster.Name, cluster.Backend)
					}
				}
			}
			for _, problem := range draft.Problems {
				s.err.Line("%s", s.err.Paint(term.Yellow, problem))
			}
			if c.Bool("print") {
				_, err := fmt.Fprint(s.out, draft)
				return err
			}
			if err := draft.Write(spec.ConfigPath()); err != nil {
				return err
			}
			var rows [][]term.Cell
			for _, cluster := range draft.Clusters {
				rows = append(rows, term.Cells(cluster.Name, string(cluster.Backend), cluster.Found))
			}
			s.out.Table([]string{"CLUSTER", "BACKEND", "FOUND"}, rows)
			s.out.Line("Wrote %s, with %s as the default cluster. `trainyard doctor` checks it.", spec.ConfigPath(), draft.Default())
			return nil
		},
	}
}
