package remote

import (
	"cmp"
	_ "embed"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/trainyard/trainyard/internal/backend"
	"github.com/trainyard/trainyard/internal/script"
)

var (
	//go:embed boot.sh
	bootFunctions string
	//go:embed volume.sh
	volumeFunctions string
	//go:embed tape.sh
	tapeFunctions string
	//go:embed store.sh
	storeFunctions string
)

// MaxCommand is the longest Command: Linux takes no longer argument.
const MaxCommand = 128<<10 - 1

// Script is what each of the task's containers runs. It holds no secret and no signed URL.
func (s *Site) Script(task backend.Task, p Platform) string { return s.adapt(task, p).Text() }

// Command is one line of ASCII for `bash -c` that runs Script. It has no "$$" and no "$(", so Kubernetes leaves it
// as it is. A Rejection means that it is too long.
func (s *Site) Command(task backend.Task, p Platform, batch string) (string, error) {
	if p.Shared {
		return fmt.Sprintf("exec bash $'%s' ty_boot %s", escape(task.Path()), batch), nil
	}
	command := fmt.Sprintf(`export ty_home="${TMPDIR:-/tmp}/trainyard" && mkdir -p "$ty_home" && printf %%s $'%s' >"$ty_home/job.sh" && exec bash "$ty_home/job.sh" ty_boot %s`,
		escape(s.Script(task, p)), batch)
	if len(command) > MaxCommand {
		return "", &backend.Rejection{Reason: fmt.Sprintf(
			"run, setup and env make a command of %d bytes, and a container takes %d: move the long parts into files of the code", len(command), MaxCommand)}
	}
	return command, nil
}

// escape writes text for the inside of bash's $'...'.
func escape(text string) string {
	var b strings.Builder
	for i, c := range []byte(text) {
		switch {
		case c == '\n':
			b.WriteString(`\n`)
		case c == '\t':
			b.WriteString(`\t`)
		case c == '\\' || c == '\'':
			b.Write([]byte{'\\', c})
		case c < ' ' || c > '~' || i > 0 && text[i-1] == '$' && (c == '$' || c == '('):
			fmt.Fprintf(&b, `\%03o`, c)
		default:
			b.WriteByte(c)
		}
	}
	return b.String()
}

// adapt gives the task the hooks and paths of a container.
func (s *Site) adapt(task backend.Task, p Platform) backend.Task {
	// There is always an image, if only the platform's own, and the starter's PATH means nothing in it.
	job := *task.Job
	job.Image = cmp.Or(job.Image, "default")
	task.Job, task.Env = &job, maps.Clone(task.Env)
	maps.DeleteFunc(task.Env, func(name, _ string) bool { return !slices.Contains(job.PassEnv, name) })
	task.Launchers = job.Resources.Nodes

	var b strings.Builder
	b.WriteString(bootFunctions)
	fmt.Fprintf(&b, "\nty_refused=%d\nty_place() { ty_launcher=\"%s\" ty_master=\"%s\" ty_id=\"%s\"; }\nty_gate() {\n%s\n}\n\n",
		ExitRefused, p.Rank, p.Master, p.ID, cmp.Or(p.Gate, ":"))
	if p.Shared {
		task.Hooks = b.String() + volumeFunctions + task.Hooks
		return task
	}

	fmt.Fprintf(&b, "ty_tag=%s ty_script=$ty_home/job.sh ty_dir=$ty_home/attempt ty_work=$ty_home/work ty_cwd=$ty_home/work/%s\n",
		tagOf(task.Token), script.Quote(task.Start))
	if Within(task.Output, task.Run.Root()) && !Within(task.Output, p.Lasting...) {
		b.WriteString("ty_output=$ty_home/output\n")
	}
	b.WriteString(tapeFunctions)
	switch {
	case s.UsesStore(p):
		b.WriteString("\n" + storeFunctions)
	case job.Code.Git != "":
		fmt.Fprintf(&b, "\nty_code() { ty_clone %s; }\n", script.Words(job.Code.Git, cmp.Or(task.Code.Commit, job.Code.Commit)))
	}
	task.Snapshot, task.Inbox, task.Hooks = "", "", b.String()+task.Hooks
	return task
}
