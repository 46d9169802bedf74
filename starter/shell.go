package starter

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/trainyard/trainyard/internal/store"
	"github.com/trainyard/trainyard/spec"
)

// shell is how the latest shell to start a run finds its config and its clusters. The server goes by that,
// and not by whichever shell happened to restart it. It holds no secret.
type shell struct {
	Config string            `json:"config"`
	Path   []string          `json:"path"`
	Env    map[string]string `json:"env,omitempty"`
}

// clusterVariables are those that backends read, less any that can hold a token.
var clusterVariables = []string{"SLURM_CONF", "SLURM_CONF_SERVER", "KUBECONFIG", "KAG_PROJECT_HOST_ADDR", "KAG_PROJECT_ID", "LEPTON_CACHE_DIR"}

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
