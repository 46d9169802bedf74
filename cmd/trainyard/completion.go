package main

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/trainyard/trainyard/starter"
)

// completionScripts ask the program for the candidates, and fall back on file names when it has none.
var completionScripts = map[string]string{
	"bash": `_trainyard() {
	local IFS=$'\n'
	COMPREPLY=($("$1" completion --words -- "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null))
}
complete -o default -F _trainyard trainyard`,
	"zsh": `#compdef trainyard
_trainyard() {
	local -a found
	found=(${(f)"$(trainyard completion --words -- "${(@)words[2,CURRENT]}" 2>/dev/null)"})
	if (($#found)); then compadd -a found; else _files; fi
}
if [[ $funcstack[1] == _trainyard ]]; then _trainyard; else compdef _trainyard trainyard; fi`,
	"fish": `function __trainyard
	set -l word (commandline -ct)
	set -l found (trainyard completion --words -- (commandline -opc)[2..] "$word" 2>/dev/null)
	if set -q found[1]; printf '%s\n' $found; else; __fish_complete_path "$word"; end
end
complete -c trainyard -f -a '(__trainyard)'`,
}

func (s *session) completionCommand() *cli.Command {
	return &cli.Command{
		Name: "completion", Category: setup, ArgsUsage: "bash|zsh|fish", Usage: "print a shell's completion script",
		Flags: []cli.Flag{&cli.BoolFlag{Name: "words", Hidden: true}},
		Action: func(c *cli.Context) error {
			if last := len(s.command) - 1; c.Bool("words") && last >= 0 {
				ctx, cancel := context.WithTimeout(c.Context, 2*time.Second)
				defer cancel()
				for _, word := range s.candidates(ctx, s.command[:last], s.command[last]) {
					if strings.HasPrefix(word, s.command[last]) {
						s.out.Line("%s", word)
					}
				}
				return nil
			}
			script, known := completionScripts[c.Args().First()]
			if !known {
				return misuse(c, "there is completion for bash, zsh and fish, as in: source <(trainyard completion bash)")
			}
			s.out.Line("%s", script)
			return nil
		},
	}
}

// candidates lists what may follow the words typed. It never starts the server, and offers nothing after a failure.
func (s *session) candidates(ctx context.Context, typed []string, word string) (words []string) {
	command := &cli.Command{Subcommands: s.commands()}
	for ; len(command.Subcommands) > 0 && len(typed) > 0; typed = typed[1:] {
		if command = command.Command(typed[0]); command == nil {
			return nil
		}
	}
	var flag string
	if n := len(typed); n > 0 && strings.HasPrefix(typed[n-1], "-") {
		flag = strings.TrimLeft(typed[n-1], "-")
	}
	switch {
	case slices.Contains(typed, "--"):
	case flag == "cluster" || flag == "c":
		words, _ = s.ClusterNames(ctx)
	case takesValue(command, flag) && flag != "from":
	case strings.HasPrefix(word, "-"):
		for _, flag := range command.VisibleFlags() {
			words = append(words, "--"+flag.Names()[0])
		}
	case flag == "from" || strings.HasPrefix(strings.TrimLeft(command.ArgsUsage, "["), "ID"):
		if _, running, _ := s.ServerStatus(); running || !s.Embedded() {
			runs, _ := s.List(ctx, starter.Filter{Limit: 100})
			for _, status := range runs {
				words = append(words, string(status.ID))
			}
		}
	case command.ArgsUsage != "" && command.ArgsUsage == strings.ToLower(command.ArgsUsage):
		// A usage in lower case lists the choices themselves.
		words = strings.Split(strings.Trim(command.ArgsUsage, "[]"), "|")
	default:
		for _, sub := range command.VisibleCommands() {
			words = append(words, sub.Name)
		}
	}
	return words
}
