package remote

import (
	"context"
	"path"
	"path/filepath"
	"slices"

	"github.com/trainyard/trainyard/internal/backend"
	"github.com/trainyard/trainyard/spec"
)

// Vet refuses a job that could not get its code, or would lose its checkpoints.
func (s *Site) Vet(job *spec.Job, p Platform) error {
	lasts := Within(job.Output, p.Lasting...) || p.Shared && (job.Output == "" || Within(job.Output, s.cluster.Root))
	switch {
	case job.Checkpoint != nil && !lasts:
		return backend.Reject("checkpoint: the output would end with the attempt's container; set `output` to a folder on a mounted volume")
	case p.Shared:
	case len(job.Links) > 0:
		return backend.Reject("links: jobs on %s don't share the worker's disk; mount the data, and name it by its path", s.cluster.Name)
	case !s.UsesStore(p) && job.Code.Git == "" && job.Code.Dir != "":
		return backend.Reject("code: jobs on %s have no way to get %s; give the cluster a `store`, or write `code: {git: URL, commit: SHA}` or `code: none`",
			s.cluster.Name, job.Code.Dir)
	}
	return nil
}

// Check confirms that what a vetted job needs is there: its links, the store and its commit.
func (s *Site) Check(ctx context.Context, job *spec.Job, p Platform) (err error) {
	s.mu.Lock()
	sound := s.sound
	s.mu.Unlock()
	if p.Shared {
		err = backend.CheckLinks(job)
	} else if s.UsesStore(p) && !sound {
		err = s.Ping(ctx)
	}
	if err != nil {
		return err
	}
	return s.checkCommit(ctx, job, p)
}

func (s *Site) checkCommit(ctx context.Context, job *spec.Job, p Platform) error {
	if job.Code.Git == "" {
		return nil
	}
	files, err := s.code.list(ctx, job.Code)
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case err != nil && (p.Shared || s.UsesStore(p)):
		return nil // the job gets the starter's snapshot, so the worker needs no access
	case err != nil:
		return backend.Reject("%v", err)
	}
	if name := files.missingScript(job.Setup + "\n" + job.Run); name != "" {
		return backend.Reject(`code: commit %s has no %s; correct the path or push the file, or write "$PWD/%s" if the job makes it`,
			job.Code.Commit, name, path.Base(name))
	}
	return nil
}

// Within reports whether name is one of the folders, or lies in one.
func Within(name string, folders ...string) bool {
	return name != "" && slices.ContainsFunc(folders, func(folder string) bool {
		relative, err := filepath.Rel(folder, name)
		return err == nil && filepath.IsLocal(relative)
	})
}
