package starter

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/trainyard/trainyard/internal/runfolder"
	"github.com/trainyard/trainyard/internal/snapshot"
	"github.com/trainyard/trainyard/spec"
)

// freeze packs a job's code as it is now. It gives the zero Snapshot for a job with no code.
func (c *Client) freeze(ctx context.Context, job *spec.Job) (snapshot.Snapshot, error) {
	if job.Code == (spec.Code{}) {
		return snapshot.Snapshot{}, nil
	}
	config, err := c.Config()
	if err = errors.Join(err, os.MkdirAll(c.home, 0o700)); err != nil {
		return snapshot.Snapshot{}, err
	}
	options := snapshot.Options{
		Dir: job.Code.Dir, Git: job.Code.Git, Commit: job.Code.Commit, Skip: job.Links,
		Avoid: []string{c.home}, Limit: int64(config.MaxSnapshot), Cache: c.file("cache"),
	}
	for _, cluster := range config.Clusters {
		options.Avoid = append(options.Avoid, cluster.Root)
	}
	return snapshot.Freeze(ctx, options)
}

// codeOf describes frozen code. The job starts in the copy's counterpart of dir, or at its root if that is outside.
func codeOf(frozen snapshot.Snapshot, job *spec.Job, dir string) runfolder.Code {
	code := runfolder.Code{Digest: frozen.Digest, Commit: frozen.Commit, Dirty: frozen.Dirty}
	top, topErr := filepath.EvalSymlinks(job.Code.Dir)
	dir, dirErr := filepath.EvalSymlinks(dir)
	if start, err := filepath.Rel(top, dir); job.Code.Dir != "" && errors.Join(topErr, dirErr, err) == nil && filepath.IsLocal(start) && start != "." {
		code.Start = filepath.ToSlash(start)
	}
	return code
}

// upload puts the code in the cluster's store, once, for a team's worker that may not share this disk.
func (c *Client) upload(ctx context.Context, cluster string, frozen snapshot.Snapshot) error {
	if c.Embedded() || frozen.Digest == "" {
		return nil
	}
	to, err := c.storeOf(ctx, cluster)
	if to == nil || err != nil {
		return err
	}
	if _, err := to.Stat(ctx, snapshot.Name(frozen.Digest)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	archive, err := os.Open(frozen.Archive)
	if err != nil {
		return err
	}
	defer archive.Close()
	info, err := archive.Stat()
	if err != nil {
		return err
	}
	return to.Put(ctx, snapshot.Name(frozen.Digest), archive, info.Size())
}
