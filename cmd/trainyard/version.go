package main

import (
	"fmt"
	"os"
	"runtime/debug"

	"github.com/urfave/cli/v2"

	"github.com/trainyard/trainyard/starter"
)

// release is set by the linker when a release is built.
var release string

func version() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}

// program describes this binary. Builds that are not releases share a version, so their sizes tell them apart.
func program() starter.Program {
	path, _ := os.Executable() // without it, starting the server fails and says so
	p := starter.Program{Version: version(), Serve: []string{path, "server", "serve"}}
	if info, err := os.Stat(path); err == nil {
		if p.Built = info.ModTime(); release == "" {
			p.Version += fmt.Sprintf("+%x", info.Size())
		}
	}
	return p
}

func (s *session) versionCommand() *cli.Command {
	return &cli.Command{
		Name: "version", Category: setup, Usage: "print the version",
		Action: func(*cli.Context) error {
			s.out.Line("trainyard %s", version())
			return nil
		},
	}
}
