package lepton

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"go.yaml.in/yaml/v4"

	"github.com/trainyard/trainyard/internal/secret"
	"github.com/trainyard/trainyard/spec"
)

const gateway = "https://gateway.dgxc-lepton.nvidia.com/api/v2/workspaces/"

// login is where a workspace is, and how to get in.
type login struct {
	URL    string `yaml:"url"`
	Token  string `yaml:"auth_token"`
	Origin string `yaml:"workspace_origin_url"`
}

// loginFile is what `lep login` writes.
type loginFile struct {
	Current    string           `yaml:"current_workspace"`
	Workspaces map[string]login `yaml:"workspaces"`
}

// account finds the login for each request, so that a renewed token counts at once.
type account struct {
	config spec.Lepton

	mu sync.Mutex
	// workspace stays as first found: logging in to another must not make the running jobs vanish.
	workspace string
}

// find takes each value from the config, or else the environment, or else the login file.
func (a *account) find() (l login, err error) {
	file, err := readLoginFile()
	if err != nil {
		return l, err
	}
	id, idToken, _ := strings.Cut(os.Getenv("LEPTON_WORKSPACE_ID"), ":")
	a.mu.Lock()
	a.workspace = cmp.Or(a.workspace, a.config.Workspace, id, file.Current)
	workspace := a.workspace
	a.mu.Unlock()

	var env login
	if id == "" || id == workspace {
		env = login{os.Getenv("LEPTON_WORKSPACE_URL"), cmp.Or(idToken, os.Getenv("LEPTON_WORKSPACE_TOKEN")), os.Getenv("LEPTON_WORKSPACE_ORIGIN_URL")}
	}
	saved := file.Workspaces[workspace]
	l = login{cmp.Or(a.config.URL, env.URL, saved.URL), cmp.Or(env.Token, saved.Token), cmp.Or(env.Origin, saved.Origin)}
	if a.config.Token != nil {
		if l.Token, err = secret.Resolve(*a.config.Token, os.LookupEnv); err != nil {
			return l, fmt.Errorf("lepton.token: %w", err)
		}
	}
	if l.URL == "" && workspace != "" {
		l.URL = gateway + url.PathEscape(workspace)
	}
	if l.URL, l.Token = strings.TrimRight(l.URL, "/"), strings.TrimSpace(l.Token); l.URL == "" || l.Token == "" {
		return l, errors.New("not logged in to Lepton: run `lep login`, or set LEPTON_WORKSPACE_ID and LEPTON_WORKSPACE_TOKEN for the worker")
	}
	if address, err := url.Parse(l.URL); err == nil && l.Origin == "" {
		l.Origin = address.Scheme + "://" + address.Host
	}
	return l, nil
}

func readLoginFile() (file loginFile, err error) {
	name := filepath.Join(cmp.Or(os.Getenv("LEPTON_CACHE_DIR"), filepath.Join(os.Getenv("HOME"), ".cache/lepton")), "workspace_info.yaml")
	data, err := os.ReadFile(name)
	if errors.Is(err, fs.ErrNotExist) {
		return file, nil
	}
	// The decoder's error is dropped because it can quote the file.
	if err == nil && yaml.Unmarshal(data, &file) != nil {
		err = fmt.Errorf("%s is not a login file: run `lep login` again", name)
	}
	return file, err
}
