package main

import (
	"path/filepath"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/urfave/cli/v2"

	"github.com/trainyard/trainyard/internal/cloudai"
	"github.com/trainyard/trainyard/internal/script"
	"github.com/trainyard/trainyard/internal/sweep"
	"github.com/trainyard/trainyard/spec"
)

func (s *session) importCommand() *cli.Command {
	return &cli.Command{
		Name: "import", Category: setup, Usage: "turn another launcher's files into job files",
		Subcommands: []*cli.Command{{
			Name: "cloudai", ArgsUsage: "SCENARIO.toml", Usage: "write a job file for each NeMoRun test of a CloudAI scenario",
			Flags: []cli.Flag{
				&cli.StringFlag{Name: "output", Aliases: []string{"o"}, Usage: "write the files in `DIR`"},
				&cli.StringFlag{Name: "tests-dir", Usage: "look for the tests in `DIR`", DefaultText: "../test from the scenario, or beside it"},
				&cli.StringFlag{Name: "system", Usage: "also write a config, from the system `FILE`"},
				&cli.BoolFlag{Name: "force", Usage: "overwrite files that differ"},
			},
			Action: s.importCloudAI,
		}},
	}
}

func (s *session) importCloudAI(c *cli.Context) error {
	dir := c.String("output")
	if c.NArg() != 1 || dir == "" {
		return misuse(c, "import cloudai takes one scenario, and a folder to write in, as -o DIR")
	}
	imported, err := cloudai.Convert(cloudai.Options{Scenario: c.Args().First(), TestsDir: c.String("tests-dir"), System: c.String("system")})
	if err != nil {
		return err
	}
	if err := imported.Write(dir, c.Bool("force")); err != nil {
		return err
	}
	show := func(file cloudai.File, what string) {
		s.out.Line("Wrote %s: %s", filepath.Join(dir, file.Name), what)
		for _, note := range file.Notes {
			s.out.Line("  - %s", note)
		}
	}
	next, config := []string{"cp CLOUDAI/" + cloudai.ScriptSource + "/" + cloudai.Script + " " + script.Quote(dir)}, spec.ConfigPath()
	if imported.Config != nil {
		if config, err = filepath.Abs(filepath.Join(dir, imported.Config.Name)); err != nil {
			return err
		}
		show(*imported.Config, "the cluster")
		next = append(next, "export TRAINYARD_CONFIG="+script.Quote(config))
	}
	for _, job := range imported.Jobs {
		show(job, outlook(filepath.Join(dir, job.Name), config))
	}
	for _, test := range imported.Skipped {
		s.out.Line("Skipped %s: only NeMoRun tests are imported", test)
	}
	s.out.Line("\nThe jobs run CloudAI's own training script. Copy it from your checkout of CloudAI, and start one:")
	for _, line := range append(next, script.Words("trainyard", "run", filepath.Join(dir, imported.Jobs[0].Name))) {
		s.out.Line("  %s", line)
	}
	return nil
}

// outlook says what `plan` makes of a job file. CloudAI checks only sweeps, so a test that it starts can be refused here.
func outlook(file, configPath string) string {
	var template *spec.Template
	var plan *sweep.Plan
	config, err := spec.LoadConfig(configPath)
	if err == nil {
		template, err = spec.Load(spec.Options{File: file, Config: config})
	}
	if err == nil {
		plan, err = sweep.NewPlan(template)
	}
	switch {
	case err != nil:
		return "it needs a change before it can run: " + strings.ReplaceAll(err.Error(), "\n", "; ")
	case !template.IsCampaign():
		return "one job"
	}
	return english.Plural(plan.Points-plan.Rejected, "trial", "") + " of " + english.Plural(plan.Points, "point", "")
}
