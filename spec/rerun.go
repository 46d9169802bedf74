package spec

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/trainyard/trainyard/internal/yamltree"
)

// typed is what Rerun needs of the options that a job was loaded with.
type typed struct {
	Dir     string   `json:"dir"`
	File    string   `json:"file,omitempty"`
	Command []string `json:"command,omitempty"`
	// Flags holds pairs of a flag and its value, in the order in which they take effect.
	Flags     [][2]string `json:"flags,omitempty"`
	Overrides []string    `json:"overrides,omitempty"`
}

func typedOf(o Options) typed {
	t := typed{Dir: o.Dir, File: o.File, Command: o.Command, Overrides: o.Overrides}
	add := func(flag string, values ...string) {
		for _, value := range values {
			if value != "" {
				t.Flags = append(t.Flags, [2]string{flag, value})
			}
		}
	}
	add("--set", o.Set...)
	add("--env", o.Env...)
	add("--cluster", o.Cluster)
	add("--image", o.Image)
	add("--nodes", o.Nodes)
	add("--gpus", o.GPUs)
	add("--time", o.Time)
	return t
}

// Rerun gives the arguments of `trainyard run` that start the job at a point on its own, and the folder to give
// them in. They are the arguments that started this run, with each axis fixed.
func (t *Template) Rerun(point Point) (args []string, dir string) {
	p, was := t.program(), t.source.Typed
	if !p.holds(point) || was.Dir == "" {
		return nil, ""
	}
	flags, overrides := slices.Clone(was.Flags), slices.Clone(was.Overrides)
	if !t.source.Job.Get("sweep", "trials").Is(yamltree.Null) {
		flags = slices.DeleteFunc(flags, func(f [2]string) bool { return f[0] == "--set" && strings.HasPrefix(f[1], "sweep.") })
		flags = append(flags, [2]string{"--set", "sweep=null"})
	}
	for i, axis := range p.axes {
		path := strings.Split(axis.Name, ".")
		var key string
		var written *yamltree.Node
		for _, root := range []string{"params.", "vars.", ""} {
			if n := t.source.Job.Get(strings.Split(root+axis.Name, ".")...); written == nil && n != nil {
				key, written = root+axis.Name, n
			}
		}
		var value string
		if axis.Range != nil {
			value = axis.Range.value(point[i]).Text
		} else {
			value = argument(written.Items[int(point[i])], written.Items)
		}
		overrides = slices.DeleteFunc(overrides, func(word string) bool { return strings.HasPrefix(word, axis.Name+"=") })
		resource, before := key == axis.Name, len(flags)
		flags = slices.DeleteFunc(flags, func(f [2]string) bool {
			return f[0] == "--set" && strings.HasPrefix(f[1], key+"=") || resource && f[0] == "--"+path[1]
		})
		// A bare word names neither a resource, nor a var that only --set has declared.
		if resource || len(flags) < before || strings.HasPrefix(axis.Name, "-") {
			flags = append(flags, [2]string{"--set", key + "=" + value})
		} else {
			overrides = append(overrides, axis.Name+"="+value)
		}
	}
	if was.File != "" {
		args = append(args, was.File)
	}
	for _, flag := range flags {
		args = append(args, flag[:]...)
	}
	if args = append(args, overrides...); len(was.Command) > 0 {
		args = append(append(args, "--"), was.Command...)
	}
	return args, was.Dir
}

// argument writes one of a list's choices as the command line takes it.
func argument(choice *yamltree.Node, choices []*yamltree.Node) string {
	if n := unwrap(choice); n.Is(yamltree.Scalar) && !n.Ambiguous() && !strings.ContainsAny(cmp.Or(n.Text, `"`)[:1], `[{"'`) {
		return n.Text
	}
	return flow(fixed(choice, choices))
}

// fixed gives a choice in a form that sweeps nothing, and still declares each name that only other choices have.
func fixed(choice *yamltree.Node, choices []*yamltree.Node) *yamltree.Node {
	if !slices.ContainsFunc(choices, isGroup) {
		if choice = unwrap(choice); choice.Is(yamltree.Scalar) {
			return choice
		}
		return yamltree.Nest([]string{"value"}, cmp.Or(choice, &yamltree.Node{}))
	}
	group := yamltree.NewMap(yamltree.Pos{})
	for _, other := range choices {
		for _, key := range other.Keys() {
			if group.Get(key) != nil {
				continue
			}
			column := make([]*yamltree.Node, len(choices))
			for i := range choices {
				column[i] = choices[i].Get(key)
			}
			group.Set(key, fixed(choice.Get(key), column))
		}
	}
	return group
}

// flow writes YAML on one line. Unlike Node.String, it is read back exactly.
func flow(n *yamltree.Node) string {
	var parts []string
	switch n.Kind {
	case yamltree.List:
		for _, item := range n.Items {
			parts = append(parts, flow(item))
		}
		return "[" + strings.Join(parts, ", ") + "]"
	case yamltree.Map:
		for key, field := range n.Fields() {
			parts = append(parts, flow(yamltree.String(key, n.Pos))+": "+flow(field))
		}
		return "{" + strings.Join(parts, ", ") + "}"
	}
	if _, isText := n.Value.(string); isText && (n.Ambiguous() || !plainWord.MatchString(n.Text)) {
		return strconv.Quote(n.Text)
	}
	return n.String()
}

var plainWord = regexp.MustCompile(`^[\w/][\w./-]*$`)
