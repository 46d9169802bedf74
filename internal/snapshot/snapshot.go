// Package snapshot freezes code into a content-addressed archive, and installs that on a cluster.
package snapshot

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/trainyard/trainyard/internal/store"
)

// Options says what to freeze.
type Options struct {
	// Dir is a git work tree, a folder within one, or a plain folder.
	Dir string
	// Git and Commit name a revision to freeze instead. A relative path in Git starts from Dir.
	Git, Commit string
	// Skip lists paths, relative to the top of the code, that jobs get by other means.
	Skip []string
	// Avoid lists absolute folders that are never packed.
	Avoid []string
	// Limit caps the files' total size. Zero means no limit.
	Limit int64
	// Cache is the folder for archives and for what is known of unchanged files.
	Cache string
}

// Snapshot is frozen code.
type Snapshot struct {
	// Digest is a SHA-256 of the files' names, contents and executable bits, in hex.
	Digest string
	// Archive is the path of the .tar.gz in the cache.
	Archive string
	Files   int
	Bytes   int64
	// Commit is the checked-out commit, if any, and Dirty whether the files differ from it.
	Commit string
	Dirty  bool
	// LeftOut lists the top-level folders that were ignored or avoided.
	LeftOut []string
}

// Freeze packs the code as it is now. Concurrent calls may share a cache.
func Freeze(ctx context.Context, o Options) (Snapshot, error) {
	if err := os.MkdirAll(o.Cache, 0o700); err != nil {
		return Snapshot{}, fmt.Errorf("create the snapshot cache: %w", err)
	}
	dir := o.Dir
	if o.Git != "" {
		clone, err := os.MkdirTemp(o.Cache, ".tmp-")
		if err != nil {
			return Snapshot{}, err
		}
		defer func() { _ = os.RemoveAll(clone) }()
		if err := checkOut(ctx, clone, o); err != nil {
			return Snapshot{}, err
		}
		dir = clone
	}
	t, err := newTree(dir, o)
	if err != nil {
		return Snapshot{}, err
	}
	f := freezer{tree: t, cache: o.Cache, restless: map[string]bool{}}
	if o.Git == "" {
		f.sums = loadSums(o.Cache, t.dir)
	}

	var snap Snapshot
	var head revision
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		snap, err = f.freeze(ctx)
		return err
	})
	group.Go(func() (err error) {
		head, err = t.revision(ctx)
		return err
	})
	if err := group.Wait(); err != nil {
		return Snapshot{}, err
	}
	if !t.plain {
		snap.Commit, snap.Dirty = head.commit, head.dirty
	}
	return snap, nil
}

// A freezer reads each file twice: once for the digest, and once for the archive, which must agree.
type freezer struct {
	tree  *tree
	cache string
	sums  sums
	// restless files have changed between the two readings, so they are read once and held in memory.
	restless map[string]bool
}

// changedError reports a file that changed while it was being frozen.
type changedError struct{ name string }

func (e changedError) Error() string {
	return fmt.Sprintf("%q keeps changing while the code is frozen: stop what writes it, or add it to %s", e.name, ignoreFile)
}

func (f *freezer) freeze(ctx context.Context) (Snapshot, error) {
	const attempts = 10
	for attempt := 1; ; attempt++ {
		snap, err := f.attempt(ctx)
		changed, ok := errors.AsType[changedError](err)
		if !ok || attempt == attempts {
			return snap, err
		}
		f.restless[changed.name] = true
	}
}

func (f *freezer) attempt(ctx context.Context) (Snapshot, error) {
	began := time.Now()
	files, leftOut, err := f.tree.list(ctx)
	if err != nil {
		return Snapshot{}, err
	}
	if files, err = f.hashAll(ctx, files); err != nil {
		return Snapshot{}, err
	}
	total := tallyOf(files)
	snap := Snapshot{Digest: digestOf(files), Files: total.files, Bytes: total.bytes, LeftOut: leftOut}
	snap.Archive = filepath.Join(f.cache, snap.Digest+extension)
	if err = touch(snap.Archive); errors.Is(err, fs.ErrNotExist) {
		err = store.WriteWith(snap.Archive, 0o600, func(w io.Writer) error { return pack(ctx, w, f.tree.dir, files) })
	}
	if err != nil {
		return Snapshot{}, err
	}
	return snap, f.sums.save(files, began)
}

// touch marks something as in use, for whatever removes old snapshots.
func touch(path string) error {
	now := time.Now()
	return os.Chtimes(path, now, now)
}
