package snapshot

import (
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

func TestMain(m *testing.M) {
	for name, value := range map[string]string{
		"GIT_CONFIG_GLOBAL": os.DevNull, "GIT_CONFIG_NOSYSTEM": "1",
		"GIT_AUTHOR_NAME": "test", "GIT_AUTHOR_EMAIL": "test@example.com",
		"GIT_COMMITTER_NAME": "test", "GIT_COMMITTER_EMAIL": "test@example.com",
	} {
		_ = os.Setenv(name, value)
	}
	m.Run()
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// files gives contents by name. A symlink is "-> TARGET", and an executable starts with "#!".
type files map[string]string

func (want files) write(t *testing.T, dir string) string {
	t.Helper()
	for name, content := range want {
		path := filepath.Join(dir, name)
		check(t, os.MkdirAll(filepath.Dir(path), 0o755))
		if target, ok := strings.CutPrefix(content, "-> "); ok {
			check(t, os.Symlink(target, path))
		} else if strings.HasPrefix(content, "#!") {
			check(t, os.WriteFile(path, []byte(content), 0o555))
		} else {
			check(t, os.WriteFile(path, []byte(content), 0o644))
		}
	}
	return dir
}

func filesIn(t *testing.T, dir string) files {
	t.Helper()
	found := files{}
	check(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err != nil || info.IsDir() {
			return err
		}
		name := path[len(dir)+1:]
		if target, err := os.Readlink(path); err == nil {
			found[name] = "-> " + target
			return nil
		}
		content, err := os.ReadFile(path)
		found[name] = string(content)
		if info.Mode()&0o200 == 0 || (info.Mode()&0o100 != 0) != strings.HasPrefix(found[name], "#!") {
			t.Errorf("%s has mode %v", name, info.Mode())
		}
		return err
	}))
	return found
}

func shell(t *testing.T, dir, script string, args ...string) string {
	t.Helper()
	cmd := exec.Command("bash", append([]string{"-ec", `git() { command git -c protocol.file.allow=always "$@"; }; ` + script, "bash"}, args...)...)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return strings.TrimSpace(string(out))
}

func repository(t *testing.T, content files) string {
	t.Helper()
	dir := content.write(t, t.TempDir())
	shell(t, dir, "git init -q; git add -f .; git commit -qm first")
	return dir
}

func freeze(t *testing.T, o Options) Snapshot {
	t.Helper()
	if o.Cache == "" {
		o.Cache = t.TempDir()
	}
	snap, err := Freeze(t.Context(), o)
	check(t, err)
	return snap
}

// wantFiles checks what both tar and Install make of a snapshot.
func wantFiles(t *testing.T, snap Snapshot, want files) {
	t.Helper()
	untarred := t.TempDir()
	shell(t, untarred, `tar -xzf "$1"`, snap.Archive)
	installed, err := Install(t.Context(), t.TempDir(), snap.Digest, opener(snap.Archive))
	check(t, err)
	for _, dir := range []string{untarred, installed} {
		if got := filesIn(t, dir); !maps.Equal(got, want) || snap.Files != len(want) {
			t.Errorf("%d files:\n got %q\nwant %q", snap.Files, got, want)
		}
	}
}

func wantRefusal(t *testing.T, o Options, parts ...string) string {
	t.Helper()
	o.Cache = t.TempDir()
	_, err := Freeze(t.Context(), o)
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("want an error with %q, got %v", part, err)
		}
	}
	return err.Error()
}

func TestWorkTreeAsGitSeesIt(t *testing.T) {
	kept := files{
		".gitignore": "*.log\nwandb/\n", ignoreFile: "papers/\u00a0\r*.ipynb\r\n", "forced.log": "tracked", "run.sh": "#!/bin/sh", "empty": "",
		"link": "-> run.sh", "far": "-> /no/such/place", "a b\n\t\"'é": "odd", "-rf": "dash", "? x": "query", strings.Repeat("long/", 40) + "x": "deep",
	}
	dir := repository(t, files{"edited": "old", "deleted": "x", "papers/a.pdf": "x", "src/a.ipynb": "x", "data/x": "x", "was-dir/x": "x"})
	kept.write(t, dir)
	commit := shell(t, dir, "git add -f .; git commit -qm more; git rev-parse HEAD")
	if snap := freeze(t, Options{Dir: dir}); snap.Dirty || snap.Commit != commit {
		t.Errorf("clean tree: %+v", snap)
	}

	shell(t, dir, "rm -r deleted was-dir; mkdir nothing; mkfifo pipe")
	changes := files{"edited": "new", "src/untracked": "new", "was-dir": "-> src"}
	changes.write(t, dir)
	files{"train.log": "x", "wandb/run/x": "x", "data/new": "x", "home/db": "x"}.write(t, dir)
	maps.Copy(kept, changes)
	alias := filepath.Join(t.TempDir(), "alias")
	check(t, os.Symlink(dir, alias))
	snap := freeze(t, Options{Dir: dir, Skip: []string{"./data/"}, Avoid: []string{alias + "/home"}, Cache: dir + "/src/cache"})
	wantFiles(t, snap, kept)
	if !snap.Dirty || !slices.Equal(snap.LeftOut, []string{"home", "papers", "wandb"}) {
		t.Errorf("got %+v", snap)
	}
}

