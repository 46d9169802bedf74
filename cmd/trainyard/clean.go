package main

import (
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/urfave/cli/v2"

	"github.com/trainyard/trainyard/internal/clean"
	"github.com/trainyard/trainyard/internal/term"
	"github.com/trainyard/trainyard/spec"
)

func (s *session) cleanCommand() *cli.Command {
	return &cli.Command{
		Name: "clean", Category: setup, Usage: "show, or remove, old snapshots and working copies", Before: noArguments,
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "older-than", Value: "14d", Usage: "only what has been unused for `TIME`; 0 takes every run that has ended"},
			&cli.StringFlag{Name: "cluster", Aliases: []string{"c"}, Usage: "only the root of the cluster `NAME`"},
			&cli.BoolFlag{Name: "written", Usage: "also the files that jobs wrote or changed in their working copies"},
			&cli.BoolFlag{Name: "yes", Aliases: []string{"y"}, Usage: "remove what is shown"},
			jsonFlag(),
		},
		Action: s.clean,
	}
}

func (s *session) clean(c *cli.Context) error {
	unused, err := spec.ParseDuration(c.String("older-than"))
	if err != nil {
		return misuse(c, "--older-than: %v", err)
	}
	plan, err := s.PlanClean(c.Context, c.String("cluster"), unused, c.Bool("written"))
	if err != nil {
		return err
	}
	if !c.Bool("json") {
		s.showCleaning(plan, c.Bool("written"))
	} else if err := s.printJSON(plan); err != nil {
		return err
	}
	switch {
	case len(plan.Items) == 0:
		s.err.Line("There is nothing to remove.")
	case !c.Bool("yes"):
		s.err.Line("Nothing was removed. Add --yes to free %s.", humanize.IBytes(uint64(plan.Bytes())))
	default:
		var freed int64
		freed, err = plan.Apply(c.Context)
		s.err.Line("Freed %s.", humanize.IBytes(uint64(freed)))
	}
	return err
}

func (s *session) showCleaning(plan *clean.Plan, written bool) {
	rows := make([][]term.Cell, len(plan.Items))
	for i, item := range plan.Items {
		var note term.Cell
		if files := english.Plural(item.Written, "file", ""); item.Written > 0 && written {
			note = term.Cell{Text: files + " removed too", Style: term.Yellow}
		} else if item.Written > 0 {
			note.Text = files + " kept"
		}
		rows[i] = []term.Cell{{Text: string(item.Kind)}, {Text: humanize.IBytes(uint64(item.Bytes))}, note, {Text: item.Path}}
	}
	s.out.Table([]string{"KIND", "SIZE", "WRITTEN BY JOBS", "PATH"}, rows)
	if plan.Live+plan.Recent > 0 {
		s.err.Line("%s", s.err.Paint(term.Faint, fmt.Sprintf("Runs left alone: %d live, %d recent.", plan.Live, plan.Recent)))
	}
	if plan.Foreign > 0 {
		s.err.Line("%s", s.err.Paint(term.Faint, fmt.Sprintf("Left alone: %s of another home or Temporal. Clean from there; if it is gone for good, delete %s.",
			english.Plural(plan.Foreign, "run", ""), strings.Join(plan.Others, " or "))))
	}
}
