package spec

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/url"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/trainyard/trainyard/internal/yamltree"
)

var (
	backends    = []string{string(BackendLocal), string(BackendSlurm), string(BackendKubernetes), string(BackendLepton), string(BackendKAG)}
	clusterName = regexp.MustCompile(`^[\pL\pN_][\pL\pN\pM._-]*$`)
)

// LoadConfig reads the config at path, or at ConfigPath if path is empty. Only that file may be missing.
// Mistakes come as Problems.
func LoadConfig(path string) (*Config, error) {
	path = fromHere(cmp.Or(path, ConfigPath()))
	text, err := readFile(path)
	if err != nil && (!errors.Is(err, fs.ErrNotExist) || path != ConfigPath()) {
		return nil, Problems{problemf(yamltree.Pos{File: path}, "%v", err)}
	}
	tree, problems := yamltree.Parse(path, text)
	d := decoder{problems: problems, dir: filepath.Dir(path), pinPaths: true}
	config, at := &Config{}, d.root(tree)
	at.decode(config)
	config.complete(at)
	if err := d.problems.err(); err != nil {
		return nil, err
	}
	return config, nil
}

// complete adds the built-in clusters, and chooses the default.
func (c *Config) complete(at *place) {
	own := sortedKeys(c.Clusters)
	if c.Clusters == nil {
		c.Clusters = map[string]*Cluster{}
	}
	builtIn := []string{string(BackendLocal)}
	if _, err := exec.LookPath("sbatch"); err == nil {
		builtIn = append(builtIn, string(BackendSlurm))
	}
	for _, name := range builtIn {
		if c.Clusters[name] == nil {
			c.Clusters[name] = &Cluster{}
			at.key("clusters", name).holding(yamltree.NewMap(yamltree.Pos{})).decode(c.Clusters[name])
		}
	}
	switch usual := builtIn[len(builtIn)-1]; {
	case c.DefaultCluster != "":
		if _, err := c.Cluster(c.DefaultCluster); err != nil {
			at.key("default_cluster").fail("%v", err)
		}
	case len(own) == 1:
		c.DefaultCluster = own[0]
	case len(own) == 0, slices.Contains(own, usual):
		c.DefaultCluster = usual
	}
}

// Cluster finds a cluster by name. The empty name gives the default.
func (c *Config) Cluster(name string) (*Cluster, error) {
	name = cmp.Or(name, c.DefaultCluster)
	if cluster := c.Clusters[name]; cluster != nil {
		return cluster, nil
	}
	names := sortedKeys(c.Clusters)
	switch name {
	case "":
		return nil, fmt.Errorf("the config has no default_cluster; set it, or choose from %s with --cluster", strings.Join(names, ", "))
	case string(BackendSlurm):
		return nil, fmt.Errorf(`unknown cluster "slurm", as sbatch is not on the PATH; %s`, suggest(name, names))
	}
	return nil, fmt.Errorf("unknown cluster %q; %s", name, suggest(name, names))
}

func (c *Cluster) check(at *place) {
	if c.Name = at.name; !clusterName.MatchString(c.Name) || utf8.RuneCountInString(c.Name) > 100 {
		at.fail("a cluster's name has up to 100 letters, digits, '.', '_' and '-'")
	}
	if !at.key("backend").given() {
		if c.Backend = Backend(c.Name); !slices.Contains(backends, c.Name) {
			at.key("backend").fail("this key is required; choose from %s", strings.Join(backends, ", "))
		}
	}
	c.Root = cmp.Or(c.Root, filepath.Join(Home(), "clusters", c.Name))
	if c.Backend == BackendLocal {
		c.MaxJobs = cmp.Or(c.MaxJobs, runtime.NumCPU())
	}
	for name, source := range c.Secrets {
		checkEnvName(at.key("secrets", name), name)
		if at.key("secrets", name).node.Is(yamltree.Scalar) || source.Text != "" {
			at.key("secrets", name).fail("a secret's value does not belong in the config; write {env: NAME} or {file: PATH}")
		}
	}
	sections := yamltree.NewMap(at.pos())
	for _, name := range backends {
		if n := at.node.Get(name); n != nil && slices.Contains(keysOf(reflect.TypeFor[Job]()), name) {
			sections.Set(name, n)
		}
	}
	if len(sections.Keys()) > 0 {
		c.Defaults.Layers = slices.Insert(c.Defaults.Layers, 0, sections)
	}
}

// Defaults is a cluster's backend section and its `defaults`, as written.
type Defaults struct {
	Layers []*yamltree.Node `json:",omitempty"`
}

// readDefaults checks the keys. The values are checked with each job, which may supply what they use.
func readDefaults(at *place) Defaults {
	if at.node.Is(yamltree.Null) {
		return Defaults{}
	}
	if !at.node.Is(yamltree.Map) {
		at.fail("expected a map of a job file's keys, found %s", describe(at.node))
	}
	for _, key := range []string{"cluster", "extends"} {
		if at.key(key).given() {
			at.key(key).fail("this key belongs in the job file")
		}
	}
	at.keysOnly = true
	at.decode(&jobFile{})
	at.keysOnly = false
	return Defaults{Layers: []*yamltree.Node{at.node}}
}

func (s *Store) fromText(text string) { s.URL = text }

func (s *Store) check(at *place) {
	if at.node.Is(yamltree.Map) {
		at.require("url")
	}
	if address, err := url.Parse(s.URL); s.URL != "" && (err != nil || address.Scheme != "s3" || address.Host == "" || address.User != nil) {
		at.fail("write the store as s3://BUCKET/PREFIX")
	}
}

func (s *Source) fromText(text string) { s.Text = text }

func (s *Source) check(at *place) {
	at.exactlyOne("env", "file")
	if s.Env != "" {
		checkEnvName(at.key("env"), s.Env)
	}
}

func (c *Channel) check(at *place) {
	if !at.node.Is(yamltree.Map) {
		return
	}
	at.exactlyOne("slack", "webhook", "email", "command")
	for key, source := range map[string]*Source{"slack": c.Slack, "webhook": c.Webhook} {
		if source == nil || !at.key(key).node.Is(yamltree.Scalar) {
			continue
		}
		// The address is not quoted back, as it may hold a token.
		if address, err := url.Parse(source.Text); err != nil || address.Host == "" || address.Scheme != "http" && address.Scheme != "https" {
			at.key(key).fail("write an http or https URL, {env: NAME} or {file: PATH}")
		}
	}
}

func (e *Email) check(at *place) {
	at.require("server", "from", "to")
	if _, _, err := net.SplitHostPort(e.Server); err != nil && e.Server != "" {
		at.key("server").fail("%q has no port; write HOST:PORT, such as mail.example.com:587", e.Server)
	}
}
