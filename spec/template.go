package spec

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/trainyard/trainyard/internal/yamltree"
	"github.com/trainyard/trainyard/run"
)

// Template is a loaded job file: its layers merged and checked, its expressions not yet filled in. It needs
// neither the files nor the config, survives a round trip through JSON, and is safe for concurrent use.
type Template struct {
	ID      run.ID
	Name    string
	Cluster string
	User    string
	Backend Backend
	Started time.Time

	source  source
	program func() *program
}

// source is what a template keeps of the files and of the machine where they were loaded.
type source struct {
	Job *yamltree.Node `json:"job"`
	// Dir is the job file's folder.
	Dir   string   `json:"dir"`
	Code  string   `json:"code_dir,omitempty"`
	Git   string   `json:"code_git,omitempty"`
	Links []string `json:"links,omitempty"`
	// Passed holds the variables that pass_env names, for expressions.
	Passed map[string]string `json:"passed,omitempty"`
	// Typed is the command line that the job was loaded with.
	Typed typed `json:"typed,omitzero"`
	// First is an accepted point, if Load saw one.
	First Point `json:"first,omitempty"`
}

type templateJSON struct {
	ID      run.ID    `json:"id"`
	Name    string    `json:"name"`
	Cluster string    `json:"cluster"`
	Backend Backend   `json:"backend"`
	User    string    `json:"user,omitempty"`
	Started time.Time `json:"started"`
	source
}

// MarshalJSON writes the merged job file much as it was typed.
func (t Template) MarshalJSON() ([]byte, error) {
	return json.Marshal(templateJSON{t.ID, t.Name, t.Cluster, t.Backend, t.User, t.Started, t.source})
}

// UnmarshalJSON leaves compiling until the first use, as workflows often only pass a template on.
func (t *Template) UnmarshalJSON(data []byte) error {
	var read templateJSON
	if err := json.Unmarshal(data, &read); err != nil {
		return err
	}
	if !read.Job.Is(yamltree.Map) {
		return errors.New("the template has no job")
	}
	*t = Template{
		ID: read.ID, Name: read.Name, Cluster: read.Cluster, Backend: read.Backend, User: read.User, Started: read.Started,
		source: read.source, program: sync.OnceValue(func() *program { return compile(read.Job) }),
	}
	return nil
}

// Digest is equal for the same files, flags and cluster, whoever loads them and whenever.
func (t *Template) Digest() string {
	tree, _ := t.source.Job.MarshalJSON() // It never fails.
	return fmt.Sprintf("%.16x", sha256.Sum256(fmt.Appendf(tree, "%q %q %q", t.Cluster, t.source.Dir, t.source.Code)))
}

// Axes lists what is swept: params and vars in the order written, then resources.
func (t *Template) Axes() []Axis { return slices.Clone(t.program().axes) }

// IsCampaign reports whether the file sweeps anything, or asks for a number of trials.
func (t *Template) IsCampaign() bool {
	return len(t.program().axes) > 0 || !t.source.Job.Get("sweep", "trials").Is(yamltree.Null)
}

// Varies reports whether a top-level key, such as retry, can differ between trials.
func (t *Template) Varies(key string) bool {
	p := t.program()
	reads := p.readsOf(p.tree.Get(key))
	if key == "resources" {
		reads = append(reads, p.resources) // a list there is an axis, with no expression to read it
	}
	use := p.usageOf(reads)
	return len(use.axes) > 0 || use.id && t.IsCampaign()
}

func (t *Template) at(trial int, point Point) (*frame, error) {
	p := t.program()
	if !p.holds(point) {
		return nil, errPoint
	}
	return &frame{p: p, t: t, point: point, trial: trial}, nil
}

// Base gives the job at one point, for the keys that can't differ between trials: name, cluster, code, links,
// pass_env, secrets, sweep and notify.
func (t *Template) Base() *Job {
	job, _ := t.resolve(&frame{p: t.program(), t: t, point: t.source.First})
	return job
}

// Resolve gives the job of a trial, or with trial 0 and no point, the lone job. It does not check constraints.
func (t *Template) Resolve(trial int, point Point) (*Job, error) {
	f, err := t.at(trial, point)
	if err != nil {
		return nil, err
	}
	job, problems := t.resolve(f)
	if problems.add(f.p.problems); len(problems) > 0 {
		return nil, problems.err()
	}
	return job, nil
}

func (t *Template) resolve(f *frame) (*Job, Problems) {
	job, top := f.job()
	job.Name, job.Cluster = t.Name, t.Cluster
	job.Code.Dir, job.Code.Git, job.Links = t.source.Code, t.source.Git, slices.Clone(t.source.Links)
	if f.trial > 0 && job.Output != "" && !f.p.usageOf(f.p.readsOf(f.p.tree.Get("output"))).id {
		job.Output = filepath.Join(job.Output, strconv.Itoa(f.trial))
	}
	return job, top.problems
}

// Constraints lists the checks as written, in the order in which they are tried.
func (t *Template) Constraints() []string {
	var checks []string
	for _, c := range t.program().constraints {
		checks = append(checks, c.source)
	}
	return checks
}

// Check says why a point is rejected, with the values involved. It gives "" for a point that is accepted.
func (t *Template) Check(point Point) (rejection string) {
	return t.Explain(t.Failed(point), point)
}

// Failed gives the index among Constraints of the first that a point fails, or -1. It is Check without the wording.
func (t *Template) Failed(point Point) (constraint int) {
	f, err := t.at(0, point)
	if err != nil {
		return -1
	}
	return f.firstFailed()
}

// Explain words what Failed found.
func (t *Template) Explain(constraint int, point Point) (rejection string) {
	if !t.program().holds(point) {
		return errPoint.Error()
	}
	if constraint < 0 {
		return ""
	}
	c := t.program().constraints[constraint]
	rejection, _ = c.reasons.get(point, func() (string, error) {
		return c.explain(&frame{p: t.program(), t: t, point: point}), nil
	})
	return rejection
}

// Params gives each param, and each swept var or resource, as typed. One without a value at this point is left out.
func (t *Template) Params(point Point) map[string]string { return maps.Collect(t.EachParam(point)) }

// EachParam yields what Params holds, in the order written.
func (t *Template) EachParam(point Point) iter.Seq2[string, string] {
	return func(yield func(string, string) bool) {
		f, err := t.at(0, point)
		if err != nil {
			return
		}
		for _, id := range f.p.shown {
			if n, _ := f.Value(id); !n.Is(yamltree.Null) && !yield(f.p.slots[id].name, n.String()) {
				return
			}
		}
	}
}

// Resources gives what the job at a point asks for.
func (t *Template) Resources(point Point) (Resources, error) {
	f, err := t.at(0, point)
	if err != nil {
		return Resources{}, err
	}
	r, err := f.resources()
	if err != nil {
		var problems Problems
		problems.add(err)
		return r, problems
	}
	return r, nil
}
