package main

import (
	"github.com/urfave/cli/v2"

	"github.com/trainyard/trainyard/spec"
)

func (s *session) schemaCommand() *cli.Command {
	return &cli.Command{
		Name: "schema", Category: setup, ArgsUsage: "[job|config]", Usage: "print a JSON Schema for editors",
		Action: func(c *cli.Context) error {
			switch c.Args().First() {
			case "", "job":
				return s.write(spec.JobSchema())
			case "config":
				return s.write(spec.ConfigSchema())
			}
			return misuse(c, "there is a schema for `job` and one for `config`")
		},
	}
}
