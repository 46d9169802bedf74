package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// Disk returns the store whose files are under the folder root, which need not exist yet.
func Disk(root string) Store { return disk(root) }

type disk string

func (d disk) path(name string) (string, error) {
	name, err := cleanName(name)
	return filepath.Join(string(d), name), err
}

func (d disk) List(_ context.Context, dir string) ([]File, error) {
	dir, err := cleanDir(dir)
	if err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(filepath.Join(string(d), dir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var files []File
	for _, entry := range entries {
		if entry.IsDir() || strings.HasPrefix(entry.Name(), tempPrefix) {
			continue
		}
		switch info, err := entry.Info(); {
		case err == nil:
			files = append(files, File{Name: entry.Name(), Size: info.Size()})
		case !errors.Is(err, fs.ErrNotExist):
			return nil, err
		}
	}
	return files, nil
}

func (d disk) Open(_ context.Context, name string, offset int64) (io.ReadCloser, error) {
	path, err := d.path(name)
	if err != nil {
		return nil, err
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	if _, err := file.Seek(offset, io.SeekStart); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

func (d disk) Put(_ context.Context, name string, r io.Reader, size int64) error {
	path, err := d.path(name)
	if err != nil {
		return err
	}
	return WriteWith(path, 0o644, func(w io.Writer) error {
		if n, err := io.CopyN(w, r, size); err != nil {
			return fmt.Errorf("write %s: after %d of %d bytes: %w", path, n, size, err)
		}
		return nil
	})
}

func (d disk) Append(_ context.Context, name string, offset int64, data []byte) (err error) {
	path, err := d.path(name)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if offset > info.Size() {
		return fmt.Errorf("append to %s at byte %d: it has only %d", path, offset, info.Size())
	}
	_, err = file.WriteAt(data, offset)
	return err
}

func (d disk) Stat(_ context.Context, name string) (File, error) {
	path, err := d.path(name)
	if err != nil {
		return File{}, err
	}
	info, err := os.Stat(path)
	if err != nil {
		return File{}, err
	}
	if info.IsDir() {
		return File{}, &fs.PathError{Op: "stat", Path: path, Err: fs.ErrNotExist}
	}
	return File{Name: info.Name(), Size: info.Size()}, nil
}

func (d disk) Remove(_ context.Context, prefix string) error {
	path, err := d.path(prefix)
	if err != nil {
		return err
	}
	return os.RemoveAll(path)
}
