// Package clean frees the disk of old snapshots and working copies. It plans first, and removes only on request.
//
// Logs and outputs are never touched. Neither is a run that is live, or that may belong to another Temporal,
// nor the code of one.
package clean

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/trainyard/trainyard/internal/runfolder"
)

// Options says what to clean.
type Options struct {
	Roots []string
	// Cache is the home's folder of archives, or empty.
	Cache string
	// Before is the time since which something must have been unused.
	Before time.Time
	// Written also removes what jobs wrote or changed in their working copies.
	Written bool
	// Namespace is the id of our Temporal namespace, and Ask tells what that knows of a run. Several are asked at once.
	Namespace string
	Ask       func(context.Context, *runfolder.Manifest) (Standing, error)
	// Needed holds the digests of snapshots to keep. Survey adds to it.
	Needed map[string]bool
}

// Standing is what Temporal knows of a run.
type Standing struct {
	Known, Open bool
	Ended       time.Time
}

// Kind is a kind of thing to remove.
type Kind string

// The kinds.
const (
	WorkingCopy Kind = "working copy"
	Snapshot    Kind = "snapshot"
	Cached      Kind = "cache"
	Leftover    Kind = "leftover"
)

// Item is one thing to remove. A campaign's working copies are one item.
type Item struct {
	Kind  Kind   `json:"kind"`
	Path  string `json:"path"`
	Bytes int64  `json:"bytes"`
	// Written counts the files that jobs wrote or changed. They stay unless Options.Written.
	Written int `json:"written_files,omitempty"`

	// remove reports false if the item has come into use again.
	remove func(context.Context) (bool, error)
}

// Plan is what can be removed, and what is left alone.
type Plan struct {
	Items []Item `json:"items"`
	// Live and Recent count the runs that are left alone because they are going, or ended too lately.
	Live   int `json:"live_runs"`
	Recent int `json:"recent_runs"`
	// Foreign counts the runs that another Temporal may have. Others lists the folders by which those are known.
	Foreign int      `json:"foreign_runs"`
	Others  []string `json:"other_temporals,omitempty"`

	options Options
}

// Survey makes a plan, and changes nothing.
func Survey(ctx context.Context, options Options) (*Plan, error) {
	p := &Plan{Items: []Item{}, options: options}
	// Working copies come first, as they are compared with snapshots.
	for _, root := range options.Roots {
		if err := p.addRuns(ctx, root); err != nil {
			return nil, err
		}
	}
	var err error
	for _, root := range options.Roots {
		err = errors.Join(err, p.addArchives(filepath.Join(root, "snapshots"), Snapshot), p.addArchives(filepath.Join(root, "cache"), Cached))
	}
	if options.Cache != "" {
		err = errors.Join(err, p.addArchives(options.Cache, Cached))
	}
	return p, err
}

// Bytes is the size of all that the plan removes.
func (p *Plan) Bytes() (total int64) {
	for _, item := range p.Items {
		total += item.Bytes
	}
	return total
}

// Apply removes the items, less any that have come into use since the survey, and returns the bytes freed.
// It goes on past one that it can't remove.
func (p *Plan) Apply(ctx context.Context) (freed int64, failures error) {
	for _, item := range p.Items {
		if err := ctx.Err(); err != nil {
			return freed, err
		}
		removed, err := item.remove(ctx)
		if failures = errors.Join(failures, err); removed && err == nil {
			freed += item.Bytes
		}
	}
	return freed, failures
}

// list reads a folder that need not exist.
func list(dir string) ([]fs.DirEntry, error) {
	entries, err := os.ReadDir(dir)
	return entries, unlessMissing(err)
}

func unlessMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// tally counts files and their bytes.
type tally struct {
	files int
	bytes int64
}

// add counts a file, or all that is in a folder. It follows no link, and skips what it can't read.
func (t *tally) add(path string) {
	_ = filepath.Walk(path, func(_ string, info fs.FileInfo, err error) error {
		if err == nil && !info.IsDir() {
			t.files, t.bytes = t.files+1, t.bytes+info.Size()
		}
		return nil
	})
}

// changedSince reports whether any of the paths has.
func changedSince(t time.Time, paths ...string) bool {
	for _, path := range paths {
		if info, err := os.Lstat(path); err == nil && info.ModTime().After(t) {
			return true
		}
	}
	return false
}
