package spec

import (
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/trainyard/trainyard/internal/bashfill"
	"github.com/trainyard/trainyard/internal/yamltree"
)

// addFlags makes a layer of each thing on the command line but the bare overrides.
func (l *layers) addFlags(o Options) {
	for _, word := range slices.Concat(o.Command, o.Set, o.Env, o.Overrides, []string{o.Image}) {
		if !utf8.ValidString(word) {
			l.giveUp(yamltree.Pos{}, "%q is not UTF-8 text", word)
		}
	}
	if len(o.Command) > 0 {
		l.set(yamltree.String(yamltree.Escape(bashfill.Command(o.Command)), yamltree.Pos{File: "the command"}), "run")
	}
	for _, word := range o.Set {
		if path, value := l.assignment("--set", word); value != nil {
			l.set(value, path...)
		}
	}
	for _, word := range o.Env {
		pos := yamltree.Pos{File: "--env"}
		if name, value, found := strings.Cut(word, "="); found && name != "" {
			l.set(yamltree.String(yamltree.Escape(value), pos), "env", name)
		} else {
			l.problems.addf(pos, "write NAME=VALUE; to copy a variable from this shell, use pass_env")
		}
	}
	for _, flag := range []struct{ name, key, value string }{
		{"--cluster", "cluster", o.Cluster}, {"--image", "image", o.Image},
		{"--nodes", "resources.nodes", o.Nodes}, {"--gpus", "resources.gpus", o.GPUs}, {"--time", "resources.time", o.Time},
	} {
		if flag.value == "" {
			continue
		}
		value, problems := yamltree.ParseValue(flag.name, flag.value)
		if l.problems.add(Problems(problems)); value != nil {
			l.set(value, strings.Split(flag.key, ".")...)
		}
	}
}

func (l *layers) set(value *yamltree.Node, path ...string) {
	l.dirs[value.Pos.File] = l.dirs[""]
	l.add(&l.files, yamltree.Nest(path, value))
}

// assignment reads key.path=VALUE. The value is nil after a mistake.
func (l *layers) assignment(flag, word string) ([]string, *yamltree.Node) {
	key, text, found := strings.Cut(word, "=")
	path, source := strings.Split(key, "."), flag+" "+key
	if !found || slices.Contains(path, "") || len(path) > maxExtendsDepth {
		l.problems.addf(yamltree.Pos{File: source}, "write KEY=VALUE, such as params.lr=[1e-4,3e-4]")
		return nil, nil
	}
	value, problems := yamltree.ParseValue(source, text)
	l.problems.add(Problems(problems))
	return path, value
}

// addOverrides sets the param or var that each bare word names. It gives the words that name neither.
func (l *layers) addOverrides(words []string, merged *yamltree.Node) (fresh []override) {
	for _, word := range words {
		path, value := l.assignment("the argument", word)
		if value == nil {
			continue
		}
		root := "params"
		if !merged.Get("vars").Get(path...).Is(yamltree.Null) {
			root = "vars"
		} else if merged.Get(root).Get(path...) == nil {
			fresh = append(fresh, override{strings.Join(path, "."), value.Pos})
		}
		l.set(value, append([]string{root}, path...)...)
	}
	return fresh
}

// override is a bare word that adds a param.
type override struct {
	name string
	pos  yamltree.Pos
}

// checkUsed refuses an override that nothing reads, which is most likely misspelt.
func (p *program) checkUsed(o override) error {
	id, found := p.names["params."+o.name]
	if !found {
		return nil
	}
	reads := p.readsOf(p.tree)
	for _, c := range p.constraints {
		reads = append(reads, c.reads...)
	}
	for _, inputs := range p.metricInputs {
		for _, input := range inputs {
			reads = append(reads, input)
		}
	}
	for _, read := range reads {
		name := p.slots[read].name
		if read == id || read == p.own("overrides") || read == p.own("params") || strings.HasPrefix(o.name, name+".") || strings.HasPrefix(name, o.name+".") {
			return nil
		}
	}
	var names []string
	for _, s := range p.slots[:p.own("params")] {
		if s.members == nil && s.name != o.name {
			names = append(names, s.name)
		}
	}
	return problemf(o.pos, "the job has no param or var %s, and does not use ${{ overrides }}; %s", o.name, suggest(o.name, names))
}

// defaultName is the file's name, or the program's.
func defaultName(o Options) string {
	path := o.File
	if path == "" {
		path = o.Command[0]
	}
	name := filepath.Base(path)
	if stem := strings.TrimSuffix(name, filepath.Ext(name)); stem != "" {
		name = stem
	}
	return strings.ToValidUTF8(name, "?")
}
