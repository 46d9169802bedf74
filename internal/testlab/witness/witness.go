// Package witness is a user whose jobs write down that they ran, so that a test need not take Trainyard's word.
package witness

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/trainyard/trainyard/internal/testlab"
	"github.com/trainyard/trainyard/internal/testlab/user"
	"github.com/trainyard/trainyard/run"
)

// Main runs a package's tests, atOnce at a time unless -parallel says otherwise. They mostly wait.
func Main(m *testing.M, atOnce int) {
	if err := flag.Set("test.parallel", strconv.Itoa(atOnce)); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

// Witness is a user with one cluster. Its jobs can call `gate NAME`, which waits for Open, and find Notes in $NOTES.
type Witness struct {
	*user.User
	// Notes is a folder that jobs, shims and the test share.
	Notes string
	// Slurm is the cluster's slurm.conf, or empty if the cluster is local.
	Slurm string

	t testing.TB
}

// New makes a witness on a Slurm lab, or for "" on this machine. settings are further lines for its cluster.
func New(t testing.TB, slurm string, settings ...string) *Witness {
	t.Helper()
	notes := t.TempDir()
	w := &Witness{User: user.New(t), Notes: notes, Slurm: slurm, t: t}
	w.Env = append(w.Env, "PATH="+filepath.Join(notes, "bin")+":"+os.Getenv("PATH"))
	backend := "local"
	if slurm != "" {
		backend, w.Env = "slurm", append(w.Env, "SLURM_CONF="+slurm)
	} else if !slices.ContainsFunc(settings, func(line string) bool { return strings.HasPrefix(line, "max_jobs") }) {
		settings = append(settings, "max_jobs: 64")
	}
	w.Write(w.Config, fmt.Sprintf(`
notify:
  notes: {command: '{ cat; echo; } >>%[1]s/notices'}
clusters:
  lab:
    backend: %[2]s
    defaults:
      code: none
      env: {NOTES: %[1]q}
      setup: |
        echo "$TRAINYARD_ID $TRAINYARD_ATTEMPT $$" >>"$NOTES/starts"
        gate() { until [[ -e $NOTES/$1 ]]; do sleep 0.3; done; }
    %[3]s
`, notes, backend, strings.Join(settings, "\n    ")))
	return w
}

// Launch starts a job file, and returns the run's id.
func (w *Witness) Launch(file string, flags ...string) string {
	w.t.Helper()
	return w.Start(append(flags, w.Write("job.yaml", file))...)
}

// Open lets jobs through these gates.
func (w *Witness) Open(gates ...string) {
	for _, gate := range gates {
		w.Write(filepath.Join(w.Notes, gate), "")
	}
}

// Lines reads the lines, but for empty ones, of a file in Notes.
func (w *Witness) Lines(name string) []string {
	data, _ := os.ReadFile(filepath.Join(w.Notes, name)) // a missing file has no lines
	return strings.FieldsFunc(string(data), func(r rune) bool { return r == '\n' })
}

// Until waits for a condition.
func (w *Witness) Until(what string, cond func() bool) {
	w.t.Helper()
	testlab.Eventually(w.t, what, user.Patience, cond)
}

// Start is a job's own note that its command began.
type Start struct {
	ID           run.ID
	Attempt, PID int
}

// Starts lists the commands that have begun, of a job, a trial or all of a campaign.
func (w *Witness) Starts(id string) (starts []Start) {
	for _, line := range w.Lines("starts") {
		var start Start
		_, err := fmt.Sscan(line, &start.ID, &start.Attempt, &start.PID)
		if campaign, _ := start.ID.Split(); err == nil && (string(start.ID) == id || string(campaign) == id) {
			starts = append(starts, start)
		}
	}
	return starts
}

// AwaitStarts waits until at least n commands have begun.
func (w *Witness) AwaitStarts(id string, n int) {
	w.t.Helper()
	w.Until(fmt.Sprintf("%d starts of %s", n, id), func() bool { return len(w.Starts(id)) >= n })
}

// Running counts the commands whose shells are still there.
func (w *Witness) Running(id string) (n int) {
	campaign, _ := run.ID(id).Split()
	for _, start := range w.Starts(id) {
		if command, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", start.PID)); bytes.Contains(command, []byte("/"+campaign+".")) {
			n++
		}
	}
	return n
}

