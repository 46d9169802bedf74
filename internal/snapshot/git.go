package snapshot

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
)

// gitEntry is what git knows a path as.
type gitEntry byte

const (
	gitUnseen gitEntry = iota
	// gitLeaf is a file, or a repository that is not a submodule.
	gitLeaf
	gitFolder
	gitSubmodule
)

// isRepository reports whether dir is the top of a work tree. A submodule's .git is a file.
func isRepository(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, ".git", "HEAD"))
	return err == nil || errors.Is(err, syscall.ENOTDIR)
}

// gitList returns the tracked and the unignored paths under dir, but for those under spare.
func gitList(ctx context.Context, dir string, spare []string) (map[string]gitEntry, error) {
	// The settings make git spell names as the disk does.
	out, err := git(ctx, dir, append([]string{
		"-c", "core.precomposeUnicode=false", "-c", "core.ignoreCase=false",
		"ls-files", "-z", "-t", "--stage", "--cached", "--others", "--exclude-standard",
	}, pathspec(dir, spare)...)...)
	if err != nil {
		return nil, err
	}
	seen := make(map[string]gitEntry, strings.Count(out, "\x00"))
	for record := range strings.SplitSeq(out, "\x00") {
		kind := gitLeaf
		name, untracked := strings.CutPrefix(record, "? ")
		if !untracked {
			var stage string
			if stage, name, _ = strings.Cut(record, "\t"); strings.Contains(stage, " 160000 ") {
				kind = gitSubmodule
			}
		}
		for path := filepath.Join(dir, name); len(path) > len(dir) && seen[path] == gitUnseen; path = filepath.Dir(path) {
			seen[path], kind = kind, gitFolder
		}
	}
	return seen, nil
}

// pathspec names all of dir, less those of the absolute paths that lie inside it.
func pathspec(dir string, except []string) []string {
	spec := []string{"--", "."}
	for _, path := range except {
		if name, ok := strings.CutPrefix(path, dir+"/"); ok {
			spec = append(spec, ":(exclude,literal)"+name)
		}
	}
	return spec
}

type revision struct {
	commit string
	dirty  bool
}

func (t *tree) revision(ctx context.Context) (revision, error) {
	var r revision
	if t.top == "" {
		return r, nil
	}
	out, err := git(ctx, t.dir, append([]string{
		"status", "--porcelain=v2", "--branch", "--no-ahead-behind", "--no-renames", "--untracked-files=normal",
	}, pathspec(t.dir, slices.Concat(t.skip, t.avoid))...)...)
	for line := range strings.Lines(out) {
		if commit, ok := strings.CutPrefix(strings.TrimSpace(line), "# branch.oid "); ok && commit != "(initial)" {
			r.commit = commit
		}
		r.dirty = r.dirty || line[0] != '#'
	}
	return r, err
}

// checkOut fills the empty folder dir with a commit and its submodules.
func checkOut(ctx context.Context, dir string, o Options) error {
	url, commit := o.Git, cmp.Or(o.Commit, "HEAD")
	if strings.HasPrefix(commit, "-") || strings.ContainsAny(commit, ":* \t\n") {
		return fmt.Errorf("code.commit: %q is not a commit, branch or tag", commit)
	}
	local := !strings.Contains(url, ":") || filepath.IsAbs(url)
	if local && !filepath.IsAbs(url) {
		var err error
		if url, err = filepath.Abs(filepath.Join(o.Dir, url)); err != nil {
			return err
		}
	}
	// Git refuses submodules on this disk, lest a remote repository read them. A local one may.
	submodules := []string{"submodule", "--quiet", "update", "--init", "--recursive", "--jobs=4"}
	if local || strings.HasPrefix(url, "file://") {
		submodules = append([]string{"-c", "protocol.file.allow=always"}, submodules...)
	}
	run := func(commands ...[]string) error {
		for _, args := range commands {
			if _, err := git(ctx, dir, args...); err != nil {
				return fmt.Errorf("get commit %s of %s: %w", commit, redact(url), err)
			}
		}
		return nil
	}

	if err := run([]string{"init", "--quiet", "--template="}, []string{"remote", "add", "--", "origin", url}); err != nil {
		return err
	}
	target := "FETCH_HEAD"
	if run([]string{"fetch", "--quiet", "--depth=1", "origin", commit}) != nil {
		// Only the whole history resolves an abbreviated commit.
		if err := run([]string{"fetch", "--quiet", "--tags", "origin"}); err != nil {
			return err
		}
		target = commit + "^{commit}"
		if run([]string{"cat-file", "-e", target}) != nil {
			return fmt.Errorf("code.commit: %s has no commit %s: check it, and push it if it is new", redact(url), commit)
		}
	}
	return run([]string{"-c", "core.autocrlf=false", "checkout", "--quiet", "--detach", target}, submodules)
}

// git runs a command that cannot prompt, and returns its output.
func git(ctx context.Context, dir string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, "git", args...)
	cmd.Dir = dir
	// Inside a git hook these would point every command at the hook's repository.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.Contains([]string{"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY"}, name)
	})
	cmd.Env = append(cmd.Env, "GIT_OPTIONAL_LOCKS=0", "GIT_LITERAL_PATHSPECS=0",
		"GIT_TERMINAL_PROMPT=0", "GIT_ASKPASS=", "SSH_ASKPASS_REQUIRE=never", "GCM_INTERACTIVE=never")
	// In a session of its own, ssh has no terminal to ask on.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	switch {
	case err == nil:
		return string(out), nil
	case ctx.Err() != nil:
		return "", ctx.Err()
	case stderr.Len() > 0:
		return "", fmt.Errorf("git: %s", redact(strings.TrimSpace(stderr.String())))
	}
	return "", fmt.Errorf("git, which lists the code in %s: %w", dir, err)
}

var (
	urlUser  = regexp.MustCompile(`://\S*@`)
	urlQuery = regexp.MustCompile(`(://[^\s?]*)\?[^\s']*`)
)

// redact removes the parts of URLs that can hold credentials.
func redact(text string) string {
	return urlQuery.ReplaceAllString(urlUser.ReplaceAllString(text, "://"), "$1")
}