func TestSubfolder(t *testing.T) {
	dir := repository(t, files{".gitignore": "*.log\n/build\n", ignoreFile: "/sub/big\n", "top": "x", "sub/a": "a", "sub/big": "x"})
	files{"sub/b": "b", "sub/x.log": "x", "build/made": "made"}.write(t, dir)
	wantFiles(t, freeze(t, Options{Dir: dir + "/sub"}), files{"a": "a", "b": "b"})
	wantFiles(t, freeze(t, Options{Dir: dir + "/build"}), files{"made": "made"})
}

func TestPlainFolder(t *testing.T) {
	want := files{"a.py": "a", ".gitignore": "data\n", ignoreFile: "\xff\xfe*\x00.\x00p\x00t\x00\r\x00\n\x00"}
	dir := files{"data/x": "x", "model.pt": "x"}.write(t, want.write(t, t.TempDir()))
	t.Setenv("PATH", "") // It needs no git.
	snap := freeze(t, Options{Dir: dir})
	t.Setenv("PATH", "/usr/bin:/bin")
	wantFiles(t, snap, want)
	wantFiles(t, freeze(t, Options{Dir: t.TempDir()}), files{})
}

func TestIgnoreRulesAgreeWithGit(t *testing.T) {
	tree := files{}
	for _, name := range []string{"a", "b.c", ".d", "#e", "f ", "x/a", "x/b.c", "x/y/a", "x/y/z/b.c", "y/x/a", "y/b"} {
		tree[name] = name
	}
	dir := tree.write(t, t.TempDir())
	gitDir := t.TempDir()
	shell(t, gitDir, "git init -q --bare")
	for _, patterns := range []string{
		"a", "/a", "x/", "a/", "x/a", "*.c", "*", "**/y", "x/**", "x/**/b.c", "**/x/a", "*/a", "?", "[!a]", "[a-b]*", "#e", `\#e`, `f\ `, "a  ",
		"*.c\n!x/b.c", "x\n!x/a", "x/*\n!x/y", "*\n!*/\n!a", "\ufeffa\r\nb.c\r\n", "[",
	} {
		for _, place := range []string{".gitignore", "x/.gitignore"} {
			files{place: patterns}.write(t, dir)
			want := strings.Split(shell(t, dir, `git --git-dir="$1" --work-tree=. ls-files -z -o --exclude-standard`, gitDir), "\x00")
			tree, err := newTree(dir, Options{Cache: gitDir})
			check(t, err)
			listed, _, err := tree.list(t.Context())
			check(t, err)
			got := []string{""}
			for _, f := range listed {
				got = append(got, f.name)
			}
			if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
				t.Errorf("%q in %s: got %q, want %q", patterns, place, got, want)
			}
			check(t, os.Remove(filepath.Join(dir, place)))
		}
	}
}

func TestSubmodules(t *testing.T) {
	inner := repository(t, files{"inner.py": "inner", ".gitignore": "*.so\n"})
	middle := repository(t, files{"middle.py": "middle"})
	top := repository(t, files{"top.py": "top"})
	shell(t, middle, `git submodule -q add "$1" deps/inner; git commit -qm inner`, inner)
	commit := shell(t, top, `git submodule -q add "$1" lib; git commit -qm lib; git rev-parse HEAD`, middle)
	wantRefusal(t, Options{Dir: top}, `"lib/deps/inner"`, "git submodule update --init --recursive")
	files{ignoreFile: "inner"}.write(t, top)
	freeze(t, Options{Dir: top})

	shell(t, top, "rm "+ignoreFile+"; git submodule -q update --init --recursive")
	clean := freeze(t, Options{Dir: top})
	shell(t, top, `git clone -q "$1" vendor/clone; git commit -qm later --allow-empty`, inner)
	files{"lib/deps/inner/inner.py": "edited", "lib/deps/inner/x.so": "x", "vendor/clone/x.so": "x"}.write(t, top)
	read := func(name string) string { return shell(t, top, `cat "$1"`, name) + "\n" }
	wantFiles(t, freeze(t, Options{Dir: top}), files{
		"top.py": "top", ".gitmodules": read(".gitmodules"), "lib/middle.py": "middle", "lib/.gitmodules": read("lib/.gitmodules"),
		"lib/deps/inner/inner.py": "edited", "lib/deps/inner/.gitignore": "*.so\n",
		"vendor/clone/inner.py": "inner", "vendor/clone/.gitignore": "*.so\n",
	})

	for _, name := range []string{commit, commit[:8]} {
		if got := freeze(t, Options{Git: top, Commit: name}); got.Digest != clean.Digest || got.Commit != commit || got.Dirty {
			t.Errorf("commit %s: got %+v, want %+v", name, got, clean)
		}
	}
	wantRefusal(t, Options{Git: top, Commit: "0123abc"}, "has no commit 0123abc")
}

