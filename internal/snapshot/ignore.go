package snapshot

import (
	"errors"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/trainyard/trainyard/internal/yamltree"
)

// ignoreFile names what to leave out of a snapshot, tracked or not, in the syntax of .gitignore.
const ignoreFile = ".trainyardignore"

// A rule is one line of an ignore file.
type rule struct {
	// base is the ignore file's folder, with a final slash.
	base string
	// parts are the pattern's path elements. Unless anchored there is one, for a name at any depth.
	parts                     []string
	anchored, dirOnly, negate bool
}

// rules run from the outermost file's first line to the innermost's last. The last match decides.
type rules []rule

// with returns the rules that hold in dir, given those above it and the name of its ignore file.
func (rs rules) with(dir, name string) (rules, error) {
	text, err := yamltree.ReadText(filepath.Join(dir, name))
	if errors.Is(err, fs.ErrNotExist) {
		return rs, nil
	}
	if err != nil {
		return nil, err
	}
	all := slices.Clip(rs)
	for line := range strings.Lines(text) {
		pattern := strings.TrimRight(line, " \t\n\u00a0")
		if strings.HasSuffix(pattern, `\`) && strings.HasPrefix(line[len(pattern):], " ") {
			pattern += " "
		}
		if pattern == "" || pattern[0] == '#' {
			continue
		}
		r := rule{base: strings.TrimSuffix(dir, "/") + "/"}
		pattern, r.negate = strings.CutPrefix(pattern, "!")
		pattern, r.dirOnly = strings.CutSuffix(pattern, "/")
		r.anchored = strings.Contains(pattern, "/")
		pattern = strings.TrimPrefix(strings.TrimPrefix(pattern, "./"), "/")
		r.parts = strings.Split(strings.ReplaceAll(pattern, "[!", "[^"), "/")
		all = append(all, r)
	}
	return all, nil
}

// ignore reports whether the rules name an absolute path. Its parents are not considered.
func (rs rules) ignore(file string, isDir bool) bool {
	for _, r := range slices.Backward(rs) {
		if r.dirOnly && !isDir {
			continue
		}
		names := []string{filepath.Base(file)}
		if r.anchored {
			names = strings.Split(strings.TrimPrefix(file, r.base), "/")
		}
		if match(r.parts, names) {
			return !r.negate
		}
	}
	return false
}

func match(parts, names []string) bool {
	switch {
	case len(parts) == 0 || len(names) == 0:
		return len(parts) == len(names)
	case parts[0] == "**":
		return len(parts) == 1 || match(parts[1:], names) || match(parts, names[1:])
	}
	ok, _ := path.Match(parts[0], names[0]) // As in git, a malformed pattern matches nothing.
	return ok && match(parts[1:], names[1:])
}
