package main

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/trainyard/trainyard/run"
)

// flagsFirst moves a command's flags ahead of its arguments, since the parser stops at the first argument.
func flagsFirst(commands []*cli.Command, args []string) []string {
	i := slices.IndexFunc(commands, func(c *cli.Command) bool { return len(args) > 0 && c.HasName(args[0]) })
	if i < 0 {
		return args
	}
	command, flags := commands[i], []string{args[0]}
	if len(command.Subcommands) > 0 {
		return append(flags, flagsFirst(command.Subcommands, args[1:])...)
	}
	var rest []string
	for i := 1; i < len(args); i++ {
		if !strings.HasPrefix(args[i], "-") || args[i] == "-" {
			rest = append(rest, args[i])
			continue
		}
		if flags = append(flags, args[i]); takesValue(command, strings.TrimLeft(args[i], "-")) {
			if i++; i == len(args) {
				return flags // so that the missing value is reported, and no argument taken for it
			}
			flags = append(flags, args[i])
		}
	}
	return append(flags, rest...)
}

func takesValue(command *cli.Command, name string) bool {
	return slices.ContainsFunc(command.Flags, func(flag cli.Flag) bool {
		valued, ok := flag.(cli.DocGenerationFlag)
		return ok && valued.TakesValue() && slices.Contains(flag.Names(), name)
	})
}

// adopt gives a command and those under it our way of reporting bad usage.
func adopt(command *cli.Command) {
	command.OnUsageError, command.HideHelpCommand = usageError, true
	if command.Action == nil {
		command.Action = unknownCommand
	}
	for _, flag := range command.Flags {
		if repeated, ok := flag.(*cli.StringSliceFlag); ok {
			repeated.KeepSpace = true
		}
	}
	for _, sub := range command.Subcommands {
		adopt(sub)
	}
}

// describeFlag is a flag's line in the help. A word in backticks names its value. The library's own is twice as wide.
func describeFlag(flag cli.Flag) string {
	names, documented := flag.Names(), flag.(cli.DocGenerationFlag)
	form, usage := "--"+names[0], documented.GetUsage()
	if len(names) > 1 {
		form += ", -" + names[1]
	}
	if parts := strings.Split(usage, "`"); len(parts) > 2 && documented.TakesValue() {
		form, usage = form+" "+parts[1], strings.Join(parts, "")
	}
	if usual := strings.Trim(documented.GetDefaultText(), `"`); usual != "" && documented.TakesValue() {
		usage += " (default: " + usual + ")"
	}
	return form + "\t" + usage
}

func usageError(c *cli.Context, err error, _ bool) error {
	problem := err.Error()
	if name, unknown := strings.CutPrefix(problem, "flag provided but not defined: -"); unknown {
		if problem = "there is no flag --" + name; len(name) > 1 {
			if near := cli.SuggestFlag(c.Command.Flags, name, true); near != "" && near[2:3] == name[:1] {
				problem += "; did you mean " + near + "?"
			}
		}
	}
	return misuse(c, "%s", problem)
}

func unknownCommand(c *cli.Context) error {
	if !c.Args().Present() {
		if c.Command.Name == c.App.Name {
			return cli.ShowAppHelp(c)
		}
		return cli.ShowSubcommandHelp(c)
	}
	return misuse(c, "there is no command %q. %s", c.Args().First(), cli.SuggestCommand(c.Command.Subcommands, c.Args().First()))
}

func misuse(c *cli.Context, format string, args ...any) error {
	return fmt.Errorf("%s\nSee `%s --help`", fmt.Sprintf(format, args...), c.Command.HelpName)
}

// withID is the action of a command whose one argument is a run's id.
func withID(action func(*cli.Context, run.ID) error) cli.ActionFunc {
	return func(c *cli.Context) error {
		if c.NArg() != 1 || c.Args().First() == "" {
			return misuse(c, "%s takes the id of one run; `trainyard list` shows them", c.Command.Name)
		}
		return action(c, run.ID(c.Args().First()))
	}
}

func jsonFlag() cli.Flag { return &cli.BoolFlag{Name: "json", Usage: "print JSON"} }

func (s *session) printJSON(value any) error {
	encoder := json.NewEncoder(s.out)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

func (s *session) write(data []byte, err error) error {
	if err == nil {
		_, err = s.out.Write(data)
	}
	return err
}
