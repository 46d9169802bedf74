package snapshot

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"
)

func opener(path string) func() (io.ReadCloser, error) {
	return func() (io.ReadCloser, error) { return os.Open(path) }
}

func TestInstallOnce(t *testing.T) {
	want := files{"a": "a", "d/b": "b", "link": "-> a"}
	snap, root := freeze(t, Options{Dir: want.write(t, t.TempDir())}), t.TempDir()
	var installs sync.WaitGroup
	for range 8 {
		installs.Go(func() {
			if _, err := Install(t.Context(), root, snap.Digest, opener(snap.Archive)); err != nil {
				t.Error(err)
			}
		})
	}
	installs.Wait()
	shell(t, root, `cmp "$1" "$2"`, Name(snap.Digest), snap.Archive)

	if info, err := os.Stat(filepath.Join(root, folder)); err != nil || info.Mode().Perm() != 0o700 {
		t.Errorf("others can read the code: %v, %v", info, err)
	}

	for _, damage := range []string{"touch -t 200101010000 .", "rm d/b", ": >a"} {
		shell(t, Dir(root, snap.Digest), damage)
		dir, err := Install(t.Context(), root, snap.Digest, opener("/no/archive"))
		check(t, err)
		info, err := os.Stat(dir)
		check(t, err)
		entries, err := os.ReadDir(filepath.Dir(dir))
		check(t, err)
		if got := filesIn(t, dir); !maps.Equal(got, want) || time.Since(info.ModTime()) > time.Hour || len(entries) != 2 {
			t.Errorf("after %q: files %q, last used %v, beside %v", damage, got, info.ModTime(), entries)
		}
	}
}

func TestInstallRefusesBadArchives(t *testing.T) {
	snap := freeze(t, Options{Dir: files{"a": "a"}.write(t, t.TempDir())})
	good, err := os.ReadFile(snap.Archive)
	check(t, err)
	archiveOf := func(headers ...*tar.Header) []byte {
		var data bytes.Buffer
		compressed := gzip.NewWriter(&data)
		archive := tar.NewWriter(compressed)
		for _, header := range headers {
			check(t, archive.WriteHeader(header))
		}
		check(t, errors.Join(archive.Close(), compressed.Close()))
		return data.Bytes()
	}
	root := t.TempDir()
	link := &tar.Header{Typeflag: tar.TypeSymlink, Name: "out", Linkname: root}
	for name, data := range map[string][]byte{
		"cut short":           good[:len(good)-4],
		"other content":       archiveOf(&tar.Header{Name: "a"}),
		"parent":              archiveOf(&tar.Header{Name: "../../../escaped"}),
		"absolute":            archiveOf(&tar.Header{Name: root + "/escaped"}),
		"file through a link": archiveOf(link, &tar.Header{Name: "out/escaped"}),
		"link through a link": archiveOf(link, &tar.Header{Typeflag: tar.TypeSymlink, Name: "out/escaped", Linkname: "x"}),
	} {
		_, err := Install(t.Context(), root, snap.Digest, func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(data)), nil })
		if left := filesIn(t, root); err == nil || len(left) != 0 {
			t.Errorf("%s: error %v, left %q", name, err, left)
		}
	}
	if _, err := Install(t.Context(), root, "../x", opener(snap.Archive)); err == nil {
		t.Error("a path was taken for a digest")
	}
}
