package remote

import (
	"archive/tar"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"sync"
	"time"

	"github.com/klauspost/compress/gzip"

	"github.com/trainyard/trainyard/internal/snapshot"
	"github.com/trainyard/trainyard/internal/store"
	"github.com/trainyard/trainyard/spec"
)

// codeCache spares each trial of a campaign the work that is the same for all.
type codeCache struct {
	uploading sync.Mutex
	// sums holds the SHA-256 of each archive that the store was seen to have, by name.
	sums map[string]string

	listing sync.Mutex
	listed  spec.Code
	at      time.Time
	files   tree
}

// upload makes sure that the store has the root's archive of a snapshot, which was checked when it was installed.
func (c *codeCache) upload(ctx context.Context, objects *store.S3, root, digest string) (name, sum string, err error) {
	c.uploading.Lock()
	defer c.uploading.Unlock()
	name = snapshot.Name(digest)
	_, err = objects.Stat(ctx, name)
	there := err == nil
	if there && c.sums[name] != "" {
		return name, c.sums[name], nil
	} else if !there && !errors.Is(err, fs.ErrNotExist) {
		return "", "", err
	}
	archive := filepath.Join(root, name)
	sum, size, err := sumOf(os.Open(archive))
	if err != nil {
		return "", "", err
	}
	var stored string
	if there {
		if stored, _, err = sumOf(objects.Get(ctx, name)); err != nil {
			return "", "", err
		}
	}
	if stored != sum {
		file, err := os.Open(archive)
		if err != nil {
			return "", "", err
		}
		if err := errors.Join(objects.Put(ctx, name, file, size), file.Close()); err != nil {
			return "", "", err
		}
	}
	if c.sums == nil {
		c.sums = map[string]string{}
	}
	c.sums[name] = sum
	return name, sum, nil
}

func sumOf(r io.ReadCloser, err error) (string, int64, error) {
	if err != nil {
		return "", 0, err
	}
	hash := sha256.New()
	size, err := io.Copy(hash, r)
	return hex.EncodeToString(hash.Sum(nil)), size, errors.Join(err, r.Close())
}

// tree holds the kind of each path in a commit, as in a tar header.
type tree map[string]byte

// list fetches a commit. A branch moves, so the answer is not kept for long.
func (c *codeCache) list(ctx context.Context, code spec.Code) (tree, error) {
	c.listing.Lock()
	defer c.listing.Unlock()
	if c.listed == code && time.Since(c.at) < 10*time.Second {
		c.at = time.Now()
		return c.files, nil
	}
	scratch, err := os.MkdirTemp("", "trainyard-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(scratch) }()
	frozen, err := snapshot.Freeze(ctx, snapshot.Options{Dir: code.Dir, Git: code.Git, Commit: code.Commit, Cache: scratch})
	if err != nil {
		return nil, err
	}
	files, err := readTree(frozen.Archive)
	if err == nil {
		c.listed, c.at, c.files = code, time.Now(), files
	}
	return files, err
}

func readTree(archive string) (tree, error) {
	file, err := os.Open(archive)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	unpacked, err := gzip.NewReader(file)
	if err != nil {
		return nil, err
	}
	files, entries := tree{".": tar.TypeDir}, tar.NewReader(unpacked)
	for {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return files, nil
		} else if err != nil {
			return nil, err
		}
		files[header.Name] = header.Typeflag
		for dir := path.Dir(header.Name); files[dir] == 0; dir = path.Dir(dir) {
			files[dir] = tar.TypeDir
		}
	}
}
