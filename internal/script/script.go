// Package script writes the bash script that runs an attempt. One script serves every backend,
// and a backend adapts it by replacing a few of its functions.
package script

import (
	_ "embed"
	"fmt"
	"hash/crc32"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/trainyard/trainyard/internal/runfolder"
	"github.com/trainyard/trainyard/run"
	"github.com/trainyard/trainyard/spec"
)

//go:embed job.sh
var functions string

// Grace is how long a task has between TERM and KILL when the script stops it.
const Grace = 10 * time.Second

// Script describes one attempt. Its paths are as the job sees them.
type Script struct {
	Job     *spec.Job
	ID      run.ID
	Attempt int
	Token   run.Token

	// Folder holds the job's copy of the code and its attempts.
	Folder runfolder.Job
	Output string
	// Snapshot is the unpacked code, or empty for none. Start is the folder to start in, relative to it.
	Snapshot, Start string
	// Inbox is a file to create when the attempt starts and when it ends.
	Inbox string
	// Env is what the job takes from the shell that started it.
	Env map[string]string

	// The backend sets the rest.

	// Launchers is how many copies of the script the scheduler starts: 1, or one for each node.
	// With one for each node, Hooks sets ty_launcher to the node's rank and ty_master to rank 0's address.
	Launchers int
	// SchedulerKeepsTime leaves the time limit to the scheduler.
	SchedulerKeepsTime bool
	// Hooks is bash that follows the script's functions, and may replace some. Every task reads it too.
	Hooks string
}

// Dir is the attempt's folder.
func (s Script) Dir() runfolder.Attempt { return s.Folder.Attempt(s.Attempt) }

// Path is where the script must be stored: it reads itself again for each task.
func (s Script) Path() string { return s.Dir().File(runfolder.ScriptFile) }

// Text renders the script. Reading it only defines things, and its arguments are then run as a command,
// as in `bash job.sh ty_launch "BATCH INDEX ID"`.
func (s Script) Text() string {
	var b strings.Builder
	b.Grow(len(functions) + 4096)
	fmt.Fprintf(&b, "# Trainyard: attempt %d of %s\n\n", s.Attempt, s.ID)
	s.writeCommands(&b)
	s.writeEnvironment(&b)
	s.writeSettings(&b)
	b.WriteString("\n" + functions + "\n" + s.Hooks + "\n")
	b.WriteString(`case ${1-} in ty_*) "$@" ;; esac` + "\n")
	return b.String()
}

func (s Script) writeCommands(b *strings.Builder) {
	main := `eval "$ty_run"`
	if wrap := strings.TrimSpace(s.Job.Wrap); wrap != "" {
		main = wrap + ` "$BASH" -c '. "$1"; shift; ty_shell; eval "$ty_run"' job "$ty_script"`
	}
	// A last line such as `[ -f .env ] && . .env` must be as harmless as it is anywhere else in a script.
	setup := s.Job.Setup
	if setup != "" {
		setup += "\n\n:"
	}
	fmt.Fprintf(b, "ty_setup=%s\nty_run=%s\nty_main=%s\n\n", Quote(setup), Quote(s.Job.Run), Quote(main))
}

func (s Script) writeSettings(b *strings.Builder) {
	resources := s.Job.Resources
	var checkpoint spec.Checkpoint
	if s.Job.Checkpoint != nil && resources.Time > 0 {
		checkpoint = *s.Job.Checkpoint
	}
	limit, enforce := seconds(resources.Time), 0
	if limit > 0 && !s.SchedulerKeepsTime {
		enforce = 1
	} else if checkpoint.Signal == "" {
		limit = 0
	}
	fmt.Fprintf(b, "ty_format=%d ty_nodes=%d ty_tasks=%d ty_launchers=%d ty_launcher=0\n",
		runfolder.Format, resources.Nodes, resources.Tasks, max(s.Launchers, 1))
	fmt.Fprintf(b, "ty_limit=%d ty_enforce=%d ty_grace=%d ty_warning=%s ty_before=%d\n",
		limit, enforce, seconds(Grace), Quote(checkpoint.Signal), seconds(checkpoint.Before))
	for _, setting := range [][2]string{
		{"script", s.Path()},
		{"dir", string(s.Dir())},
		{"snapshot", s.Snapshot},
		{"work", s.Folder.Work()},
		{"copied", path.Join(string(s.Folder), "work.copied")},
		{"cwd", path.Join(s.Folder.Work(), s.Start)},
		{"output", s.Output},
		{"inbox", s.Inbox},
		{"source", s.Job.Code.Dir},
	} {
		fmt.Fprintf(b, "ty_%s=%s\n", setting[0], Quote(setting[1]))
	}
	fmt.Fprintf(b, "ty_links=(%s)\n", Words(s.Job.Links...))
}

// port differs between attempts, so that jobs which share a node seldom clash, and a retry does not clash again.
// It stays below the range that Linux hands out to clients.
func (s Script) port() string {
	return strconv.Itoa(20000 + int(crc32.ChecksumIEEE([]byte(s.Token))%12000))
}

func seconds(d time.Duration) int { return int((d + time.Second - 1) / time.Second) }

// Secrets renders the file that gives the script its secrets. It belongs in the attempt's folder, with mode 0600.
func Secrets(values map[string]string) []byte {
	var b strings.Builder
	for _, name := range slices.Sorted(maps.Keys(values)) {
		fmt.Fprintf(&b, "export %s=%s\n", name, Quote(values[name]))
	}
	return []byte(b.String())
}