func TestRemoteThatWantsAPassword(t *testing.T) {
	remote := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("WWW-Authenticate", "Basic")
		w.WriteHeader(http.StatusUnauthorized)
	}))
	defer remote.Close()
	for _, user := range []string{"", "hunter2@", "me:hunter2@"} {
		url := strings.Replace(remote.URL, "://", "://"+user, 1) + "/code.git"
		if text := wantRefusal(t, Options{Git: url, Commit: "main"}, remote.URL+"/code.git"); strings.Contains(text, "hunter2") {
			t.Errorf("the error holds the password: %s", text)
		}
	}
}

func TestRefusals(t *testing.T) {
	pointer := "version https://git-lfs.github.com/spec/v1\noid sha256:" + strings.Repeat("0", 64) + "\nsize 9\n"
	wantRefusal(t, Options{Dir: repository(t, files{"w/model.bin": pointer})}, `"w/model.bin"`, "git lfs pull")
	dir := files{"a": "x", "z/huge.pt": ""}.write(t, t.TempDir())
	check(t, os.Truncate(dir+"/z/huge.pt", 100<<30))
	wantRefusal(t, Options{Dir: dir, Limit: 1 << 30}, `100 GiB  "z/huge.pt"`, "limit of 1.0 GiB")
	wantRefusal(t, Options{Dir: dir + "/a"}, "not a folder")
}

func TestDigestDependsOnContentOnly(t *testing.T) {
	content := files{"a": "1", "d/b": "2"}
	first := freeze(t, Options{Dir: repository(t, content)})
	dir := content.write(t, t.TempDir())
	shell(t, dir, "chmod 600 a; touch -t 200101010000 d/b")
	seen := map[string]string{freeze(t, Options{Dir: dir}).Digest: "the start"}
	if seen[first.Digest] == "" {
		t.Error("equal files have different digests")
	}
	for _, change := range []string{"chmod +x a", "mv d/b d/c", "printf 3 >d/c", "rm d/c; ln -s 3 d/c", "touch e"} {
		shell(t, dir, change)
		digest := freeze(t, Options{Dir: dir}).Digest
		if seen[digest] != "" {
			t.Errorf("%q gives the digest of %q", change, seen[digest])
		}
		seen[digest] = change
	}
}

func TestRememberedSums(t *testing.T) {
	o := Options{Dir: files{"a": "lr=1"}.write(t, t.TempDir()), Cache: t.TempDir()}
	first := freeze(t, o)
	tree, err := newTree(o.Dir, o)
	check(t, err)
	listed, _, err := tree.list(t.Context())
	check(t, err)
	// Remember a false sum, which shows when the file is not read.
	check(t, loadSums(o.Cache, tree.dir).save(listed, time.Unix(0, listed[0].stamp.Ctime).Add(settled/2)))
	if known := loadSums(o.Cache, tree.dir).known; len(known) != 0 {
		t.Errorf("a file that had just changed is remembered: %v", known)
	}
	check(t, loadSums(o.Cache, tree.dir).save(listed, time.Now().Add(time.Minute)))
	f := freezer{sums: loadSums(o.Cache, tree.dir), tree: tree}
	hash := func() checksum {
		listed, _, err := tree.list(t.Context())
		check(t, err)
		listed, err = f.hashAll(t.Context(), listed)
		check(t, err)
		return listed[0].sum
	}
	if hash() != (checksum{}) {
		t.Error("an unchanged file was read again")
	}
	if freeze(t, o).Digest != first.Digest {
		t.Error("a false sum reached a snapshot")
	}
	shell(t, o.Dir, `touch -r a "$1"; printf lr=2 >a; touch -r "$1" a`, o.Cache+"/time")
	if hash() == (checksum{}) {
		t.Error("an edit that kept the size and the time was missed")
	}
}

func TestFilesThatChangeMeanwhile(t *testing.T) {
	dir := files{"big": strings.Repeat("x", 1<<20), "grows": "", "rewritten": ""}.write(t, t.TempDir())
	log, err := os.OpenFile(dir+"/grows", os.O_WRONLY|syscall.O_APPEND, 0)
	check(t, err)
	done := make(chan struct{})
	var writer, freezers sync.WaitGroup
	writer.Go(func() {
		for i := 0; ; i++ {
			select {
			case <-done:
				_ = log.Close()
				return
			default:
				_, _ = log.WriteString("line\n")
				_ = os.WriteFile(dir+"/rewritten", fmt.Append(nil, i), 0o644)
				_ = os.WriteFile(dir+"/temp", nil, 0o644)
				_ = os.Remove(dir + "/temp")
			}
		}
	})
	cache, root := t.TempDir(), t.TempDir()
	for range 8 {
		freezers.Go(func() {
			snap, err := Freeze(t.Context(), Options{Dir: dir, Cache: cache})
			if err == nil {
				_, err = Install(t.Context(), root, snap.Digest, opener(snap.Archive))
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	freezers.Wait()
	close(done)
	writer.Wait()
}
