package clean

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/trainyard/trainyard/internal/runfolder"
)

// thinner sorts the files of working copies into those that the snapshot has, and those that jobs wrote.
type thinner struct {
	// code is the snapshot's folder, or empty.
	code string
	// remove deletes the files that the snapshot has. With all, the others go too.
	remove, all bool

	same, written tally
	buffers       [2][64 << 10]byte
}

func (t *thinner) job(ctx context.Context, job runfolder.Job) error {
	work := job.Work()
	if info, err := os.Lstat(work); err != nil || !info.IsDir() {
		return unlessMissing(err)
	}
	if t.remove {
		// This tells the script of a later attempt to put back what is missing, and to overwrite nothing.
		if err := unlessMissing(os.Rename(work+".copied", work+".cleaned")); err != nil {
			return err
		}
		if t.all {
			return os.RemoveAll(work)
		}
	}
	return t.folder(ctx, work, t.code)
}

// folder goes down both trees together, and follows a link in neither: one could lead to the user's own files.
func (t *thinner) folder(ctx context.Context, dir, original string) error {
	entries, err := os.ReadDir(dir)
	if err = errors.Join(err, ctx.Err()); err != nil {
		return err
	}
	for _, entry := range entries {
		path, twin := filepath.Join(dir, entry.Name()), filepath.Join(original, entry.Name())
		info, err := entry.Info()
		if err != nil {
			return err
		}
		frozen, err := os.Lstat(twin)
		switch paired := original != "" && err == nil; {
		case paired && info.IsDir() && frozen.IsDir():
			if err := t.folder(ctx, path, twin); err != nil {
				return err
			}
		case paired && t.identical(path, twin, info, frozen):
			t.same.files, t.same.bytes = t.same.files+1, t.same.bytes+info.Size()
			if t.remove {
				if err := os.Remove(path); err != nil {
					return err
				}
			}
		default:
			t.written.add(path)
		}
	}
	if t.remove {
		_ = os.Remove(dir) // it stays if anything is left in it
	}
	return nil
}

// identical reports false for what it can't read.
func (t *thinner) identical(a, b string, infoA, infoB fs.FileInfo) bool {
	const kindAndExecutable = fs.ModeType | 0o100
	if infoA.Mode()&kindAndExecutable != infoB.Mode()&kindAndExecutable || infoA.Size() != infoB.Size() {
		return false
	}
	if !infoA.Mode().IsRegular() {
		targetA, errA := os.Readlink(a)
		targetB, errB := os.Readlink(b)
		return errA == nil && errB == nil && targetA == targetB
	}
	fileA, err := os.Open(a)
	if err != nil {
		return false
	}
	defer func() { _ = fileA.Close() }()
	fileB, err := os.Open(b)
	if err != nil {
		return false
	}
	defer func() { _ = fileB.Close() }()
	for left := infoA.Size(); left > 0; {
		n := min(left, int64(len(t.buffers[0])))
		_, errA := io.ReadFull(fileA, t.buffers[0][:n])
		_, errB := io.ReadFull(fileB, t.buffers[1][:n])
		if errA != nil || errB != nil || !bytes.Equal(t.buffers[0][:n], t.buffers[1][:n]) {
			return false
		}
		left -= n
	}
	return true
}
