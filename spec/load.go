package spec

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/trainyard/trainyard/internal/yamltree"
	"github.com/trainyard/trainyard/run"
)

// Options says what to load.
type Options struct {
	// File is the job file. Command stands in for its `run`; the words are quoted, not expanded.
	File    string
	Command []string
	// Dir is the folder where the command was typed. It defaults to the current one.
	Dir    string
	Config *Config
	// Lookup replaces Config.Cluster, so that a team's worker can be asked. Channels then go unchecked.
	Lookup func(cluster string) (*Cluster, error)

	// These are flags, unset when empty.
	Cluster, Nodes, GPUs, Time, Image string
	// Set holds key.path=VALUE words, Overrides NAME=VALUE words for params and vars, and Env literal K=V words.
	Set, Overrides, Env []string

	// ID defaults to a new one, and Started to now.
	ID      run.ID
	User    string
	Started time.Time
}

// fixedKeys are acted on once for the whole campaign.
var fixedKeys = []string{"name", "cluster", "code", "links", "pass_env", "secrets", "sweep", "notify"}

// Load reads, merges and checks a job. Mistakes come as Problems, all at once. An error from Lookup comes as it is.
func Load(o Options) (*Template, error) {
	if o.File == "" && len(o.Command) == 0 {
		return nil, Problems{{Message: "give a job file, or a command after --"}}
	}
	o.Dir = fromHere(o.Dir)
	l := &layers{dirs: map[string]string{"": realPath(o.Dir)}, done: map[string]bool{}}
	top := yamltree.Pos{File: o.File}
	l.add(&l.presets, yamltree.Nest([]string{"name"}, yamltree.String(yamltree.Escape(defaultName(o)), top)))
	if o.File != "" {
		top.Line = 1
		l.addFile(o.File, absolute(o.Dir, o.File), yamltree.Pos{})
	}
	if l.addFlags(o); l.incomplete {
		return nil, l.problems.err()
	}

	t := &Template{ID: o.ID, User: o.User, Started: cmp.Or(o.Started, time.Now()), source: source{Dir: l.dirs[o.File]}}
	cluster, err := l.findCluster(o, t)
	if err != nil {
		return nil, err
	}
	t.Cluster, t.Backend = cluster.Name, cluster.Backend
	fresh := l.addOverrides(o.Overrides, l.merge(cluster.Defaults))
	t.source.Job = l.merge(cluster.Defaults)
	t.source.Job.Pos = top
	t.source.Job.Set("cluster", yamltree.String(yamltree.Escape(t.Cluster), top))
	if !t.source.Job.Fits() {
		return nil, Problems{problemf(top, "with all its layers, the job is larger than the limit of 1 MiB")}
	}
	t.source.Passed, t.source.Typed = passed(t.source.Job), typedOf(o)
	p := compile(t.source.Job)
	t.program = func() *program { return p }

	l.problems.add(p.problems)
	for _, override := range fresh {
		l.problems.add(p.checkUsed(override))
	}
	t.identify(defaultName(o), &l.problems)
	t.survey(&l.problems)
	job, at := (&frame{p: p, t: t, point: t.source.First}).job()
	at.problems = nil
	t.checkCampaign(job, at)
	t.findCode(job, at, l.dirs)
	if o.Lookup == nil {
		o.Config.checkChannels(job, at.key("notify"))
	}
	if l.problems.add(at.problems); len(l.problems) > 0 {
		return nil, l.problems.err()
	}
	return t, nil
}

// passed copies the variables that pass_env names. An empty one counts as missing.
func passed(job *yamltree.Node) map[string]string {
	values := map[string]string{}
	for _, name := range job.Get("pass_env").AsList() {
		if value := os.Getenv(name.Text); value != "" {
			values[name.Text] = value
		}
	}
	return values
}

