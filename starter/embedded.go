package starter

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	"github.com/trainyard/trainyard/internal/ledger"
	"github.com/trainyard/trainyard/internal/secret"
	"github.com/trainyard/trainyard/internal/server"
)

// The files that the CLI and the embedded server share, in the home.
const (
	shellFile   = "shell.json"
	stoppedFile = "stopped"
)

func (c *Client) file(name string) string { return filepath.Join(c.home, name) }

func (c *Client) handover() secret.Handover { return secret.Handover{Dir: c.file("secrets")} }

func (c *Client) serverOptions() server.Options {
	return server.Options{
		Home: c.home, Version: c.program.Version, Built: c.program.Built, Command: c.program.Serve, Attributes: ledger.Attributes(),
	}
}

func (c *Client) ensureServer(ctx context.Context) (server.Info, error) {
	if _, err := os.Stat(c.file(shellFile)); err != nil {
		if err := c.leaveShell(); err != nil {
			return server.Info{}, err
		}
	}
	_ = os.Remove(c.file(stoppedFile))
	return server.Ensure(ctx, c.serverOptions())
}

// StartServer starts the embedded server if it is not running, and has it take up this shell's config.
// It fails if the worker of this cluster can't start, or for "" that of any.
func (c *Client) StartServer(ctx context.Context, cluster string) (server.Info, error) {
	if err := c.leaveShell(); err != nil {
		return server.Info{}, err
	}
	if _, err := c.Book(ctx); err != nil {
		return server.Info{}, err
	}
	err := c.server.Reload(ctx)
	if err != nil && cluster != "" && strings.HasPrefix(err.Error(), "cluster ") && !strings.Contains(err.Error(), "cluster "+cluster+":") {
		err = nil
	}
	return c.server, err
}

// StopServer stops the embedded server. Jobs go on.
func (c *Client) StopServer(ctx context.Context) error {
	if _, running, err := c.ServerStatus(); err == nil && running {
		// A command that is waiting for a run would otherwise start the server again. On a full disk it does.
		_ = os.WriteFile(c.file(stoppedFile), nil, 0o600)
	}
	return server.Stop(ctx, c.home)
}

// ServerStatus describes the embedded server, and starts nothing.
func (c *Client) ServerStatus() (info server.Info, running bool, err error) {
	return server.Status(c.home)
}

func (c *Client) stoppedOnPurpose() bool {
	_, err := os.Stat(c.file(stoppedFile))
	return err == nil
}
