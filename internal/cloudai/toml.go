package cloudai

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"

	"github.com/trainyard/trainyard/internal/yamltree"
)

type node = yamltree.Node

// readTOML gives a file as a tree, which unlike a decoded map keeps the order of keys and the spelling of numbers.
func readTOML(path string) (*node, error) {
	text, err := yamltree.ReadText(path)
	if err != nil {
		return nil, err
	}
	data := []byte(yamltree.PlainSpaces(text))
	// The parser alone does not notice a key that is set twice.
	if err := toml.Unmarshal(data, new(any)); err != nil {
		cause := strings.TrimPrefix(err.Error(), "toml: ")
		if mistake, placed := errors.AsType[*toml.DecodeError](err); placed {
			line, column := mistake.Position()
			path = fmt.Sprintf("%s:%d", path, line)
			written := strings.Split(string(data), "\n")[line-1]
			// The library names a character by its first byte.
			if found, size := utf8.DecodeRuneInString(written[min(column-1, len(written)):]); size > 1 {
				cause = fmt.Sprintf("unexpected character %q", found)
			}
			if strings.ContainsAny(written, "“”‘’") {
				cause += `; the line has curly quotes: use ' or "`
			}
		}
		if !utf8.Valid(data) {
			cause = "save the file as UTF-8 text"
		}
		return nil, fmt.Errorf("%s: not valid TOML: %s", path, cause)
	}
	var parser unstable.Parser
	parser.Reset(data)
	top := newMap()
	for current := top; parser.NextExpression(); {
		switch line := parser.Expression(); line.Kind {
		case unstable.KeyValue:
			assign(current, line)
		case unstable.Table:
			current = descend(top, keyOf(line)...)
		case unstable.ArrayTable:
			key := keyOf(line)
			parent, name := descend(top, key[:len(key)-1]...), key[len(key)-1]
			current = newMap()
			parent.Set(name, list(append(parent.Get(name).AsList(), current)...))
		}
	}
	return top, parser.Error()
}

func keyOf(n *unstable.Node) (key []string) {
	for parts := n.Key(); parts.Next(); {
		key = append(key, string(parts.Node().Data))
	}
	return key
}

// descend finds or makes the map at a path. An array of tables stands for its last.
func descend(n *node, path ...string) *node {
	for _, key := range path {
		if n.Get(key) == nil {
			n.Set(key, newMap())
		}
		if n = n.Get(key); len(n.Items) > 0 {
			n = n.Items[len(n.Items)-1]
		}
	}
	return n
}

func put(n, value *node, path ...string) {
	descend(n, path[:len(path)-1]...).Set(path[len(path)-1], value)
}

func assign(into *node, pair *unstable.Node) { put(into, valueOf(pair.Value()), keyOf(pair)...) }

func valueOf(n *unstable.Node) *node {
	switch n.Kind {
	case unstable.String:
		return yamltree.String(string(n.Data), yamltree.Pos{})
	case unstable.Array:
		array := list()
		for items := n.Children(); items.Next(); {
			array.Items = append(array.Items, valueOf(items.Node()))
		}
		return array
	case unstable.InlineTable:
		inline := newMap()
		for pairs := n.Children(); pairs.Next(); {
			assign(inline, pairs.Node())
		}
		return inline
	}
	return plain(string(n.Data))
}

// table remembers which of its keys have been taken, so that none is dropped in silence.
type table struct {
	*node
	taken map[string]bool
}

func newTable(n *node) table { return table{n, map[string]bool{}} }

func (t table) take(key string) *node {
	t.taken[key] = true
	return t.Get(key)
}

func (t table) text(key string) string { return textOf(t.take(key)) }

// leftovers names each key that was never taken.
func (t table) leftovers(prefix string, to *File) {
	for key := range t.Fields() {
		if !t.taken[key] {
			to.note("%s%s: %s", prefix, key, whyNot(key))
		}
	}
}

func whyNot(key string) string {
	switch key {
	case "pre_test", "post_test":
		return "hooks are not run; put their commands in `setup`, or at the end of `run`"
	case "git_repos":
		return "repositories are not cloned; add a checkout to `mounts`, or put it beside the job file"
	case "weight", "sol", "sol_path", "ideal_perf":
		return "tests are not graded"
	case "reports", "training_report", "data_repository":
		return "use `trainyard results` and `trainyard report`"
	case "job_status_check":
		return "each job file runs on its own, and one that fails stops no other"
	case "partitions":
		return "groups of nodes have no names here; use slurm.sbatch.nodelist"
	case "install_path":
		return "nothing is installed; images are kept under the cluster's root"
	case "monitor_interval", "status_retry_pause_seconds", "extra_transient_status_errors":
		return "Trainyard paces its own queries, and outlasts any that fail"
	}
	return "it has no counterpart"
}

func textOf(n *node) string {
	if n == nil {
		return ""
	}
	return n.String()
}