// findCluster gives a stand-in for a cluster that is not in the config, so that the other mistakes are found too.
func (l *layers) findCluster(o Options, t *Template) (*Cluster, error) {
	scratch := *l
	scratch.problems = nil
	scratch.files = slices.Clone(l.files)
	scratch.addOverrides(o.Overrides, scratch.merge(Defaults{}))
	tree := scratch.merge(Defaults{})
	at := new(decoder).root(tree).key("cluster")
	n := at.node
	if n != nil && yamltree.HasExpr(n.Text) {
		p := compile(tree)
		if len(p.usageOf(p.readsOf(n)).axes) > 0 {
			at.fail("it can't differ between the trials of a campaign, so it can't use a swept value")
		}
		n = (&frame{p: p, t: t, point: p.corner(0)}).fill(n, func(_ *yamltree.Node, err error) {
			at.problems.add(err)
			at.problems.add(p.problems)
		})
	}
	name := ""
	if !n.Is(yamltree.Null) {
		name = n.String()
	}
	switch {
	case len(at.problems) > 0:
	case o.Lookup != nil:
		return o.Lookup(name)
	case o.Config == nil:
		return nil, errors.New("spec.Load needs a Config or a Lookup")
	default:
		cluster, err := o.Config.Cluster(name)
		if err == nil {
			return cluster, nil
		}
		at.fail("%v", err)
	}
	l.problems.add(at.problems)
	return &Cluster{Name: name}, nil
}

// identify settles the name, and the id that is made from it.
func (t *Template) identify(fallback string, problems *Problems) {
	p := t.program()
	s := p.slots[p.own("name")]
	if s.use.id {
		problems.addf(s.pos, "name: the id is made from the name, so the name can't use it")
	}
	t.Name = fallback
	if n, _ := (&frame{p: p, t: t, point: p.corner(0)}).Value(p.own("name")); !n.Is(yamltree.Null) {
		t.Name = cmp.Or(n.String(), fallback)
	}
	if t.ID == "" {
		t.ID = run.NewID(t.Name)
	}
}

func (t *Template) checkCampaign(job *Job, at *place) {
	p := t.program()
	for _, key := range fixedKeys {
		if t.Varies(key) {
			at.key(key).fail("it can't differ between the trials of a campaign, so it can't use a swept value or the id")
		}
	}
	for i, axis := range p.axes {
		if r := axis.Range; r != nil && (!r.Int || r.Log) && job.Sweep.Search == Grid {
			at.problems.addf(p.axisPos[i], "%s: a grid can't cover this range; list its values, or set sweep.search to random or tpe, with sweep.trials", axis.Name)
		}
	}
}

func (c *Config) checkChannels(job *Job, at *place) {
	for _, name := range job.Notify {
		if _, found := c.Notify[name]; !found {
			at.item(name).fail("the config has no channel %q; %s", name, suggest(name, sortedKeys(c.Notify)))
		}
	}
}

// findCode settles the folder that is frozen, and the links within it.
func (t *Template) findCode(job *Job, top *place, dirs map[string]string) {
	at := top.key("code")
	from := cmp.Or(dirs[at.pos().File], t.source.Dir)
	switch {
	case at.failed[at.node], job.Code.Dir == none:
	case at.node.Is(yamltree.Map):
		if t.source.Git = job.Code.Git; strings.HasPrefix(job.Code.Git, ".") || strings.HasPrefix(job.Code.Git, "~") {
			t.source.Git = absolute(from, job.Code.Git)
		}
	case job.Code.Dir == "":
		t.source.Code = workTree(t.source.Dir)
	default:
		t.source.Code = realPath(absolute(from, job.Code.Dir))
		if info, err := os.Stat(t.source.Code); err != nil || !info.IsDir() {
			at.fail("%s is not a folder; write a folder, none, or {git: URL, commit: SHA}", t.source.Code)
			return
		}
	}
	for _, link := range job.Links {
		path := absolute(t.source.Dir, link)
		within, err := filepath.Rel(t.source.Code, path)
		_, missing := os.Stat(path)
		switch at := top.key("links").item(link); {
		case t.source.Code == "":
			at.fail("a link needs `code` to be a folder")
		case err != nil || within == "." || !filepath.IsLocal(within):
			at.fail("%s is not inside the code's folder, %s; make a symbolic link to it there, or use its absolute path in the job", link, t.source.Code)
		case missing != nil:
			at.fail("%s does not exist; links are relative to the job file", path)
		case !slices.Contains(t.source.Links, within):
			t.source.Links = append(t.source.Links, within)
		}
	}
}

// workTree gives the top of the git work tree that holds dir, or else dir.
func workTree(dir string) string {
	for top := dir; ; top = filepath.Dir(top) {
		// In a submodule or a linked work tree, .git is a file.
		info, err := os.Stat(filepath.Join(top, ".git"))
		if _, noHead := os.Stat(filepath.Join(top, ".git", "HEAD")); err == nil && (!info.IsDir() || noHead == nil) {
			return top
		}
		if top == filepath.Dir(top) {
			return dir
		}
	}
}
