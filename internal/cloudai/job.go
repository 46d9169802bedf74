package cloudai

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/shell"

	"github.com/trainyard/trainyard/internal/hostlist"
	"github.com/trainyard/trainyard/internal/script"
	"github.com/trainyard/trainyard/internal/yamltree"
	"github.com/trainyard/trainyard/spec"
)

// job converts one test, which has its scenario's entry merged in.
type job struct {
	File
	test, scenario table
	// system is nil without a system file.
	system *node
	// files gives the job file of each test by its id.
	files map[string]string
	out   *node
	swept bool
}

func (j *job) convert(source string) error {
	id := j.test.text("id")
	j.out.Set("name", literal(id))
	j.out.Set("extends", plain("nemo-run"))
	j.out.Set("code", plain("."))
	for _, step := range []func() error{j.nodes, j.timeLimit, j.arguments, j.srun} {
		if err := step(); err != nil {
			return err
		}
	}
	j.swept = environment(j.test.take("extra_env_vars"), j.out, &j.File) || j.swept
	for _, mount := range j.test.take("extra_container_mounts").AsList() {
		add(j.out, []string{mount.String()}, "mounts")
	}
	j.switches()
	j.profiler()
	j.sweep()
	j.dependencies()
	if strings.Contains(j.out.String(), "/cloudai_") {
		j.note("paths under /cloudai_run_results, /cloudai_install and /cloudai_workspace are not mounted; write to $TRAINYARD_OUTPUT")
	}

	comments := []string{fmt.Sprintf("Imported from CloudAI: test %s of %s.", id, source)}
	known := []string{id, j.test.text("name"), j.test.text("test_name"), j.test.text("test_template_name"), j.scenario.text("name"), ""}
	if description := j.test.text("description"); !slices.Contains(known, description) {
		comments = append(comments, description)
	}
	comments = append(comments, fmt.Sprintf("Put %s beside this file, from %s in CloudAI.", Script, ScriptSource))
	j.scenario.take("Tests")
	j.test.leftovers("", &j.File)
	j.scenario.leftovers("the scenario's ", &j.File)
	return j.render(comments, j.out, []string{"name", "extends", "image", "code", "mounts", "secrets", "wrap"},
		[]string{"resources"}, []string{"vars"}, []string{"params"}, []string{"env"}, []string{"sweep"}, []string{"slurm"})
}

func (j *job) nodes() error {
	count := plain("1")
	if given := j.test.take("num_nodes"); given != nil && given.Text != "0" {
		count = each(given, func(n *node) *node { return loose(n.Text) })
	}
	for _, item := range count.AsList() {
		if n, whole := item.Value.(int); !whole || n < 1 {
			return fmt.Errorf("num_nodes: %s is not a number of nodes", item)
		}
	}
	var named []string
	total := 0
	for _, entry := range j.test.take("nodes").AsList() {
		if group := strings.Split(entry.Text, ":"); len(group) == 3 {
			n, _ := strconv.Atoi(group[2]) // max_avail counts for none, and the note says so
			total += n
			put(j.out, literal(group[0]), "slurm", "partition")
			j.note("nodes: %s is taken from anywhere in the partition; check resources.nodes, and set slurm.sbatch.nodelist to keep to the group", entry)
			continue
		}
		total += len(hostlist.Expand(entry.Text))
		named = append(named, entry.Text)
	}
	if total > 0 {
		count = plain(strconv.Itoa(total))
	}
	if named != nil {
		put(j.out, literal(strings.Join(named, ",")), "slurm", "sbatch", "nodelist")
	}
	if excluded := texts(j.test.take("exclude_nodes")); excluded != nil {
		put(j.out, literal(strings.Join(excluded, ",")), "slurm", "sbatch", "exclude")
	}
	j.swept = count.Is(yamltree.List)
	put(j.out, count, "resources", "nodes")
	// The config has this too, but the job's checks must be right without it.
	if gpus := j.system.Get("gpus_per_node"); gpus != nil {
		put(j.out, loose(gpus.Text), "resources", "gpus")
	}
	return nil
}

func texts(n *node) (all []string) {
	for _, item := range n.AsList() {
		all = append(all, item.String())
	}
	return all
}

var hoursAndMinutes = regexp.MustCompile(`^\d+:\d+$`)

