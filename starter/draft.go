package starter

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/user"

	"github.com/trainyard/trainyard/internal/backend"
	"github.com/trainyard/trainyard/internal/runfolder"
	"github.com/trainyard/trainyard/internal/snapshot"
	"github.com/trainyard/trainyard/internal/sweep"
	"github.com/trainyard/trainyard/run"
	"github.com/trainyard/trainyard/spec"
	"github.com/trainyard/trainyard/worker"
)

// Draft is a job file that has been loaded and planned. Nothing has been started.
type Draft struct {
	Template *spec.Template
	Plan     *sweep.Plan
	Cluster  *spec.Cluster
	// Dir is the folder that the command was typed in.
	Dir string
}

// Load reads and plans a job file. It fills in the config, the user and the folder. With the embedded server,
// or a cluster that the user's own config describes, it needs no server.
func (c *Client) Load(ctx context.Context, options spec.Options) (draft Draft, err error) {
	if options.Config, err = c.Config(); err != nil {
		return draft, err
	}
	if options.Dir, err = os.Getwd(); err != nil {
		return draft, err
	}
	options.User = os.Getenv("USER")
	if me, err := user.Current(); err == nil {
		options.User = me.Username
	}
	var unreachable error
	if !c.Embedded() {
		options.Lookup = func(name string) (_ *spec.Cluster, err error) {
			if draft.Cluster, err = c.Cluster(ctx, name); Unreachable(err) {
				if own, ownErr := options.Config.Cluster(name); ownErr == nil {
					draft.Cluster = own
					return own, nil
				}
				unreachable = err
			}
			return draft.Cluster, err
		}
	}
	draft.Dir = options.Dir
	if draft.Template, err = spec.Load(options); unreachable != nil {
		return draft, unreachable
	} else if err != nil {
		return draft, err
	}
	if c.Embedded() {
		draft.Cluster = options.Config.Clusters[draft.Template.Cluster]
	}
	draft.Plan, err = sweep.NewPlan(draft.Template)
	return draft, err
}

// Runnable says why Start would refuse a draft, as far as that can be told without the cluster.
func (c *Client) Runnable(draft Draft) error {
	target, err := worker.NewBackend(draft.Cluster, c.Log)
	if err = cmp.Or(draft.Plan.Runnable(), err); err != nil {
		return err
	}
	for _, job := range draft.Template.Variants() {
		if err := target.Vet(job); err != nil {
			return err
		}
	}
	return nil
}

func (c *Client) manifest(draft Draft, frozen snapshot.Snapshot) *runfolder.Manifest {
	return &runfolder.Manifest{
		Format: runfolder.Format, Nonce: run.Nonce(), Template: draft.Template,
		Code: codeOf(frozen, draft.Template.Base(), draft.Dir), Env: c.jobEnvironment(draft.Template),
	}
}

// Script shows what would be submitted for a job, or for a campaign's first trial.
func (c *Client) Script(draft Draft) (string, error) {
	var first sweep.Trial
	if draft.Template.IsCampaign() {
		trials, _, err := sweep.Draw(draft.Template, sweep.Cursor{}, 1, nil)
		if len(trials) == 0 {
			return "", errors.Join(err, draft.Plan.Runnable())
		}
		first = trials[0]
	}
	job, err := draft.Template.Resolve(first.Number, first.Point)
	if err != nil {
		return "", err
	}
	var placeholder snapshot.Snapshot
	if job.Code != (spec.Code{}) {
		placeholder = snapshot.Snapshot{Digest: "DIGEST", Commit: job.Code.Commit}
	}
	target, err := worker.NewBackend(draft.Cluster, c.Log)
	if err != nil {
		return "", err
	}
	manifest := c.manifest(draft, placeholder)
	return target.Render(backend.NewTask(manifest.Folder(draft.Cluster.Root), manifest, job, first.Number, 1))
}