// Queued counts a run's jobs in Slurm's queue, waiting or running.
func (w *Witness) Queued(id string) int {
	w.t.Helper()
	if w.Slurm == "" {
		return 0
	}
	return strings.Count(testlab.SlurmCommand(w.t, w.Slurm, "squeue", "--noheader", "--array", "--format=%j"), id+"-")
}

// Trials is `results --format json`.
func (w *Witness) Trials(id string) (trials []run.Status) {
	w.t.Helper()
	w.JSON(&trials, "results", id, "--format", "json")
	return trials
}

// Audit holds an ended run against what its jobs wrote down: no command ran twice or unknown to Trainyard, none
// that succeeded was lost, none is left running, and the counts add up. It returns the trials, best first.
func (w *Witness) Audit(id string) []run.Status {
	w.t.Helper()
	ran, trials := map[Start]int{}, w.Trials(id)
	for _, start := range w.Starts(id) {
		start.PID = 0
		if ran[start]++; ran[start] == 2 {
			w.t.Errorf("attempt %d of %s ran twice", start.Attempt, start.ID)
		}
	}
	var listed run.Counts
	for _, trial := range trials {
		listed.Add(trial.State, 1)
		if !trial.State.Ended() {
			w.t.Errorf("%s is still %s", trial.ID, trial.State)
		}
		for _, attempt := range trial.Attempts {
			start := Start{ID: trial.ID, Attempt: attempt.Number}
			if attempt.State == run.Succeeded && ran[start] == 0 {
				w.t.Errorf("attempt %d of %s succeeded, but never ran", attempt.Number, trial.ID)
			}
			delete(ran, start)
		}
	}
	for start := range ran {
		w.t.Errorf("attempt %d of %s ran, but is not in the results", start.Attempt, start.ID)
	}
	// Trials that were never launched are not listed, and count as cancelled or stopped.
	if n := w.Status(id).Counts; n != nil && (n.Ended() != n.Trials() || n.Succeeded != listed.Succeeded || n.Failed != listed.Failed ||
		n.Cancelled < listed.Cancelled || n.Stopped < listed.Stopped) {
		w.t.Errorf("the counts are %+v, and the results have %+v", *n, listed)
	}
	w.Until("the last job of "+id+" to go", func() bool { return w.Running(id) == 0 && w.Queued(id) == 0 })
	return trials
}

// Shim puts bash in front of a program. It has $NOTES, and `real` to call the program.
// The worker finds programs when it calls them, so a shim can be added or changed at any time.
func (w *Witness) Shim(program, bash string) {
	w.t.Helper()
	path := filepath.Join(w.Notes, "bin", program)
	w.Write(path+".new", fmt.Sprintf("#!/bin/bash\nNOTES=%q\nreal() { %q \"$@\"; }\n%s\n", w.Notes, testlab.Program(w.t, program), bash))
	if err := os.Rename(path+".new", path); err != nil {
		w.t.Fatal(err)
	}
}

// ShimSubmit is Shim for sbatch's submissions only, and not its questions about itself.
func (w *Witness) ShimSubmit(bash string) {
	w.t.Helper()
	w.Shim("sbatch", `[[ $1 == --parsable ]] || { real "$@"; exit; }`+"\n"+bash)
}

// SweepOf is a job file with trials in which $N is the trial's number, and then rest.
func SweepOf(trials int, rest string) string {
	return fmt.Sprintf("params: {n: {range: [1, %d], int: true}}\nenv: {N: '${{ n }}'}\n%s", trials, rest)
}

// Started lists the commands that have begun, as "TRIAL.ATTEMPT ...". A lone job is trial 0.
func (w *Witness) Started(id string) string {
	var names []string
	for _, start := range w.Starts(id) {
		_, trial := start.ID.Split()
		names = append(names, fmt.Sprintf("%d.%d", trial, start.Attempt))
	}
	slices.Sort(names)
	return strings.Join(names, " ")
}

// Finish waits for a campaign's end, checks its state and its counts, and audits it.
func (w *Witness) Finish(id string, state run.State, counts run.Counts) (run.Status, []run.Status) {
	w.t.Helper()
	status := w.Wait(id, state)
	if *status.Counts != counts {
		w.t.Errorf("the counts are %+v, want %+v", *status.Counts, counts)
	}
	return status, w.Audit(id)
}