func (j *job) timeLimit() error {
	text := j.test.text("time_limit")
	if text == "" {
		return nil
	}
	if hoursAndMinutes.MatchString(text) { // as CloudAI reads it, unlike Slurm
		text += ":00"
	}
	limit, err := spec.ParseDuration(text)
	if err != nil {
		return fmt.Errorf("time_limit: %w", err)
	}
	put(j.out, plain(spec.FormatDuration(limit)), "resources", "time")
	return nil
}

func (j *job) srun() error { return addSrun(j.out, j.test.text("extra_srun_args")) }

func addSrun(to *node, line string) error {
	words, err := splitOptions(line)
	if err != nil {
		return fmt.Errorf("extra_srun_args: %w", err)
	}
	add(to, words, "slurm", "srun")
	return nil
}

// splitOptions splits words as a shell does, but refuses variables rather than fill in those of this shell.
func splitOptions(line string) ([]string, error) {
	if strings.ContainsAny(line, "$`") {
		return nil, fmt.Errorf("%q needs a shell to expand it; write the value itself", line)
	}
	return shell.Fields(line, func(string) string { return "" })
}

// switches does what CloudAI does on seeing certain variables.
func (j *job) switches() {
	on := func(name string) bool {
		value := cmp.Or(j.test.Get("extra_env_vars", name), j.system.Get("global_env_vars", name))
		if value.Is(yamltree.List) {
			j.note("%s is swept, and so only sets the variable", name)
		}
		return textOf(value) == "1"
	}
	if on("ENABLE_NUMA_CONTROL") {
		j.out.Set("wrap", literal("numactl --cpunodebind=$((LOCAL_RANK/4)) --membind=$((LOCAL_RANK/4))"))
	}
	if on("CLOUDAI_ENABLE_FSDP") {
		put(j.out, plain("1"), "env", "CLOUDAI_DISABLE_TP_COMM_OVERLAP")
	}
	if on("ENABLE_VBOOST") {
		j.note("ENABLE_VBOOST: the step that raises the GPUs' voltage needs root on the node, and is not run")
	}
}

// profiler puts Nsight Systems in front of each task. Its keys are its long options.
func (j *job) profiler() {
	nsys := newTable(j.test.take("nsys"))
	if nsys.node == nil || nsys.text("enable") == "false" {
		return
	}
	command := script.Words(cmp.Or(nsys.text("nsys_binary"), "nsys"), cmp.Or(nsys.text("task"), "profile"))
	extra := texts(nsys.take("extra_args"))
	for key, value := range nsys.Fields() {
		if !nsys.taken[key] {
			command += " " + script.Quote("--"+strings.ReplaceAll(key, "_", "-")+"="+value.String())
		}
	}
	wrap := slices.Concat(texts(j.out.Get("wrap")), []string{command}, extra)
	j.out.Set("wrap", literal(strings.Join(wrap, " ")))
}

func (j *job) sweep() {
	agent, steps, iterations := j.test.text("agent"), j.test.text("agent_steps"), cmp.Or(j.test.text("iterations"), "1")
	switch {
	case !j.swept && iterations != "1":
		put(j.out, loose(iterations), "sweep", "trials")
		put(j.out, plain("1"), "sweep", "parallel")
	case iterations != "1":
		j.note("iterations: a sweep runs each point once, as it does in CloudAI")
	}
	if !j.swept {
		return
	}
	if agent != "" && agent != "grid_search" {
		put(j.out, plain("tpe"), "sweep", "search")
		put(j.out, loose(cmp.Or(steps, "1")), "sweep", "trials")
		j.note("agent: TPE searches in place of %s, for agent_steps trials", agent)
	}
	j.note("the goal: trials are ranked by tokens_per_s, as step time favours small batches; for CloudAI's order add `sweep: {minimize: step_time}`")
}

func (j *job) dependencies() {
	for _, dependency := range j.test.take("dependencies").AsList() {
		kind, id := textOf(dependency.Get("type")), textOf(dependency.Get("id"))
		advice := "nothing ties the two jobs together"
		switch other := j.files[id]; {
		case other == "":
			advice = "that test was not imported"
		case kind == "start_post_comp":
			advice = fmt.Sprintf("keep the order with `trainyard run %s && trainyard run %s`", other, j.Name)
		case kind == "start_post_init":
			advice = fmt.Sprintf("start this once `trainyard run --detach %s` is running", other)
		case kind == "end_post_comp":
			advice = fmt.Sprintf("`trainyard cancel` this once %s has ended", other)
		}
		j.note("dependencies: %s on %s; %s", kind, id, advice)
	}
}
