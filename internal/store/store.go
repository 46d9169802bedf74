// Package store keeps files on a disk or in an S3-compatible object store, behind one interface.
package store

import (
	"context"
	"fmt"
	"io"
	"path"
	"path/filepath"
)

// File is a file's base name and its size in bytes.
type File struct {
	Name string
	Size int64
}

// Store is a tree of files. Names are relative, with slashes, and cannot leave the tree.
// A missing file gives an error that matches fs.ErrNotExist.
type Store interface {
	// List returns the files directly in dir, sorted by name. A missing dir is empty.
	List(ctx context.Context, dir string) ([]File, error)
	// Open reads a file from offset. At or past its end there is nothing to read.
	Open(ctx context.Context, name string, offset int64) (io.ReadCloser, error)
	// Put creates or replaces a file with the size bytes of r. Readers see all of them or none.
	Put(ctx context.Context, name string, r io.Reader, size int64) error
	// Append writes data at offset, which must not lie past the file's end. Writing the same
	// bytes again is harmless, however they are divided among calls.
	Append(ctx context.Context, name string, offset int64, data []byte) error
	// Stat describes a file.
	Stat(ctx context.Context, name string) (File, error)
	// Remove deletes the file or the whole folder of that name, if there is one.
	Remove(ctx context.Context, prefix string) error
}

// cleanDir checks that a name stays within a store. The store's top is ".".
func cleanDir(name string) (string, error) {
	cleaned := path.Clean(name)
	if !filepath.IsLocal(cleaned) {
		return "", fmt.Errorf("%q is not a name within the store", name)
	}
	return cleaned, nil
}

// cleanName is cleanDir for a name that cannot be the store's top.
func cleanName(name string) (string, error) {
	if path.Clean(name) == "." {
		return "", fmt.Errorf("%q is not a name within the store", name)
	}
	return cleanDir(name)
}
