package spec

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/trainyard/trainyard/internal/yamltree"
)

const maxExtendsDepth = 16

// layers gathers what is merged into a job, each group in rising order of precedence.
type layers struct {
	presets, files []*yamltree.Node
	// dirs gives the folder of each file, by its name in positions.
	dirs map[string]string
	// open is the chain of files being read. A file that is done is not read again, so that its lists count once.
	open     []string
	done     map[string]bool
	problems Problems
	// incomplete says that a layer could not be read, so that further checks would mislead.
	incomplete bool
}

// readFile leaves the file's name out of an error, as a Problem has it.
func readFile(path string) (string, error) {
	text, err := yamltree.ReadText(path)
	if pathError := (*fs.PathError)(nil); errors.As(err, &pathError) {
		err = fmt.Errorf("can't be read: %w", pathError.Err)
	}
	return text, err
}

func (l *layers) giveUp(pos yamltree.Pos, format string, args ...any) {
	l.problems.addf(pos, format, args...)
	l.incomplete = true
}

// addFile reads a job file, which messages call name.
func (l *layers) addFile(name, path string, from yamltree.Pos) {
	text, err := readFile(path)
	switch {
	case err != nil && from.File == "":
		l.giveUp(yamltree.Pos{File: name}, "%v", err)
	case err != nil:
		l.giveUp(from, "extends: %s %v", name, err)
	default:
		l.dirs[name] = realPath(filepath.Dir(path))
		l.addText(&l.files, name, realPath(path), text, from)
	}
}

func realPath(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	return path
}

func (l *layers) addText(group *[]*yamltree.Node, name, identity, text string, from yamltree.Pos) {
	switch {
	case slices.Contains(l.open, identity):
		l.giveUp(from, "extends: %s leads back to itself, which makes a cycle", name)
	case len(l.open) > maxExtendsDepth:
		l.giveUp(from, "extends: the chain of files is past the limit of %d", maxExtendsDepth)
	case !l.done[identity]:
		tree, problems := yamltree.Parse(name, text)
		l.problems.add(Problems(problems))
		l.open, l.done[identity] = append(l.open, identity), true
		l.add(group, tree)
		l.open = l.open[:len(l.open)-1]
	}
}

// add puts a tree above all that it extends.
func (l *layers) add(group *[]*yamltree.Node, tree *yamltree.Node) {
	switch {
	case tree == nil:
		l.incomplete = true
		return
	case tree.Kind == yamltree.Null:
		return
	case tree.Kind != yamltree.Map:
		l.giveUp(tree.Pos, "a job file is a map of keys, such as `run: python train.py`, but this is %s", describe(tree))
		return
	}
	for _, item := range tree.Get("extends").AsList() {
		l.extend(item)
	}
	*group = append(*group, tree)
}

func (l *layers) extend(item *yamltree.Node) {
	switch name := item.Text; {
	case item.Kind != yamltree.Scalar || yamltree.HasExpr(name):
		l.giveUp(item.Pos, "extends: write a preset's name or a file's path, without expressions")
	case strings.ContainsAny(name, "/."):
		path := absolute(l.dirs[item.Pos.File], name)
		if name = filepath.Join(filepath.Dir(item.Pos.File), name); filepath.IsAbs(item.Text) || item.Text[0] == '~' {
			name = path
		}
		l.addFile(name, path, item.Pos)
	default:
		if text, err := Preset(name); err != nil {
			l.giveUp(item.Pos, "extends: %v (for a file, write ./%s)", err, name)
		} else {
			l.addText(&l.presets, "preset "+name, name, string(text), item.Pos)
		}
	}
}

// merge lays the layers over one another, with a cluster's defaults between the presets and the files.
func (l *layers) merge(defaults Defaults) *yamltree.Node {
	merged := yamltree.NewMap(yamltree.Pos{})
	for _, layer := range slices.Concat(l.presets, defaults.Layers, l.files) {
		layer = l.tidy(layer)
		// A name is a param or a var as the latest layer has it.
		for own, other := range map[string]string{"params": "vars", "vars": "params"} {
			if lower := merged.Get(other); lower != nil {
				merged.Set(other, without(lower, layer.Get(own)))
			}
		}
		merged = yamltree.Merge(merged, layer, mergeRule)
	}
	return merged
}

