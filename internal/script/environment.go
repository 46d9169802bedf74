package script

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/trainyard/trainyard/internal/runfolder"
	"github.com/trainyard/trainyard/spec"
)

// systemPath is the PATH of a job that has no image and inherits none.
const systemPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// writeEnvironment defines ty_environment. It runs inside the container, so the job's values beat the image's.
// Later lines win: the starter's shell, Trainyard's variables, secrets, then `env`.
func (s Script) writeEnvironment(b *strings.Builder) {
	export := func(name, value string) { fmt.Fprintf(b, "\texport %s=%s\n", name, Quote(value)) }
	b.WriteString("ty_environment() {\n")
	export("PYTHONUNBUFFERED", "1")
	if _, inherited := s.Env["PATH"]; !inherited && s.Job.Image == "" {
		export("PATH", systemPath)
	}
	for _, name := range slices.Sorted(maps.Keys(s.Env)) {
		if function, ok := exportedFunction(name); ok {
			fmt.Fprintf(b, "\teval %s && export -f %s\n", Quote(function+" "+s.Env[name]), function)
		} else {
			export(name, s.Env[name])
		}
	}
	export("TRAINYARD_ID", string(s.ID))
	export("TRAINYARD_ATTEMPT", strconv.Itoa(s.Attempt))
	b.WriteString("\texport TRAINYARD_OUTPUT=\"$ty_output\"\n")
	export("MASTER_PORT", s.port())
	resources := s.Job.Resources
	export("NNODES", strconv.Itoa(resources.Nodes))
	if resources.Tasks > 1 {
		fmt.Fprintf(b, "\texport RANK=$((NODE_RANK * %d + LOCAL_RANK)) WORLD_SIZE=%d\n", resources.Tasks, resources.Nodes*resources.Tasks)
	}
	if len(s.Job.Secrets) > 0 {
		fmt.Fprintf(b, "\tif [[ -e $ty_dir/%[1]s ]]; then . \"$ty_dir/%[1]s\"; fi\n", runfolder.SecretsFile)
	}
	for _, name := range inOrderOfUse(s.Job.Env) {
		if value := s.Job.Env[name]; value.Expand {
			fmt.Fprintf(b, "\texport %s=%s\n", name, expandable(value.Text))
		} else {
			export(name, value.Text)
		}
	}
	b.WriteString("}\n\n")
}

// exportedFunction recognises the variable in which bash exports a function.
func exportedFunction(variable string) (name string, ok bool) {
	name, ok = strings.CutPrefix(strings.TrimSuffix(variable, "%%"), "BASH_FUNC_")
	return name, ok && syntax.ValidName(name)
}

// inOrderOfUse sorts the names, but puts a variable before those whose expansion mentions it.
func inOrderOfUse(env map[string]spec.EnvValue) []string {
	names := slices.Sorted(maps.Keys(env))
	ordered := make([]string, 0, len(names))
	seen := map[string]bool{}
	var visit func(name string)
	visit = func(name string) {
		value, ours := env[name]
		if !ours || seen[name] {
			return
		}
		seen[name] = true
		if value.Expand {
			for _, word := range strings.FieldsFunc(value.Text, notInName) {
				visit(word)
			}
		}
		ordered = append(ordered, name)
	}
	for _, name := range names {
		visit(name)
	}
	return ordered
}

func notInName(r rune) bool { return !syntax.ValidName("_" + string(r)) }
