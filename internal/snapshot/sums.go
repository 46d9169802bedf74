package snapshot

import (
	"bytes"
	"crypto/sha256"
	"encoding/gob"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/trainyard/trainyard/internal/store"
)

// settled is how old a change must be before a file's stamp is trusted. A second change within
// the same tick of the disk's clock, which can be two seconds long, would leave the stamp as it was.
const settled = 3 * time.Second

// A stamp differs whenever a settled file has changed. No program can set ctime back.
type stamp struct {
	Inode              uint64
	Size, Mtime, Ctime int64
}

func stampOf(stat *unix.Stat_t) stamp {
	return stamp{Inode: stat.Ino, Size: stat.Size, Mtime: stat.Mtim.Nano(), Ctime: stat.Ctim.Nano()}
}

type knownSum struct {
	Stamp stamp
	// Sum is text because gob encodes an array one element at a time.
	Sum string
}

// sums remembers the checksums of one folder's files between runs. The zero value remembers nothing.
type sums struct {
	path  string
	known map[string]knownSum
}

// loadSums takes a missing or damaged cache as empty.
func loadSums(cache, dir string) sums {
	s := sums{path: filepath.Join(cache, fmt.Sprintf("%x.sums", sha256.Sum256([]byte(dir))))}
	data, err := os.ReadFile(s.path)
	if err != nil || gob.NewDecoder(bytes.NewReader(data)).Decode(&s.known) != nil {
		s.known = nil
	}
	maps.DeleteFunc(s.known, func(_ string, k knownSum) bool { return len(k.Sum) != sha256.Size })
	return s
}

// save remembers the files that had settled when the walk began.
func (s sums) save(files []*file, began time.Time) error {
	cutoff := began.Add(-settled).UnixNano()
	known := make(map[string]knownSum, len(files))
	for _, f := range files {
		if f.kind != symlink && f.stamp.Ctime < cutoff && f.size == f.stamp.Size {
			known[f.name] = knownSum{Stamp: f.stamp, Sum: string(f.sum[:])}
		}
	}
	if s.path == "" || maps.Equal(known, s.known) {
		return nil
	}
	return store.WriteWith(s.path, 0o600, func(w io.Writer) error { return gob.NewEncoder(w).Encode(known) })
}
