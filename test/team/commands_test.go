//go:build linux

package team

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/trainyard/trainyard/internal/testlab"
	"github.com/trainyard/trainyard/internal/testlab/user"
	"github.com/trainyard/trainyard/run"
)

func TestInitDoctorAndCompletion(t *testing.T) {
	t.Parallel()
	u := user.New(t)
	u.OnSlurm(false)
	u.Env = append(u.Env, "KUBECONFIG="+u.Write("kubeconfig", `
contexts: [{name: "arn:aws:eks:us-west-2:1:cluster/prod", context: {cluster: closed, namespace: ml}}]
clusters: [{name: closed, cluster: {server: "http://127.0.0.1:1"}}]`))
	u.Run("init")
	written := read(u.Config)
	contains(t, written, "default_cluster: slurm", "partition: low", "  prod:", "namespace: ml")
	u.Write(u.Config, written+"# mine\n")
	contains(t, u.Expect(2, "init").Stderr, "is there already")
	contains(t, read(u.Config), "# mine")

	complete := func(words ...string) string {
		cmd := exec.Command("bash", append([]string{"-c",
			`source <("$0" completion bash); COMP_WORDS=("$0" "$@") COMP_CWORD=$#; _trainyard "$0"; echo "${COMPREPLY[*]}"`, u.Binary}, words...)...)
		cmd.Env = u.Env
		return strings.TrimSpace(output(t, cmd))
	}
	for typed, want := range map[string]string{
		"cl": "clusters clean", "server st": "start stop status", "run --de": "--detach", "run --cluster p": "prod",
		"schema ": "job config", "run ": "", "logs ": "",
	} {
		if got := complete(strings.Split(typed, " ")...); got != want {
			t.Errorf("%q completes to %q, want %q", typed, got, want)
		}
	}
	for shell, script := range map[string]string{
		"fish": `trainyard completion fish | source; echo --cluster (complete -C 'trainyard run --cluster p')`,
		// zsh completes only on a terminal. The keys type a command, press tab, and make an echo of the line.
		"zsh": `zmodload zsh/zpty; zpty z zsh -fi
			zpty -w z 'bindkey -e; autoload compinit; compinit -uD; source <(trainyard completion zsh)'
			zpty -w z $'trainyard run --cluster p\t; exit\x01echo '; zpty -r z`,
	} {
		cmd := exec.Command(testlab.Program(t, shell), "-c", script)
		cmd.Env = append(slices.Clone(u.Env), "PATH="+filepath.Dir(u.Binary)+":"+os.Getenv("PATH"))
		contains(t, output(t, cmd), "--cluster prod")
	}
	if u.ServerPID() != 0 {
		t.Error("init or completion started the server")
	}

	contains(t, u.Run("doctor", "--cluster", "slurm"), "✓ Temporal", "slurm answers", "✓ worker")
	contains(t, u.Expect(3, "doctor").Stdout, "✗ scheduler", "clusters.prod.kubernetes")
	contains(t, u.Run("clusters"), "slurm (default)", "prod", fmt.Sprint(u.ServerPID(), "@"))
	u.Run("run", "--cluster", "local", "--id", "first", "--", "true")
	if got := complete("logs", "f"); got != "first" {
		t.Errorf("an id completes to %q", got)
	}
	u.Write(u.Config, "clusters: {local: {}}\nnotify: {team: {slack: {env: NOT_SET}}}\n")
	contains(t, u.Expect(2, "doctor", "--cluster", "local").Stdout, "✗ channel team", "export NOT_SET")
	u.Write(u.Config, "clustres: {}\n")
	contains(t, u.Expect(2, "doctor").Stdout, "✗ config", "clusters")
}

func TestClean(t *testing.T) {
	t.Parallel()
	root, g := t.TempDir(), gate{t, t.TempDir()}
	u, other := user.New(t), user.New(t)
	for _, someone := range []*user.User{u, other} {
		someone.Write(someone.Config, fmt.Sprintf("clusters: {local: {root: %s, max_jobs: 1}}\n", root))
	}
	// The job fails until it finds its code together with what it wrote before.
	u.Write("lib/.model.py", "frozen")
	u.Write("notes.txt", "frozen")
	u.Write("job.yaml", `run: |
  if [[ -e lib/weights ]]; then cat lib/.model.py notes.txt lib/weights; exit; fi
  printf ' edits' >notes.txt; printf ' kept' >lib/weights; exit 1`)
	u.Expect(1, "run", "job.yaml", "--id", "again")
	u.Write("version", "2")
	u.Expect(1, "run", "job.yaml", "--id", "gone")
	testlab.Must(t, os.Remove(filepath.Join(u.Dir, "version")))
	// A live campaign shares the first job's code. Another home's is paused, with no job at all.
	live := u.Start("--set", "params.n=[1,2]", "--set", fmt.Sprintf("run=until [[ -e %s/open-mine ]]; do sleep 0.3; done; test -e job.yaml # ${{ n }}", g.dir), "job.yaml")
	foreign := other.Start(g.sweep(other, "sweep", 2), "--set", "sweep.parallel=1")
	g.awaitStarts(1)
	other.Run("pause", foreign)
	g.open("1", "2")
	other.Wait(foreign+"/1", run.Succeeded)

	work := u.Status("again").Workdir
	contains(t, u.Expect(0, "clean", "--yes").Stderr, "nothing to remove")
	shown := u.Expect(0, "clean", "--older-than", "0")
	contains(t, shown.Stdout+shown.Stderr, "2 files kept", "snapshot", "1 live", "1 run of another home", "Nothing was removed")
	if read(filepath.Join(work, "lib/.model.py")) != "frozen" {
		t.Fatal("clean removed a file without --yes")
	}
	u.Run("clean", "--older-than", "0", "--yes")
	if left := output(t, exec.Command("bash", "-c", `cd "$0" && find . -type f | sort`, work)); left != "./lib/weights\n./notes.txt\n" {
		t.Errorf("the working copy has:\n%s", left)
	}
	contains(t, u.Expect(1, "retry", "gone").Stderr, "has been removed")

	g.open("mine")
	u.Wait(live, run.Succeeded)
	other.Run("resume", foreign)
	g.check(other, foreign, 2, 1)
	contains(t, u.Run("retry", "again"), "frozen edits kept")

	u.Run("clean", "--older-than", "0", "--written", "--yes")
	if _, err := os.Stat(work); err == nil {
		t.Error("--written left the working copy")
	}
	contains(t, u.Run("logs", "again"), "frozen edits kept")
}
