// Trainyard launches training jobs and sweep campaigns on clusters, and sees them through.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/urfave/cli/v2"

	"github.com/trainyard/trainyard/internal/term"
	"github.com/trainyard/trainyard/spec"
	"github.com/trainyard/trainyard/starter"
)

// The exit statuses.
const (
	exitFailed      = 1
	exitUsage       = 2
	exitUnreachable = 3
	exitInterrupted = 130
)

// errRunFailed ends the program once a failed or cancelled run has been shown.
var errRunFailed = errors.New("the run did not succeed")

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second Ctrl-C ends the program at once
	s := &session{out: term.New(os.Stdout), err: term.New(os.Stderr)}
	os.Exit(s.exitStatus(ctx, s.run(ctx, os.Args)))
}

// session is what every command works with. Results go to out, and progress to err.
type session struct {
	*starter.Client
	out, err *term.Screen
	// command holds the words after "--".
	command []string
}

func (s *session) commands() []*cli.Command {
	return []*cli.Command{
		s.runCommand(), s.planCommand(),
		s.listCommand(), s.statusCommand(), s.waitCommand(), s.logsCommand(), s.resultsCommand(), s.reportCommand(), s.explainCommand(), s.uiCommand(),
		s.cancelCommand(), s.retryCommand(), s.pauseCommand(), s.resumeCommand(), s.setCommand(),
		s.initCommand(), s.doctorCommand(), s.clustersCommand(), s.cleanCommand(), s.completionCommand(),
		s.serverCommand(), s.workerCommand(), s.presetsCommand(), s.importCommand(), s.schemaCommand(), s.versionCommand(),
	}
}

// The groups of commands in the help.
const (
	starting = "1. Start"
	watching = "2. Watch"
	steering = "3. Steer"
	setup    = "4. Set up"
)

func (s *session) run(ctx context.Context, args []string) (err error) {
	if s.Client, err = starter.New(program()); err != nil {
		return err
	}
	defer s.Close()
	app := &cli.App{
		Name:                      "trainyard",
		Usage:                     "launch training jobs and sweeps, and see them through",
		Version:                   version(),
		Commands:                  s.commands(),
		DisableSliceFlagSeparator: true,
		ExitErrHandler:            func(*cli.Context, error) {},
		OnUsageError:              usageError,
		Action:                    unknownCommand,
	}
	cli.FlagStringer = describeFlag
	for _, command := range app.Commands {
		adopt(command)
	}
	if i := slices.Index(args, "--"); i >= 0 {
		args, s.command = args[:i], args[i+1:]
	}
	return app.RunContext(ctx, append(args[:1:1], flagsFirst(app.Commands, args[1:])...))
}

func (s *session) exitStatus(ctx context.Context, err error) int {
	switch problems, listed := errors.AsType[spec.Problems](err); {
	case err == nil:
		return 0
	case errors.Is(err, errRunFailed):
		return exitFailed
	case ctx.Err() != nil:
		return exitInterrupted
	case listed:
		s.err.Line("%s", problems)
		return exitUsage
	}
	fmt.Fprintln(os.Stderr, s.err.Paint(term.Red, "trainyard:"), strings.TrimSpace(err.Error()))
	if starter.Unreachable(err) {
		return exitUnreachable
	}
	return exitUsage
}
