package main

import (
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/trainyard/trainyard/internal/term"
	"github.com/trainyard/trainyard/starter"
)

func (s *session) clustersCommand() *cli.Command {
	return &cli.Command{
		Name: "clusters", Category: setup, Usage: "list the clusters, with their workers and load", Before: noArguments,
		Flags: []cli.Flag{jsonFlag()},
		Action: func(c *cli.Context) error {
			clusters, err := s.Clusters(c.Context)
			if err != nil {
				return err
			} else if c.Bool("json") {
				return s.printJSON(clusters)
			}
			rows := make([][]term.Cell, len(clusters))
			for i, cluster := range clusters {
				rows[i] = clusterRow(cluster)
			}
			s.out.Table([]string{"CLUSTER", "BACKEND", "RUNNING", "QUEUED", "PENDING", "MAX JOBS", "WORKER", "STANDING BY"}, rows)
			for _, cluster := range clusters {
				if cluster.Trouble != "" {
					s.err.Line("%s", s.err.Paint(term.Yellow, cluster.Name+": "+cluster.Trouble))
				}
			}
			return nil
		},
	}
}

func clusterRow(cluster starter.ClusterStatus) []term.Cell {
	name, limit, worker := cluster.Name, "", term.Cell{Text: cluster.Worker}
	if cluster.Default {
		name += " (default)"
	}
	if cluster.MaxJobs > 0 {
		limit = strconv.Itoa(cluster.MaxJobs)
	}
	if cluster.Worker == "" {
		worker = term.Cell{Text: "none", Style: term.Red}
	}
	row := term.Cells(name, string(cluster.Backend), strconv.Itoa(cluster.Running), strconv.Itoa(cluster.Queued), strconv.Itoa(cluster.Pending), limit)
	return append(row, worker, term.Cell{Text: strings.Join(cluster.Standby, ", ")})
}
