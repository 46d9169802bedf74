package snapshot

import (
	"archive/tar"
	"bufio"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/klauspost/compress/gzip"
)

const extension = ".tar.gz"

// packed is every entry's time, so that equal code gives equal archives. Python's wheel
// builders refuse files from before 1980.
var packed = time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)

// pack writes the archive, with the files' tally as its gzip comment. It fails with a
// changedError rather than pack a byte that the checksums do not cover.
func pack(ctx context.Context, w io.Writer, dir string, files []*file) error {
	buffered := bufio.NewWriterSize(w, bufferSize)
	compressed, err := gzip.NewWriterLevel(buffered, 2)
	if err != nil {
		return err
	}
	compressed.Comment = tallyOf(files).String()
	archive := tar.NewWriter(compressed)
	buffer := make([]byte, bufferSize)
	for _, f := range files {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := f.pack(archive, dir, buffer); err != nil {
			return err
		}
	}
	return errors.Join(archive.Close(), compressed.Close(), buffered.Flush())
}

func (f *file) pack(archive *tar.Writer, dir string, buffer []byte) error {
	// The GNU format takes names of any length and encoding.
	header := tar.Header{Format: tar.FormatGNU, Typeflag: tar.TypeReg, Name: f.name, Size: f.size, Mode: 0o644, ModTime: packed}
	switch f.kind {
	case symlink:
		header.Typeflag, header.Linkname, header.Mode = tar.TypeSymlink, string(f.content), 0o777
		return archive.WriteHeader(&header)
	case executable:
		header.Mode = 0o755
	}
	if err := archive.WriteHeader(&header); err != nil {
		return err
	}
	if f.content != nil {
		_, err := archive.Write(f.content)
		return err
	}
	source, err := f.open(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return changedError{f.name}
	} else if err != nil {
		return err
	}
	defer func() { _ = source.Close() }()
	// A log that has only grown still begins with the bytes that were summed.
	_, sum, err := copySum(archive, source, f.size, buffer)
	if err == nil && sum != f.sum {
		return changedError{f.name}
	}
	return err
}

// unpack extracts an archive into the empty folder dir, and returns the digest of what it wrote.
func unpack(ctx context.Context, r io.Reader, dir string) (digest string, err error) {
	compressed, err := gzip.NewReader(bufio.NewReaderSize(r, bufferSize))
	if err != nil {
		return "", err
	}
	archive := tar.NewReader(compressed)
	buffer := make([]byte, bufferSize)
	made := map[string]bool{dir: true}
	var files []*file
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err = errors.Join(err, ctx.Err()); err != nil {
			return "", err
		}
		if !filepath.IsLocal(header.Name) || header.Typeflag != tar.TypeReg && header.Typeflag != tar.TypeSymlink {
			return "", fmt.Errorf("the entry %q has no place in a snapshot", header.Name)
		}
		path := filepath.Join(dir, header.Name)
		if parent := filepath.Dir(path); !made[parent] {
			if err := os.MkdirAll(parent, 0o755); err != nil {
				return "", err
			}
			made[parent] = true
		}
		f, err := unpackEntry(archive, header, path, buffer)
		if err != nil {
			return "", err
		}
		files = append(files, f)
	}
	// Reading to the end checks gzip's own checksum.
	if _, err := io.Copy(io.Discard, compressed); err != nil {
		return "", err
	}
	// Symlinks come last, when every folder exists, so that nothing is written through one.
	for _, f := range files {
		if f.kind == symlink {
			if err := os.Symlink(string(f.content), filepath.Join(dir, f.name)); err != nil {
				return "", err
			}
		}
	}
	return digestOf(files), nil
}

func unpackEntry(r io.Reader, header *tar.Header, path string, buffer []byte) (*file, error) {
	f, perm := &file{name: header.Name, kind: regular}, fs.FileMode(0o644)
	if header.Typeflag == tar.TypeSymlink {
		f.kind, f.content = symlink, []byte(header.Linkname)
		f.sum = sha256.Sum256(f.content)
		return f, nil
	}
	if header.Mode&0o100 != 0 {
		f.kind, perm = executable, 0o755
	}
	target, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, perm)
	if err != nil {
		return nil, err
	}
	f.size, f.sum, err = copySum(target, r, header.Size, buffer)
	return f, errors.Join(err, target.Close())
}
