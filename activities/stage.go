package activities

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/trainyard/trainyard/internal/backend"
	"github.com/trainyard/trainyard/internal/ledger"
	"github.com/trainyard/trainyard/internal/runfolder"
	"github.com/trainyard/trainyard/internal/secret"
	"github.com/trainyard/trainyard/internal/snapshot"
	"github.com/trainyard/trainyard/spec"
)

func manifestOf(source ledger.Source) (*runfolder.Manifest, error) {
	manifest := new(runfolder.Manifest)
	if err := json.Unmarshal(source.Manifest, manifest); err != nil || manifest.Format > runfolder.Format {
		return nil, refuse(fmt.Sprintf("the worker can't read this run, and may need an upgrade: %v", err))
	}
	return manifest, nil
}

// Validate checks what only the worker can know: its cluster, its secrets and its channels.
func (a *Activities) Validate(ctx context.Context, source ledger.Source) error {
	ctx, stop := a.keepAlive(ctx, nil)
	defer stop()
	manifest, err := manifestOf(source)
	if err != nil {
		return err
	}
	template, job := manifest.Template, manifest.Template.Base()
	if template.Backend != a.Cluster.Backend {
		return refuse(fmt.Sprintf("your config says that %s is a %s cluster, but its worker runs %s", a.Cluster.Name, template.Backend, a.Cluster.Backend))
	}
	for _, channel := range job.Notify {
		if _, known := a.Channels[channel]; !known {
			return refuse(fmt.Sprintf("notify: the config of %s's worker has no channel %q", a.Cluster.Name, channel))
		}
	}
	if _, err := secret.Lookup(job.Secrets, a.Cluster.Secrets, a.Handover, manifest.Handover); err != nil {
		return refuse(err.Error())
	}
	for _, variant := range template.Variants() {
		if err := a.Backend.Check(ctx, variant); err != nil {
			return refusal(err)
		}
	}
	return nil
}

// Staged says where a run lives on its cluster. Output and Workdir are for a lone job.
type Staged struct {
	Folder  runfolder.Run `json:"folder"`
	Output  string        `json:"output,omitempty"`
	Workdir string        `json:"workdir,omitempty"`
}

// Stage installs the frozen code, once for the cluster, and creates the run's folder.
func (a *Activities) Stage(ctx context.Context, source ledger.Source) (Staged, error) {
	ctx, stop := a.keepAlive(ctx, nil)
	defer stop()
	manifest, err := manifestOf(source)
	if err != nil {
		return Staged{}, err
	}
	if digest := manifest.Code.Digest; digest != "" {
		var missing error
		_, err := snapshot.Install(ctx, a.Cluster.Root, digest, func() (io.ReadCloser, error) {
			archive, err := a.openArchive(ctx, manifest, source.Archive)
			if errors.Is(err, fs.ErrNotExist) {
				missing = refuse(a.whyNoCode(manifest))
			}
			return archive, err
		})
		if missing != nil {
			return Staged{}, missing
		} else if err != nil {
			return Staged{}, a.unwritable(err)
		}
	}
	staged := Staged{Folder: manifest.Folder(a.Cluster.Root)}
	if !manifest.Template.IsCampaign() {
		staged.Output, staged.Workdir = a.places(manifest, manifest.Template.Base(), staged.Folder.Job(0))
	}
	return staged, a.unwritable(a.Poller.Stage(staged.Folder, manifest))
}

// whyNoCode explains an archive that is nowhere to be found. A run that has a folder had its code once.
func (a *Activities) whyNoCode(manifest *runfolder.Manifest) string {
	if _, err := os.Stat(string(manifest.Folder(a.Cluster.Root))); err == nil {
		return "the code that was frozen for this run has been removed, as by `trainyard clean`, so it can't be retried; " +
			"start a new run, with --from to go on in a job's output"
	}
	return fmt.Sprintf("the code can't reach %s: its worker does not share your disk; "+
		"give the cluster a `store` in the worker's config, or use `code: {git: URL, commit: SHA}`", a.Cluster.Name)
}

// places says where a job's files are to be found. It leaves out a folder that ends with the job's containers.
func (a *Activities) places(manifest *runfolder.Manifest, job *spec.Job, folder runfolder.Job) (output, workdir string) {
	kept := func(dir string) string {
		if container, ok := a.Backend.(backend.Container); ok && !container.Keeps(job, dir) {
			return ""
		}
		return dir
	}
	return kept(manifest.OutputOf(job, folder)), kept(folder.Work())
}

// unwritable refuses a root that we may not write to. A full disk can clear, so that is tried again.
func (a *Activities) unwritable(err error) error {
	if errors.Is(err, fs.ErrPermission) {
		return refuse(fmt.Sprintf("the root of %s can't be written: %v", a.Cluster.Name, err))
	}
	return err
}

// openArchive finds the frozen code on a shared disk, in the store, or in its repository.
func (a *Activities) openArchive(ctx context.Context, manifest *runfolder.Manifest, path string) (io.ReadCloser, error) {
	if file, err := os.Open(path); err == nil {
		return file, nil
	}
	if a.Store != nil {
		if archive, err := a.Store.Open(ctx, snapshot.Name(manifest.Code.Digest), 0); !errors.Is(err, fs.ErrNotExist) {
			return archive, err
		}
	}
	repository := manifest.Template.Base().Code.Git
	if repository == "" {
		return nil, fs.ErrNotExist
	}
	frozen, err := snapshot.Freeze(ctx, snapshot.Options{Git: repository, Commit: manifest.Code.Commit, Cache: filepath.Join(a.Cluster.Root, "cache")})
	if err != nil {
		return nil, err
	}
	return os.Open(frozen.Archive)
}
