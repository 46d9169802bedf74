package cloudai

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/trainyard/trainyard/internal/yamltree"
)

// arguments converts cmd_args and extra_cmd_args.
func (j *job) arguments() error {
	args := newTable(j.test.take("cmd_args"))
	for _, key := range []string{"docker_image_url", "task", "recipe_name"} {
		if !args.Get(key).Is(yamltree.Scalar) {
			return fmt.Errorf("cmd_args.%s needs one value", key)
		}
	}
	j.out.Set("image", literal(enrootRegistry.ReplaceAllString(args.text("docker_image_url"), "$1/")))
	put(j.out, literal(args.text("task")), "vars", "task")
	put(j.out, literal(args.text("recipe_name")), "vars", "recipe")
	if layers := args.text("num_layers"); layers != "" {
		put(j.out, loose(layers), "vars", "num_layers")
	}
	var words []*node
	for key, value := range args.Fields() {
		if !args.taken[key] {
			words = append(words, j.argument(key, value)...)
		}
	}
	// The preset gives these their defaults once either is set, and CloudAI as soon as their table is there.
	if board := args.Get("log", "tensorboard"); board != nil && len(board.Keys()) == 0 {
		put(j.out, plain("logs"), "params", "log", "tensorboard", "save_dir")
	}
	for key, value := range j.test.take("extra_cmd_args").Fields() {
		if text := value.String(); text != "" {
			key += "=" + j.unquote("extra_cmd_args."+key, text)
		}
		words = append(words, literal(key))
	}
	if words != nil {
		put(j.out, list(words...), "vars", "extra_args", "value")
	}
	j.test.take("dse_excluded_args")
	return nil
}

var (
	// enrootRegistry is REGISTRY#, which only Enroot understands. The Slurm backend writes it back.
	enrootRegistry = regexp.MustCompile(`^([^/#]*[.:][^/#]*)#`)
	// bareValue is text that `overrides` passes on without quotes.
	bareValue = regexp.MustCompile(`^[\w/:+.$%*@?|-]+$`)
	// paramName leaves out the names that mean something else under `params`.
	paramName   = regexp.MustCompile(`^[\w-]+(\.[\w-]+)*$`)
	specialName = regexp.MustCompile(`\.(value|range|required)$`)
)

// argument makes params of what lies at a name. It returns, as words for the command line, the values that would
// get quotes as params: NeMo-Run reads `['a']` and `factory(size=1)` as Python only when they are bare.
func (j *job) argument(name string, value *node) (words []*node) {
	if value.Is(yamltree.Map) {
		for key, field := range value.Fields() {
			words = append(words, j.argument(name+"."+key, field)...)
		}
		return words
	}
	if j.derived(name, value) {
		return nil
	}
	swept := value.Is(yamltree.List) && !j.excluded(name)
	j.swept = j.swept || swept
	verbatim := !paramName.MatchString(name) || specialName.MatchString(name)
	choice := func(n *node) *node {
		if !n.Is(yamltree.Scalar) {
			return yamltree.Nest([]string{"value"}, each(n, escaped))
		}
		n = loose(j.unquote("cmd_args."+name, n.Text))
		verbatim = verbatim || !bareValue.MatchString(n.Text) || n.Ambiguous()
		return n
	}
	converted := list()
	if swept {
		for _, item := range value.Items {
			converted.Items = append(converted.Items, choice(item))
		}
	} else {
		converted = choice(value)
	}
	switch {
	case !verbatim:
		put(j.out, converted, append([]string{"params"}, strings.Split(name, ".")...)...)
		return nil
	case converted.Is(yamltree.Scalar):
		return []*node{expression(yamltree.Escape(name) + "=" + converted.Text)}
	}
	short := notInVarName.ReplaceAllString(name, "_")
	put(j.out, converted, "vars", short)
	return []*node{expression(yamltree.Escape(name) + "=${{ " + short + " }}")}
}

var notInVarName = regexp.MustCompile(`^\d|\W+`)

func escaped(n *node) *node {
	if _, isText := n.Value.(string); isText {
		return literal(n.Text)
	}
	return n
}

// derived reports whether the preset computes an argument. CloudAI overwrites the same ones.
func (j *job) derived(name string, value *node) bool {
	from, same := "", false
	switch name {
	case "trainer.num_nodes":
		from, same = "resources.nodes", value.Text == j.out.Get("resources", "nodes").String()
	case "trainer.devices":
		from = "resources.gpus"
	case "data.num_train_samples":
		from = "the global batch × max_steps"
	}
	if from != "" && !same {
		j.note("cmd_args.%s = %s: it is always %s, as it is in CloudAI", name, value, from)
	}
	return from != ""
}

func (j *job) excluded(name string) bool {
	return slices.ContainsFunc(texts(j.test.Get("dse_excluded_args")), func(path string) bool {
		return strings.HasPrefix("cmd_args."+name+".", path+".")
	})
}

var quoted = regexp.MustCompile(`^"([^"]*)"$|^'([^']*)'$`)

// unquote takes off the quotes that were meant for the shell through which CloudAI passes each argument.
func (j *job) unquote(name, text string) string {
	if strings.ContainsAny(text, "$`") {
		j.note("%s: no shell expands the value", name)
	}
	return quoted.ReplaceAllString(text, "$1$2")
}

var secretName = regexp.MustCompile(`(?i)(^|_)(TOKEN|SECRET|PASSWORD|(API|ACCESS|SECRET)_?KEY)$`)

// environment converts a table of variables, and reports whether one is swept. CloudAI lets a shell expand them.
func environment(variables, to *node, file *File) (swept bool) {
	for name, value := range variables.Fields() {
		switch {
		case secretName.MatchString(name):
			add(to, []string{name}, "secrets")
			file.note("%s is a secret, so its value is left out; export it before `trainyard run`", name)
		case value.Is(yamltree.List):
			swept = true
			put(to, each(value, func(n *node) *node { return loose(n.Text) }), "vars", name)
			put(to, expression("${{ "+name+" }}"), "env", name)
			if strings.ContainsAny(value.String(), "$`") {
				file.note("%s: no shell expands a swept value", name)
			}
		case strings.ContainsAny(value.Text, "$`"):
			put(to, literal(value.Text), "env", name, "expand")
		default:
			put(to, loose(value.String()), "env", name)
		}
	}
	return swept
}
