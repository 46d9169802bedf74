package clean

import (
	"context"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/trainyard/trainyard/internal/runfolder"
	"github.com/trainyard/trainyard/internal/snapshot"
	"github.com/trainyard/trainyard/internal/watch"
)

// pollers is what a root's pollers have left in it.
type pollers struct {
	// live holds the nonces of runs with an attempt that has not ended, whatever Temporal says.
	live map[string]bool
	// others lists the folders of pollers that work for another Temporal.
	others []string
}

func readPollers(root, namespace string) (pollers, error) {
	found := pollers{live: map[string]bool{}}
	entries, err := list(filepath.Join(root, "live"))
	for _, entry := range entries {
		if !entry.IsDir() {
			continue
		}
		dir := filepath.Join(root, "live", entry.Name())
		orders, err := watch.LiveOrders(dir)
		if err != nil {
			return found, err
		}
		for _, order := range orders {
			found.live[order.Nonce] = true
		}
		if !strings.HasSuffix(dir, "."+namespace) {
			found.others = append(found.others, dir)
		}
	}
	return found, err
}

// stored is a run's folder, and what is known of it.
type stored struct {
	folder   runfolder.Run
	manifest *runfolder.Manifest
	Standing
}

// readRuns asks about several runs at once, since Temporal can be far away.
func (p *Plan) readRuns(ctx context.Context, root string) ([]stored, error) {
	entries, err := list(filepath.Join(root, "runs"))
	if err != nil {
		return nil, err
	}
	entries = slices.DeleteFunc(entries, func(entry fs.DirEntry) bool { return !entry.IsDir() })
	runs := make([]stored, len(entries))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(16)
	for i, entry := range entries {
		group.Go(func() (err error) {
			r := &runs[i]
			r.folder = runfolder.Run(filepath.Join(root, "runs", entry.Name()))
			if r.manifest, err = r.folder.ReadManifest(); err != nil {
				r.manifest = nil
				return unlessMissing(err) // an unreadable one could need any snapshot
			}
			r.Standing, err = p.options.Ask(ctx, r.manifest)
			return err
		})
	}
	err = group.Wait()
	return slices.DeleteFunc(runs, func(r stored) bool { return r.manifest == nil }), err
}

// addRuns plans for the working copies under a root, and notes the snapshots that must stay.
func (p *Plan) addRuns(ctx context.Context, root string) error {
	pollers, err := readPollers(root, p.options.Namespace)
	if err != nil {
		return err
	}
	p.Others = append(p.Others, pollers.others...)
	runs, err := p.readRuns(ctx, root)
	if err != nil {
		return err
	}
	var old []stored
	// A run that continues another writes in that one's folder.
	var continued []string
	for _, r := range runs {
		switch {
		case r.Open || pollers.live[r.manifest.Nonce]:
			p.Live++
		case !r.Known && len(pollers.others) > 0:
			// Nothing on disk tells a run that has ended from one that is paused, or between attempts.
			p.Foreign++
		case r.Ended.After(p.options.Before) || changedSince(p.options.Before, r.folder.File(runfolder.ManifestFile)):
			p.Recent++
		default:
			old = append(old, r)
			continue
		}
		p.options.Needed[r.manifest.Code.Digest], continued = true, append(continued, r.manifest.Output)
	}
	for _, r := range old {
		if slices.ContainsFunc(continued, func(output string) bool { return strings.HasPrefix(output, string(r.folder)+"/") }) {
			p.options.Needed[r.manifest.Code.Digest] = true
			p.Recent++
		} else if err := p.addCopies(ctx, r.folder, r.manifest); err != nil {
			return err
		}
	}
	return nil
}

func (p *Plan) addCopies(ctx context.Context, folder runfolder.Run, manifest *runfolder.Manifest) error {
	trials, err := list(folder.File("trials"))
	if err != nil {
		return err
	}
	jobs := []runfolder.Job{folder.Job(0)}
	for _, trial := range trials {
		if trial.IsDir() {
			jobs = append(jobs, runfolder.Job(folder.File("trials/"+trial.Name())))
		}
	}
	var code string
	if manifest.Code.Digest != "" {
		code = snapshot.Dir(folder.Root(), manifest.Code.Digest)
	}
	look := &thinner{code: code, all: p.options.Written}
	for _, job := range jobs {
		if err := look.job(ctx, job); err != nil {
			return err
		}
	}
	gone := look.same
	if p.options.Written {
		gone = tally{gone.files + look.written.files, gone.bytes + look.written.bytes}
	}
	if gone.files == 0 {
		return nil
	}
	p.Items = append(p.Items, Item{Kind: WorkingCopy, Path: string(folder), Bytes: gone.bytes, Written: look.written.files,
		remove: func(ctx context.Context) (removed bool, err error) {
			defer func() {
				if !removed {
					p.options.Needed[manifest.Code.Digest] = true
				}
			}()
			thin := &thinner{code: code, all: p.options.Written, remove: true}
			for _, job := range jobs {
				// A retry stores the manifest again before it starts any job.
				if changedSince(p.options.Before, folder.File(runfolder.ManifestFile)) {
					return false, nil
				}
				if err := thin.job(ctx, job); err != nil {
					return false, err
				}
			}
			return true, nil
		}})
	return nil
}
