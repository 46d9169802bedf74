package snapshot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"
)

// A tree is a folder of code, less what is to be left out. Its paths are absolute and resolved.
type tree struct {
	dir string
	// top is the git work tree that holds dir, if any.
	top string
	// plain is set by list when git has no say in which files count.
	plain       bool
	skip, avoid []string
	limit       int64
}

func newTree(dir string, o Options) (*tree, error) {
	resolved, err := resolve(dir)
	if err != nil {
		return nil, fmt.Errorf("code: %w", err)
	}
	if info, err := os.Stat(resolved); err != nil || !info.IsDir() {
		return nil, fmt.Errorf("code: %s is not a folder", dir)
	}
	t := &tree{dir: resolved, limit: cmp.Or(o.Limit, math.MaxInt64)}
	for _, name := range o.Skip {
		t.skip = append(t.skip, filepath.Join(t.dir, name))
	}
	for _, folder := range append(slices.Clip(o.Avoid), o.Cache) {
		if folder, err := resolve(folder); err == nil {
			t.avoid = append(t.avoid, folder)
		}
	}
	for top := t.dir; t.top == ""; top = filepath.Dir(top) {
		if isRepository(top) {
			t.top = top
		} else if top == filepath.Dir(top) {
			break
		}
	}
	return t, nil
}

func resolve(path string) (string, error) {
	path, err := filepath.EvalSymlinks(path)
	if err != nil || filepath.IsAbs(path) {
		return path, err
	}
	if path, err = filepath.Abs(path); err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(path)
}

// A scope decides which entries of a folder count.
type scope struct {
	// seen is git's word on every path below. Outside a repository it is nil, and gitignore stands in.
	seen      map[string]gitEntry
	gitignore rules
	ignore    rules
}

// A walk is one pass over a tree.
type walk struct {
	*tree
	files   []*file
	leftOut []string
	bytes   int64
	// giveUp is set once the limit is passed. Until then the walk looks for larger files to name.
	giveUp time.Time
}

// list returns the tree's files, and its top-level folders that are left out.
func (t *tree) list(ctx context.Context) (files []*file, leftOut []string, err error) {
	var s scope
	var above []string
	for dir := t.dir; t.top != "" && dir != t.top; {
		dir = filepath.Dir(dir)
		above = append(above, dir)
	}
	for _, dir := range slices.Backward(above) {
		if s.ignore, err = s.ignore.with(dir, ignoreFile); err != nil {
			return nil, nil, err
		}
	}
	w := walk{tree: t}
	if err := w.folder(ctx, t.dir, s, t.top != ""); err != nil && !errors.Is(err, fs.SkipAll) {
		return nil, nil, err
	}
	if w.bytes > t.limit {
		return nil, nil, w.tooLarge()
	}
	return w.files, w.leftOut, nil
}

// folder adds the files under dir. With askGit, dir is where a repository's word begins.
func (w *walk) folder(ctx context.Context, dir string, s scope, askGit bool) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return unreadable(err)
	}
	if s, err = w.enter(ctx, dir, entries, s, askGit); err != nil {
		return err
	}
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		if entry.Name() == ".git" || slices.Contains(w.skip, path) {
			continue
		}
		before := len(w.files)
		if w.wants(path, entry.IsDir(), s) {
			if err := w.entry(ctx, path, entry.IsDir(), s); err != nil {
				return err
			}
		}
		if dir == w.dir && entry.IsDir() && len(w.files) == before && !isEmpty(path) {
			w.leftOut = append(w.leftOut, entry.Name())
		}
	}
	return nil
}

// enter returns the scope within dir.
func (w *walk) enter(ctx context.Context, dir string, entries []fs.DirEntry, s scope, askGit bool) (_ scope, err error) {
	has := func(name string) bool {
		return slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() == name })
	}
	if has(ignoreFile) {
		if s.ignore, err = s.ignore.with(dir, ignoreFile); err != nil {
			return s, err
		}
	}
	if askGit {
		// Spare git a walk through data that is left out anyway.
		spare := slices.Concat(w.skip, w.avoid)
		for _, entry := range entries {
			if path := filepath.Join(dir, entry.Name()); entry.IsDir() && s.ignore.ignore(path, true) {
				spare = append(spare, path)
			}
		}
		s.gitignore = nil
		if s.seen, err = gitList(ctx, dir, spare); err != nil {
			return s, err
		}
		if dir == w.dir && dir != w.top && len(s.seen) == 0 {
			s.seen = nil // The repository ignores the very folder that was asked for.
		}
	}
	if dir == w.dir {
		w.plain = s.seen == nil
	}
	if s.seen == nil && has(".gitignore") {
		s.gitignore, err = s.gitignore.with(dir, ".gitignore")
	}
	return s, err
}

func (w *walk) wants(path string, isDir bool, s scope) bool {
	if s.seen != nil && s.seen[path] == gitUnseen {
		return false
	}
	return !slices.Contains(w.avoid, path) && !s.gitignore.ignore(path, isDir) && !s.ignore.ignore(path, isDir)
}

func (w *walk) entry(ctx context.Context, path string, isDir bool, s scope) error {
	name := strings.TrimPrefix(path[len(w.dir):], "/")
	if isDir {
		nested := s.seen[path] != gitFolder && isRepository(path)
		if s.seen[path] == gitSubmodule && !nested {
			if isEmpty(path) {
				return fmt.Errorf("the submodule %q is not checked out: run `git submodule update --init --recursive`, or add it to %s",
					name, ignoreFile)
			}
			s.seen = nil // Its files were put there without git.
		}
		return w.folder(ctx, path, s, nested)
	}

	var stat unix.Stat_t
	if err := unix.Lstat(path, &stat); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return unreadable(&fs.PathError{Op: "lstat", Path: path, Err: err})
	}
	f := &file{name: name, kind: regular, size: stat.Size, stamp: stampOf(&stat)}
	switch format := stat.Mode & unix.S_IFMT; {
	case format == unix.S_IFLNK:
		f.kind, f.size = symlink, 0
	case format != unix.S_IFREG:
		return nil // Sockets, pipes and devices have no content.
	case stat.Mode&unix.S_IXUSR != 0:
		f.kind = executable
	}
	w.files = append(w.files, f)
	if w.bytes += f.size; w.bytes > w.limit {
		if w.giveUp.IsZero() {
			w.giveUp = time.Now().Add(time.Second)
		} else if time.Now().After(w.giveUp) {
			return fs.SkipAll
		}
	}
	return nil
}

func (w *walk) tooLarge() error {
	var b strings.Builder
	size := func(n int64) string { return humanize.IBytes(uint64(n)) }
	fmt.Fprintf(&b, "the code in %s is at least %s, over the limit of %s. The largest files:", w.dir, size(w.bytes), size(w.limit))
	slices.SortStableFunc(w.files, func(a, b *file) int { return cmp.Compare(b.size, a.size) })
	for _, f := range w.files[:min(5, len(w.files))] {
		fmt.Fprintf(&b, "\n  %8s  %q", size(f.size), f.name)
	}
	fmt.Fprintf(&b, "\nName data in `links` or in %s, or raise max_snapshot in the config", ignoreFile)
	return errors.New(b.String())
}

func unreadable(err error) error {
	return fmt.Errorf("freeze the code: %w (make it readable, or add it to %s)", err, ignoreFile)
}

func isEmpty(dir string) bool {
	folder, err := os.Open(dir)
	if err != nil {
		return false
	}
	defer func() { _ = folder.Close() }()
	names, _ := folder.Readdirnames(1)
	return len(names) == 0
}
