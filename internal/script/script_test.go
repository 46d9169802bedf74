package script

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/trainyard/trainyard/internal/runfolder"
	"github.com/trainyard/trainyard/spec"
)

// launch runs a job's script as a scheduler would, and returns what the job printed.
func launch(t *testing.T, s Script, env ...string) string {
	t.Helper()
	s.Folder, s.Attempt, s.Output = runfolder.Job(t.TempDir()+"/it's $a folder"), 1, t.TempDir()
	s.Job.Resources.Nodes, s.Job.Resources.Tasks = 1, max(s.Job.Resources.Tasks, 1)
	if err := os.MkdirAll(string(s.Dir()), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(s.Path(), []byte(s.Text()), 0o644); err != nil {
		t.Fatal(err)
	}
	for _, owner := range []string{"batch 0 1", "batch 0 2"} {
		cmd := exec.Command("bash", s.Path(), "ty_launch", owner)
		cmd.Env = append(env, "PATH="+os.Getenv("PATH"), "HOME=/home/me")
		if out, err := cmd.CombinedOutput(); err != nil || len(out) > 0 {
			stderr, _ := os.ReadFile(s.Dir().File("node-0.stderr"))
			t.Fatalf("%v: %s%s", err, out, stderr)
		}
	}
	printed, _ := os.ReadFile(s.Dir().File("node-0.stdout"))
	return string(printed)
}

func TestEnvironment(t *testing.T) {
	got := launch(t, Script{
		Env: map[string]string{"FROM_SHELL": "a", "BASH_FUNC_module%%": "() {  echo loaded $2\n}"},
		Job: &spec.Job{Image: "some/image", Setup: "module load cuda", Run: `printf '%s\n' "$X" "$A" "$Z" "$Q" "$FROM_SHELL"`, Env: map[string]spec.EnvValue{
			"X": {Text: "b"},
			"A": {Text: "$Z/cache", Expand: true},
			"Z": {Text: "~/hf", Expand: true},
			"Q": {Text: `"it's" \$HOME ${NONE:-"x y"} $(echo "z")`, Expand: true},
		}},
	}, "X=from the image")
	if want := "loaded cuda\nb\n/home/me/hf/cache\n/home/me/hf\n\"it's\" $HOME x y z\na\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestOutputThroughAProcessSubstitutionIsComplete(t *testing.T) {
	if got := launch(t, Script{Job: &spec.Job{Run: "exec > >(sleep 0.3; cat); echo last"}}); got != "last\n" {
		t.Errorf("got %q", got)
	}
}

func TestBackgroundProcessesEndWithTheJob(t *testing.T) {
	pid := strings.TrimSpace(launch(t, Script{Job: &spec.Job{Run: "sleep 600 & echo $!"}}))
	if out, _ := exec.Command("bash", "-c", "for i in {1..100}; do ps -o stat= -p $0 | grep -qv Z || exit; sleep 0.1; done; echo alive", pid).Output(); len(out) > 0 {
		t.Errorf("process %s is still running", pid)
	}
}

func TestSetupThatExitsEndsEveryTask(t *testing.T) {
	if got := launch(t, Script{Job: &spec.Job{Resources: spec.Resources{Tasks: 3}, Setup: "echo nothing to do; exit 0", Run: "echo ran"}}); got != "nothing to do\n" {
		t.Errorf("got %q", got)
	}
}

func TestLastLineOfSetupAndPlainVariableNames(t *testing.T) {
	got := launch(t, Script{Job: &spec.Job{
		Resources: spec.Resources{Tasks: 2}, Env: map[string]spec.EnvValue{"name": {Text: "a"}},
		Setup: "export was=b\n[ -f .env ] && . .env", Run: "echo $name $was",
	}})
	if got != "a b\na b\n" {
		t.Errorf("got %q", got)
	}
}

// With proctrack/cgroup, Slurm signals only the process that it started. The labs signal them all.
func TestSignalThatReachesOnlyTheScriptIsPassedOn(t *testing.T) {
	got := launch(t, Script{Hooks: "ty_broadcast='USR1 TERM'", Job: &spec.Job{
		Run: `bash -c 'trap "echo heard; exit" USR1; kill -USR1 $0; for i in {1..600}; do sleep 0.1; done' $PPID`,
	}})
	if got != "heard\n" {
		t.Errorf("got %q", got)
	}
}

func TestCheckpointSignalGoesByTheSchedulersClock(t *testing.T) {
	got := launch(t, Script{SchedulerKeepsTime: true, Hooks: "ty_scheduled_end=$(($(date +%s) + 124))", Job: &spec.Job{
		Resources: spec.Resources{Time: time.Hour}, Checkpoint: &spec.Checkpoint{Signal: "USR1", Before: 2 * time.Minute},
		Run: `trap "echo saved; exit" USR1; for i in {1..600}; do sleep 0.1; done`,
	}})
	if got != "saved\n" {
		t.Errorf("got %q", got)
	}
}

// Slurm signals a job's processes within microseconds of each other.
func TestChildThatEndsAsASignalArrivesIsNotWaitedForInVain(t *testing.T) {
	const program = `
		ty_trap :
		sleep 20 >&- & bystander=$!
		for i in {1..300}; do
			sleep 20 & child=$!
			{ sleep 0.005; kill -KILL $child; for ((n = 0; n < i % 50 * 4; n++)); do :; done; kill -USR1 $$; } &
			ty_wait $child
			echo $ty_status
			ty_wait $!
		done
		kill -KILL $bystander`
	out, err := exec.Command("bash", "-c", functions+program).Output()
	statuses := strings.Fields(string(out))
	if others := slices.DeleteFunc(slices.Clone(statuses), func(s string) bool { return s == "137" || s == "143" }); err != nil || len(statuses) != 300 || len(others) > 0 {
		t.Errorf("%v: %d statuses, of which %q are not a signal's", err, len(statuses), others)
	}
}

func TestDiskThatClearsWhileTheRecordIsWritten(t *testing.T) {
	const fullOnce = `ty_unscheduled=1; printf() { [[ -e $ty_dir/cleared ]] && builtin printf "$@" || { : >"$ty_dir/cleared"; false; }; }`
	dir := launch(t, Script{Hooks: fullOnce, Job: &spec.Job{Run: `echo -n "$ty_dir"`}})
	exit, whole, err := runfolder.Attempt(dir).Exit(1)
	if err != nil || !whole || !exit.Clean() || exit.Logs["node-0.stdout"] != int64(len(dir)) {
		t.Errorf("got %+v, %v", exit, err)
	}
}
