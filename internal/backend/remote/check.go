package remote

import (
	"archive/tar"
	"context"
	"fmt"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/trainyard/trainyard/internal/backend"
	"github.com/trainyard/trainyard/spec"
)

// Reject makes a Rejection.
func Reject(format string, args ...any) error {
	return &backend.Rejection{Reason: fmt.Sprintf(format, args...)}
}

// Check refuses a job that could not get its code, or would lose its checkpoints.
func (s *Site) Check(ctx context.Context, job *spec.Job, p Platform) error {
	lasts := Within(job.Output, p.Lasting...) || p.Shared && (job.Output == "" || Within(job.Output, s.cluster.Root))
	switch {
	case job.Checkpoint != nil && !lasts:
		return Reject("checkpoint: the output would end with the attempt's container; set `output` to a folder on a mounted volume")
	case p.Shared:
		if err := backend.CheckLinks(job); err != nil {
			return err
		}
	case len(job.Links) > 0:
		return Reject("links: jobs on %s don't share the worker's disk; mount the data, and name it by its path", s.cluster.Name)
	case s.UsesStore(p):
		s.mu.Lock()
		sound := s.sound
		s.mu.Unlock()
		if !sound {
			if err := s.Ping(ctx); err != nil {
				return err
			}
		}
	case job.Code.Git == "" && job.Code.Dir != "":
		return Reject("code: jobs on %s have no way to get %s; give the cluster a `store`, or write `code: {git: URL, commit: SHA}` or `code: none`",
			s.cluster.Name, job.Code.Dir)
	}
	return s.checkCommit(ctx, job, p)
}

func (s *Site) checkCommit(ctx context.Context, job *spec.Job, p Platform) error {
	if job.Code.Git == "" {
		return nil
	}
	files, err := s.code.list(ctx, job.Code)
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case err != nil && (p.Shared || s.UsesStore(p)):
		return nil // the job gets the starter's snapshot, so the worker needs no access
	case err != nil:
		return Reject("%v", err)
	}
	if name := files.missingScript(job.Setup + "\n" + job.Run); name != "" {
		return Reject(`code: commit %s has no %s; correct the path or push the file, or write "$PWD/%s" if the job makes it`,
			job.Code.Commit, name, path.Base(name))
	}
	return nil
}

// Within reports whether name is one of the folders, or lies in one.
func Within(name string, folders ...string) bool {
	return name != "" && slices.ContainsFunc(folders, func(folder string) bool {
		relative, err := filepath.Rel(folder, name)
		return err == nil && filepath.IsLocal(relative)
	})
}

var (
	interpreter = regexp.MustCompile(`^(python[\d.]*|torchrun|deepspeed|accelerate|bash|sh|source|\.)$`)
	scriptName  = regexp.MustCompile(`^[^-=*?~][^=*?]*\.(py|sh)$`)
)

// missingScript names a script that the commands are sure to run, and that the tree lacks.
// It looks no further than it can tell the current folder.
func (t tree) missingScript(commands string) (missing string) {
	file, err := syntax.NewParser().Parse(strings.NewReader(commands), "")
	if err != nil {
		return ""
	}
	dir, lost := ".", false
	syntax.Walk(file, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.File, *syntax.Stmt:
			return !lost && missing == ""
		case *syntax.BinaryCmd:
			if node.Op != syntax.OrStmt {
				return true
			}
		case *syntax.CallExpr:
			words := literals(node)
			if len(words) == 2 && words[0] == "cd" && words[1] != "" && !path.IsAbs(words[1]) {
				dir = path.Join(dir, words[1])
				lost = t[dir] != tar.TypeDir
				return false
			}
			name := scriptOf(words)
			// A name that came up before may be of a file that the job has made.
			if name != "" && !strings.Contains(commands[:node.Pos().Offset()], path.Base(name)) && t.lacks(path.Join(dir, name)) {
				missing = path.Join(dir, name)
			}
		case nil:
			return false
		}
		lost = lost || changesFolder.MatchString(commands[node.Pos().Offset():node.End().Offset()])
		return false
	})
	return missing
}

var changesFolder = regexp.MustCompile(`(^|[\s;&|{])(cd|pushd|popd)(\s|$)`)

// literals gives a command's words, with "" for those that are not plain text.
func literals(call *syntax.CallExpr) []string {
	words := make([]string, len(call.Args))
	for i, word := range call.Args {
		if text := word.Lit(); !strings.Contains(text, `\`) {
			words[i] = text
		}
	}
	return words
}

// scriptOf gives the relative path of the script that a command runs, if it is plain to see.
func scriptOf(words []string) string {
	for i, word := range words {
		switch {
		case scriptName.MatchString(word):
			if path.IsAbs(word) || i == 0 && !strings.Contains(word, "/") {
				return ""
			}
			return word
		case i == 0 && (word == "" || !interpreter.MatchString(path.Base(word))), word == "-m", word == "-c":
			return ""
		case word == "" && !strings.HasPrefix(words[i-1], "--"):
			return "" // this could be the script, and what follows its arguments
		}
	}
	return ""
}

func (t tree) lacks(name string) bool {
	for dir := path.Dir(name); filepath.IsLocal(dir) && dir != "."; dir = path.Dir(dir) {
		if t[dir] == tar.TypeSymlink {
			return false
		}
	}
	return filepath.IsLocal(name) && t[name] == 0
}
