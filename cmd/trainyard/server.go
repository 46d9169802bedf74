package main

import (
	"errors"
	"os"
	"strings"

	"github.com/urfave/cli/v2"
	"go.uber.org/zap"

	"github.com/trainyard/trainyard/internal/logging"
	"github.com/trainyard/trainyard/internal/script"
	"github.com/trainyard/trainyard/internal/server"
	"github.com/trainyard/trainyard/spec"
)

func (s *session) serverCommand() *cli.Command {
	return &cli.Command{
		Name: "server", Category: setup, Usage: "manage the embedded server, which commands start by themselves",
		Subcommands: []*cli.Command{
			{Name: "start", Usage: "start it in the background", Before: s.needEmbedded, Action: s.startServer},
			{Name: "stop", Usage: "stop it; jobs go on", Action: func(c *cli.Context) error {
				return s.confirm(s.StopServer(c.Context), "The server is stopped. Jobs go on, and the next command starts it again.")
			}},
			{Name: "status", Usage: "say whether it runs, and start nothing", Flags: []cli.Flag{jsonFlag()}, Action: s.serverStatus},
			{Name: "env", Usage: "print what the temporal CLI needs, for eval", Before: s.needEmbedded, Action: s.serverEnv},
			{Name: "serve", Usage: "run it in the foreground", Action: func(c *cli.Context) error {
				s.Log = logging.New(os.Stderr, zap.InfoLevel, true)
				return s.Serve(c.Context)
			}},
		},
	}
}

func (s *session) needEmbedded(*cli.Context) error {
	if !s.Embedded() {
		return errors.New("TEMPORAL_ADDRESS or a Temporal profile is set, so no server is embedded")
	}
	return nil
}

func (s *session) startServer(c *cli.Context) error {
	info, err := s.StartServer(c.Context, "")
	if err == nil {
		s.describeServer(info)
	}
	return err
}

func (s *session) serverStatus(c *cli.Context) error {
	info, running, err := s.ServerStatus()
	switch {
	case err != nil:
		return err
	case c.Bool("json") && running:
		return s.printJSON(struct {
			Running bool `json:"running"`
			server.Info
		}{true, info})
	case c.Bool("json"):
		s.out.Line(`{"running": false, "pid": 0, "ports": []}`)
	case running:
		s.describeServer(info)
	default:
		s.out.Line("The server is not running. The next command that needs it starts it.")
	}
	return nil
}

func (s *session) describeServer(info server.Info) {
	s.out.Line("The server is running on %s, as process %d.", info.Host, info.PID)
	s.out.Field("Version", info.Version)
	s.out.Field("Home", spec.Home())
	s.out.Field("UI", info.Link(""))
}

func (s *session) serverEnv(c *cli.Context) error {
	if _, err := s.Book(c.Context); err != nil {
		return err
	}
	info, _, err := s.ServerStatus()
	if err != nil {
		return err
	}
	for _, entry := range info.Env() {
		name, value, _ := strings.Cut(entry, "=")
		s.out.Line("export %s=%s", name, script.Quote(value))
	}
	return nil
}
