package spec

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/trainyard/trainyard/internal/yamltree"
)

// decoder holds what is shared while one tree is decoded and checked.
type decoder struct {
	problems Problems
	// dir is what relative paths start from.
	dir string
	// pinPaths writes absolute paths back into the tree, as a cluster's section is decoded again with each job.
	pinPaths bool
	// keysOnly is for a layer whose values may yet be overridden or filled in.
	keysOnly bool
	// failed holds the values that have a mistake. Each gets one problem, so that no mistake echoes.
	failed map[*yamltree.Node]bool
	// misspelt holds the paths of keys that are missing only because of a typing mistake.
	misspelt []string
}

func (d *decoder) markFailed(n *yamltree.Node) {
	if d.failed == nil {
		d.failed = map[*yamltree.Node]bool{}
	}
	d.failed[n] = true
}

// place is a key in a file, whether or not the file sets it. Checks use it to say where a mistake is.
type place struct {
	*decoder
	parent *place
	name   string
	node   *yamltree.Node
}

func (d *decoder) root(n *yamltree.Node) *place { return &place{decoder: d, node: n} }

// key goes down by these keys.
func (at *place) key(path ...string) *place {
	for _, name := range path {
		at = &place{at.decoder, at, name, at.node.Get(name)}
	}
	return at
}

// item finds the list item with this text.
func (at *place) item(text string) *place {
	for _, item := range at.node.AsList() {
		if item.Text == text {
			return at.holding(item)
		}
	}
	return at
}

func (at *place) holding(n *yamltree.Node) *place { return &place{at.decoder, at.parent, at.name, n} }

// given reports whether the file sets this key, even if wrongly.
func (at *place) given() bool {
	return !at.node.Is(yamltree.Null) || at.failed[at.node] || len(at.misspelt) > 0 && slices.Contains(at.misspelt, at.path())
}

func (at *place) path() string {
	if at.parent == nil || at.parent.name == "" {
		return at.name
	}
	return at.parent.path() + "." + at.name
}

func (at *place) pos() yamltree.Pos {
	for ; at != nil; at = at.parent {
		if at.node != nil {
			return at.node.Pos
		}
	}
	return yamltree.Pos{}
}

// fail reports a mistake here. The message says what is wrong and how to fix it, and gets the key in front.
func (at *place) fail(format string, args ...any) {
	for up := at; up != nil; up = up.parent {
		if at.failed[up.node] {
			return
		}
	}
	if at.node != nil && at.node.Kind <= yamltree.Scalar {
		at.markFailed(at.node)
	}
	message := fmt.Sprintf(format, args...)
	if path := at.path(); path != "" {
		message = path + ": " + message
	}
	at.problems.add(Problem{Pos: at.pos(), Message: message})
}

// require reports each of these keys that is missing.
func (at *place) require(keys ...string) {
	for _, key := range keys {
		if child := at.key(key); !child.given() || child.node.Is(yamltree.Scalar) && child.node.Text == "" {
			child.fail("this key is required")
		}
	}
}

// exactlyOne reports a map that sets none of these keys, or several.
func (at *place) exactlyOne(keys ...string) {
	count := 0
	for _, key := range keys {
		if at.key(key).given() {
			count++
		}
	}
	if count != 1 && at.node.Is(yamltree.Map) {
		at.fail("set exactly one of %s", strings.Join(keys, ", "))
	}
}

// absolute expands ~, and starts a relative path from dir.
func absolute(dir, path string) string {
	if home, err := os.UserHomeDir(); err == nil && (path == "~" || strings.HasPrefix(path, "~/")) {
		return filepath.Join(home, path[1:])
	}
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(dir, path)
}
