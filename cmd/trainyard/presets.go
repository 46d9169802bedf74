package main

import (
	"github.com/urfave/cli/v2"

	"github.com/trainyard/trainyard/spec"
)

func (s *session) presetsCommand() *cli.Command {
	return &cli.Command{
		Name: "presets", Category: setup, ArgsUsage: "[NAME]", Usage: "list the presets for `extends`, or print one",
		Action: func(c *cli.Context) error {
			if c.NArg() == 0 {
				for _, name := range spec.Presets() {
					s.out.Line("%s", name)
				}
				return nil
			}
			return s.write(spec.Preset(c.Args().First()))
		},
	}
}
