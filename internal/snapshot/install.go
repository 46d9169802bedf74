package snapshot

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"

	"github.com/klauspost/compress/gzip"

	"github.com/trainyard/trainyard/internal/store"
)

const folder = "snapshots"

var validDigest = regexp.MustCompile(`^[0-9a-f]{64}$`)

// Dir is where a snapshot is unpacked under a cluster's root.
func Dir(root, digest string) string { return filepath.Join(root, folder, digest) }

// Name is the archive's name in a store, or under a cluster's root.
func Name(digest string) string { return folder + "/" + digest + extension }

// Install makes sure that a cluster's root has a snapshot, as Dir and as Name, and returns Dir.
// It calls open for the archive only if the root has no sound copy. Concurrent calls are harmless.
func Install(ctx context.Context, root, digest string, open func() (io.ReadCloser, error)) (dir string, err error) {
	if !validDigest.MatchString(digest) {
		return "", fmt.Errorf("%q is not a snapshot's digest", digest)
	}
	dir = Dir(root, digest)
	if intact(dir) {
		return dir, errors.Join(touch(dir), touch(dir+extension))
	}
	if install(ctx, dir, func() (io.ReadCloser, error) { return os.Open(dir + extension) }) == nil {
		return dir, nil
	}
	if err := install(ctx, dir, open); err != nil {
		return "", fmt.Errorf("install the code in %s: %w", dir, err)
	}
	return dir, nil
}

func install(ctx context.Context, dir string, open func() (io.ReadCloser, error)) error {
	source, err := open()
	if err != nil {
		return err
	}
	defer func() { _ = source.Close() }()
	// A snapshot does not keep permissions, and code that was private must not show on a shared disk.
	if err := os.MkdirAll(filepath.Dir(dir), 0o700); err != nil {
		return err
	}
	scratch, err := os.MkdirTemp(filepath.Dir(dir), ".tmp-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(scratch) }()
	fresh := filepath.Join(scratch, "fresh")
	// Modes are not frozen, so a private file of the user's relies on this one. Each job's copy inherits it.
	if err := os.Mkdir(fresh, 0o700); err != nil {
		return err
	}
	err = store.WriteWith(dir+extension, 0o644, func(w io.Writer) error {
		digest, err := unpack(ctx, io.TeeReader(source, w), fresh)
		if err == nil && digest != filepath.Base(dir) {
			return fmt.Errorf("the archive is damaged: its digest is %s", digest)
		}
		return err
	})
	if err != nil {
		return err
	}
	if os.Rename(fresh, dir) == nil || intact(dir) {
		return nil
	}
	if err := os.Rename(dir, filepath.Join(scratch, "damaged")); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := os.Rename(fresh, dir); err != nil && !intact(dir) {
		return err
	}
	return nil
}

// intact reports whether dir has as many files and bytes as its archive says. Scratch disks
// purge old files, and a power cut can empty new ones.
func intact(dir string) bool {
	archive, err := os.Open(dir + extension)
	if err != nil {
		return false
	}
	defer func() { _ = archive.Close() }()
	compressed, err := gzip.NewReader(archive)
	if err != nil {
		return false
	}
	var found tally
	err = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		found.files++
		info, err := entry.Info()
		if err == nil && info.Mode().IsRegular() {
			found.bytes += info.Size()
		}
		return err
	})
	return err == nil && found.String() == compressed.Comment
}
