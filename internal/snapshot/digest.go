package snapshot

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync/atomic"
	"syscall"

	"golang.org/x/sync/errgroup"
)

// kind is all that a snapshot keeps of a file's mode.
type kind byte

const (
	regular    kind = 'f'
	executable kind = 'x'
	symlink    kind = 'l'
	vanished   kind = 0
)

type checksum = [sha256.Size]byte

type file struct {
	name  string
	kind  kind
	size  int64
	sum   checksum
	stamp stamp
	// content is a symlink's target, or all of a file that is held in memory.
	content []byte
}

// digestOf identifies the files, in the order of their archive.
func digestOf(files []*file) string {
	hash := sha256.New()
	var record []byte
	for _, f := range files {
		record = append(append(record[:0], byte(f.kind)), f.sum[:]...)
		hash.Write(append(append(record, f.name...), 0))
	}
	return hex.EncodeToString(hash.Sum(nil))
}

// A tally counts files, and the bytes of those that are not symlinks.
type tally struct {
	files int
	bytes int64
}

func tallyOf(files []*file) tally {
	t := tally{files: len(files)}
	for _, f := range files {
		t.bytes += f.size
	}
	return t
}

func (t tally) String() string {
	return strconv.Itoa(t.files) + " files, " + strconv.FormatInt(t.bytes, 10) + " bytes"
}

const (
	// readers is sized for network disks, where each open is a round trip.
	readers    = 8
	bufferSize = 256 << 10
	maxHeld    = 64 << 20
)

// hashAll gives each file its checksum, and drops those that have vanished.
func (f *freezer) hashAll(ctx context.Context, files []*file) ([]*file, error) {
	var unknown []*file
	for _, file := range files {
		if known, ok := f.sums.known[file.name]; ok && known.Stamp == file.stamp && !f.restless[file.name] {
			file.sum = checksum([]byte(known.Sum))
		} else {
			unknown = append(unknown, file)
		}
	}
	var next atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	for range min(readers, len(unknown)) {
		group.Go(func() error {
			buffer := make([]byte, bufferSize)
			for i := next.Add(1) - 1; i < int64(len(unknown)) && ctx.Err() == nil; i = next.Add(1) - 1 {
				file := unknown[i]
				if err := file.hash(f.tree.dir, f.restless[file.name], buffer); errors.Is(err, fs.ErrNotExist) {
					file.kind = vanished
				} else if err != nil {
					return err
				}
			}
			return ctx.Err()
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(files, func(f *file) bool { return f.kind == vanished }), nil
}

func (f *file) hash(dir string, hold bool, buffer []byte) error {
	if f.kind == symlink {
		target, err := os.Readlink(filepath.Join(dir, f.name))
		f.content, f.sum = []byte(target), sha256.Sum256([]byte(target))
		return err
	}
	source, err := f.open(dir)
	if err != nil {
		return err
	}
	defer func() { _ = source.Close() }()
	// The size is taken anew: the walk's may be of a version that has since been replaced.
	info, err := source.Stat()
	if err != nil {
		return unreadable(err)
	}
	copied := io.Discard
	var held bytes.Buffer
	if hold = hold && info.Size() <= maxHeld; hold {
		copied = &held
	}
	if f.size, f.sum, err = copySum(copied, source, info.Size(), buffer); err != nil {
		return unreadable(err)
	}
	if hold {
		f.content = append([]byte{}, held.Bytes()...)
	}
	if f.size <= maxPointer && isPointer(buffer[:f.size]) {
		return fmt.Errorf("%q is a Git LFS pointer, not the file itself: run `git lfs install && git lfs pull`, or add it to %s",
			f.name, ignoreFile)
	}
	return nil
}

// open does not follow a symlink, or wait on a pipe, that has taken the file's place.
func (f *file) open(dir string) (*os.File, error) {
	source, err := os.OpenFile(filepath.Join(dir, f.name), os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, unreadable(err)
	}
	return source, nil
}

// copySum copies up to limit bytes, and returns their number and checksum.
func copySum(w io.Writer, r io.Reader, limit int64, buffer []byte) (int64, checksum, error) {
	hash := sha256.New()
	n, err := io.CopyBuffer(io.MultiWriter(hash, w), io.LimitReader(r, limit), buffer)
	return n, checksum(hash.Sum(nil)), err
}

// maxPointer is the size that the Git LFS specification keeps pointers under.
const maxPointer = 1024

func isPointer(content []byte) bool {
	return bytes.HasPrefix(content, []byte("version https://git-lfs.github.com/spec/v1")) && bytes.Contains(content, []byte("\noid sha256:"))
}
