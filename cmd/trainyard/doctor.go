package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/trainyard/trainyard/internal/doctor"
	"github.com/trainyard/trainyard/internal/term"
	"github.com/trainyard/trainyard/starter"
)

func (s *session) doctorCommand() *cli.Command {
	return &cli.Command{
		Name: "doctor", Category: setup, Usage: "check Temporal, workers, clusters, stores, secrets and channels", Before: noArguments,
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "cluster", Aliases: []string{"c"}, Usage: "only the cluster `NAME`"},
			&cli.BoolFlag{Name: "notify", Usage: "send each channel a notice"},
			jsonFlag(),
		},
		Action: func(c *cli.Context) error {
			findings, err := s.Doctor(c.Context, c.String("cluster"), c.Bool("notify"))
			if err != nil {
				return err
			}
			if !c.Bool("json") {
				s.showFindings(findings)
			} else if err := s.printJSON(findings); err != nil {
				return err
			}
			found := func(health doctor.Health) bool {
				return slices.ContainsFunc(findings, func(f doctor.Finding) bool { return f.Health == health })
			}
			switch {
			case found(doctor.Unreachable):
				return fmt.Errorf("something %w", starter.ErrUnreachable)
			case found(doctor.Mistake):
				return errors.New("something needs correcting")
			}
			return nil
		},
	}
}

func (s *session) showFindings(findings []doctor.Finding) {
	var width int
	for _, finding := range findings {
		width = max(width, len(finding.Subject))
	}
	var cluster string
	for _, finding := range findings {
		if finding.Cluster != cluster {
			cluster = finding.Cluster
			s.out.Line("\n%s", s.out.Paint(term.Bold, cluster))
		}
		mark := s.out.Paint(term.Red, "✗")
		switch finding.Health {
		case doctor.OK:
			mark = s.out.Paint(term.Green, "✓")
		case doctor.Warning:
			mark = s.out.Paint(term.Yellow, "!")
		}
		subject := term.Clean(finding.Subject)
		for line := range strings.SplitSeq(strings.TrimSpace(finding.Detail), "\n") {
			s.out.Line("%s %-*s  %s", mark, width, subject, term.Clean(line))
			mark, subject = " ", ""
		}
		if finding.Fix != "" {
			s.out.Line("  %-*s  %s", width, "", s.out.Paint(term.Cyan, "Fix: "+finding.Fix))
		}
	}
}
