package starter

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/trainyard/trainyard/internal/ledger"
	"github.com/trainyard/trainyard/internal/secret"
	"github.com/trainyard/trainyard/internal/server"
	"github.com/trainyard/trainyard/internal/store"
	"github.com/trainyard/trainyard/spec"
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

// shell is how the latest shell to start a run finds its config and its clusters. The server goes by that,
// and not by whichever shell happened to restart it. It holds no secret.
type shell struct {
	Config string            `json:"config"`
	Path   []string          `json:"path"`
	Env    map[string]string `json:"env,omitempty"`
}

var clusterVariables = []string{"SLURM_CONF", "SLURM_CONF_SERVER", "KUBECONFIG"}

func (c *Client) readShell() shell {
	left := shell{Config: spec.ConfigPath(), Env: map[string]string{}}
	if data, err := os.ReadFile(c.file(shellFile)); err == nil {
		_ = json.Unmarshal(data, &left) // the next run writes it afresh
	}
	return left
}

// leaveShell adds to what earlier shells left, so that one without Slurm's module loaded strands no job.
func (c *Client) leaveShell() error {
	const mostFolders = 200
	before, now := c.readShell(), c.readShell()
	now.Config, now.Path = spec.ConfigPath(), nil
	for _, dir := range slices.Concat(filepath.SplitList(os.Getenv("PATH")), before.Path) {
		if filepath.IsAbs(dir) && !slices.Contains(now.Path, dir) && len(now.Path) < mostFolders {
			now.Path = append(now.Path, dir)
		}
	}
	for _, name := range clusterVariables {
		if value := os.Getenv(name); value != "" {
			now.Env[name] = value
		}
	}
	if reflect.DeepEqual(before, now) {
		return nil
	}
	data, err := json.MarshalIndent(now, "", "  ")
	if err = errors.Join(err, os.MkdirAll(c.home, 0o700)); err != nil {
		return fmt.Errorf("the home %s: %w", c.home, err)
	}
	return store.WriteFile(c.file(shellFile), data, 0o600)
}

func (s shell) enter() (err error) {
	for name, value := range s.Env {
		err = errors.Join(err, os.Setenv(name, value))
	}
	if len(s.Path) > 0 {
		err = errors.Join(err, os.Setenv("PATH", strings.Join(s.Path, string(filepath.ListSeparator))))
	}
	return err
}
