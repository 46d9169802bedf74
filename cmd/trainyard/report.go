package main

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/trainyard/trainyard/run"
)

func (s *session) reportCommand() *cli.Command {
	return &cli.Command{
		Name: "report", Category: watching, ArgsUsage: "ID", Usage: "write a run's results and charts as one HTML file",
		Flags: []cli.Flag{&cli.StringFlag{Name: "output", Aliases: []string{"o"}, Usage: "write to `FILE`, or to stdout with -", DefaultText: "ID.html"}},
		Action: withID(func(c *cli.Context, id run.ID) error {
			report, err := s.Report(c.Context, id)
			if err != nil {
				return err
			}
			if report.NoCurves != "" {
				s.err.Line("The report lacks curves: %s", report.NoCurves)
			}
			path := cmp.Or(c.String("output"), strings.ReplaceAll(string(id), "/", "-")+".html")
			if path == "-" {
				return report.Write(s.out)
			}
			if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
				return err
			}
			file, err := os.Create(path)
			if err != nil {
				return err
			}
			if err := errors.Join(report.Write(file), file.Close()); err != nil {
				return err
			}
			s.err.Line("Wrote %s", path)
			return nil
		}),
	}
}