// tidy copies the top of a layer, without `extends`, and with dotted names nested so that they merge.
func (l *layers) tidy(layer *yamltree.Node) *yamltree.Node {
	tidy := yamltree.NewMap(layer.Pos)
	for key, n := range layer.Fields() {
		switch key {
		case "extends":
		case "params", "vars":
			tidy.Set(key, l.nestDotted(n, true))
		default:
			tidy.Set(key, n)
		}
	}
	return tidy
}

func (l *layers) nestDotted(n *yamltree.Node, top bool) *yamltree.Node {
	if n.Is(yamltree.List) && slices.ContainsFunc(n.Items, isGroup) {
		list := &yamltree.Node{Kind: yamltree.List, Pos: n.Pos}
		for _, item := range n.Items {
			list.Items = append(list.Items, l.nestDotted(item, false))
		}
		return list
	}
	if !n.Is(yamltree.Map) || !top && !isGroup(n) {
		return n
	}
	nested := yamltree.NewMap(n.Pos)
	for key, value := range n.Fields() {
		path := strings.Split(key, ".")
		if slices.Contains(path, "") || strings.ContainsAny(key, "= \t\n") || len(path) > maxExtendsDepth {
			l.problems.addf(value.Pos, "%q can't be a param's name; use words joined by dots, without spaces or =", key)
			continue
		}
		value = yamltree.Nest(path[1:], l.nestDotted(value, false))
		nested.Set(path[0], yamltree.Merge(nested.Get(path[0]), value, func(rest []string, lower, upper *yamltree.Node) *yamltree.Node {
			if !isGroup(lower) || !isGroup(upper) {
				l.problems.addf(upper.Pos, "%s is already set on line %d; remove one", strings.Join(append(path[:1:1], rest...), "."), lower.Pos.Line)
			}
			return nil
		}))
	}
	return nested
}

// without gives the names under lower that upper does not set.
func without(lower, upper *yamltree.Node) *yamltree.Node {
	if !lower.Is(yamltree.Map) || !upper.Is(yamltree.Map) {
		return lower
	}
	rest := yamltree.NewMap(lower.Pos)
	for key, n := range lower.Fields() {
		switch other := upper.Get(key); {
		case other.Is(yamltree.Null):
			rest.Set(key, n)
		case isGroup(n) && isGroup(other):
			rest.Set(key, without(n, other))
		}
	}
	return rest
}

func mergeRule(path []string, lower, upper *yamltree.Node) *yamltree.Node {
	switch strings.Join(path, ".") {
	case "constraints", "secrets", "mounts", "links", "pass_env", "slurm.srun":
		return &yamltree.Node{Kind: yamltree.List, Pos: upper.Pos, Items: slices.Concat(lower.AsList(), upper.AsList())}
	case "sweep":
		// A later goal replaces an earlier one, whichever way each points.
		if upper.Get("minimize") != nil || upper.Get("maximize") != nil {
			goals := yamltree.NewMap(upper.Pos)
			goals.Set("minimize", yamltree.Plain("null", upper.Pos))
			goals.Set("maximize", goals.Get("minimize"))
			return yamltree.Merge(yamltree.Merge(lower, goals, nil), upper, nil)
		}
	case "retry.rules":
		// The first rule that matches decides, so the later layer's go first.
		return &yamltree.Node{Kind: yamltree.List, Pos: upper.Pos, Items: slices.Concat(upper.AsList(), lower.AsList())}
	}
	if len(path) > 1 && (path[0] == "params" || path[0] == "vars") {
		switch {
		case formOf(upper) == requiredForm && formOf(lower) != requiredForm:
			return lower
		case !isGroup(lower) || !isGroup(upper):
			return upper
		}
	}
	return nil
}
