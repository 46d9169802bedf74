package store_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/trainyard/trainyard/internal/store"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func put(t *testing.T, s store.Store, name, content string) {
	t.Helper()
	check(t, s.Put(t.Context(), name, strings.NewReader(content), int64(len(content))))
}

func read(t *testing.T, s store.Store, name string, offset int64) string {
	t.Helper()
	r, err := s.Open(t.Context(), name, offset)
	check(t, err)
	content, err := io.ReadAll(r)
	check(t, errors.Join(err, r.Close()))
	return string(content)
}

func wantList(t *testing.T, s store.Store, dir string, want ...store.File) {
	t.Helper()
	got, err := s.List(t.Context(), dir)
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("List(%q) = %v, %v; want %v", dir, got, err, want)
	}
}

func TestDisk(t *testing.T) { conform(t, store.Disk(filepath.Join(t.TempDir(), "new"))) }

// conform checks what every Store promises.
func conform(t *testing.T, s store.Store) {
	ctx := t.Context()
	t.Run("missing", func(t *testing.T) {
		put(t, s, "missing/folder/file", "x")
		wantList(t, s, "missing/none")
		for _, name := range []string{"missing/none", "missing/folder", "missing/folder/fil"} {
			if _, err := s.Stat(ctx, name); !errors.Is(err, fs.ErrNotExist) {
				t.Errorf("Stat(%q): %v", name, err)
			}
		}
		if _, err := s.Open(ctx, "missing/none", 0); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("Open: %v", err)
		}
		check(t, s.Remove(ctx, "missing/none"))
	})

	t.Run("put", func(t *testing.T) {
		const odd = "é +%20?#&"
		put(t, s, "put/a", "old and long")
		put(t, s, "put/a", "abc")
		put(t, s, "put/empty", "")
		put(t, s, "put/sub/deep", "x")
		put(t, s, "put/"+odd, "x")
		if s.Put(ctx, "put/a", strings.NewReader("cut"), 10) == nil {
			t.Error("a short reader was accepted")
		}
		wantList(t, s, "put", store.File{Name: "a", Size: 3}, store.File{Name: "empty"}, store.File{Name: odd, Size: 1})
		for offset, want := range map[int64]string{0: "abc", 2: "c", 3: "", 9: ""} {
			if got := read(t, s, "put/a", offset); got != want {
				t.Errorf("from %d: got %q, want %q", offset, got, want)
			}
		}
		if got := read(t, s, "put/empty", 0) + read(t, s, "put/"+odd, 0); got != "x" {
			t.Errorf("got %q", got)
		}
	})

	t.Run("append", func(t *testing.T) {
		const text = "0123456789"
		put(t, s, "append/log", text[:2])
		for _, span := range [][2]int{{2, 5}, {2, 5}, {5, 8}, {2, 3}, {4, 10}} {
			check(t, s.Append(ctx, "append/log", int64(span[0]), []byte(text[span[0]:span[1]])))
		}
		check(t, s.Append(ctx, "append/log.empty", 0, nil))
		wantList(t, s, "append", store.File{Name: "log", Size: 10}, store.File{Name: "log.empty"})
		for offset := range len(text) + 1 {
			if got := read(t, s, "append/log", int64(offset)); got != text[offset:] {
				t.Errorf("from %d: got %q", offset, got)
			}
		}
		put(t, s, "append/log", "new")
		if got := read(t, s, "append/log", 0); got != "new" {
			t.Errorf("after Put: got %q", got)
		}
	})

	t.Run("two writers and a reader", func(t *testing.T) {
		var text []byte
		for i := range 150 {
			text = fmt.Appendf(text, "line %d\n", i)
		}
		check(t, s.Append(ctx, "race/log", 0, nil))
		var writers sync.WaitGroup
		for _, step := range []int{11, 17} {
			writers.Go(func() {
				for at := 0; at < len(text); at += step {
					if err := s.Append(ctx, "race/log", int64(at), text[at:min(at+step, len(text))]); err != nil {
						t.Error(err)
					}
				}
			})
		}
		for range 20 {
			if got := read(t, s, "race/log", 0); !bytes.HasPrefix(text, []byte(got)) {
				t.Errorf("read %q", got)
			}
		}
		writers.Wait()
		if got := read(t, s, "race/log", 0); got != string(text) {
			t.Errorf("read %q", got)
		}
	})

	t.Run("remove", func(t *testing.T) {
		for _, name := range []string{"remove/1/a", "remove/1/sub/b", "remove/10/a", "remove/log2"} {
			put(t, s, name, "x")
		}
		check(t, s.Append(ctx, "remove/log", 0, []byte("x")))
		check(t, errors.Join(s.Remove(ctx, "remove/1"), s.Remove(ctx, "remove/log")))
		wantList(t, s, "remove/1")
		wantList(t, s, "remove/1/sub")
		wantList(t, s, "remove/10", store.File{Name: "a", Size: 1})
		wantList(t, s, "remove", store.File{Name: "log2", Size: 1})
	})

	t.Run("names stay inside", func(t *testing.T) {
		for _, name := range []string{"", ".", "a/..", "../beside"} {
			if s.Remove(ctx, name) == nil || s.Append(ctx, name, 0, nil) == nil {
				t.Errorf("%q was accepted", name)
			}
		}
	})
}

func TestDiskRefusesAGap(t *testing.T) {
	if store.Disk(t.TempDir()).Append(t.Context(), "log", 5, []byte("x")) == nil {
		t.Error("an append past the end was accepted")
	}
}

func TestFailedWriteChangesNothing(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "key")
	check(t, store.WriteFile(path, []byte("old"), 0o600))
	err := store.WriteWith(path, 0o644, func(w io.Writer) error {
		_, err := io.WriteString(w, "new")
		return errors.Join(err, io.ErrShortWrite)
	})
	if !errors.Is(err, io.ErrShortWrite) {
		t.Errorf("got %v", err)
	}
	entries, err := os.ReadDir(dir)
	check(t, err)
	info, err := os.Stat(path)
	check(t, err)
	if got := read(t, store.Disk(dir), "key", 0); got != "old" || len(entries) != 1 || info.Mode() != 0o600 {
		t.Errorf("content %q, mode %v, folder %v", got, info.Mode(), entries)
	}
}
