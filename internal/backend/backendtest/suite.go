package backendtest

import (
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/trainyard/trainyard/internal/backend"
	"github.com/trainyard/trainyard/internal/runfolder"
	"github.com/trainyard/trainyard/internal/testlab"
	"github.com/trainyard/trainyard/internal/verdict"
	"github.com/trainyard/trainyard/internal/watch"
	"github.com/trainyard/trainyard/run"
	"github.com/trainyard/trainyard/spec"
)

// Run runs the suite, with its tests in parallel.
func Run(t *testing.T, target Target) {
	for name, test := range map[string]func(*testing.T, *Rig){
		"success":               success,
		"failure":               failure,
		"code":                  code,
		"text":                  text,
		"ranks":                 ranks,
		"one failed task":       oneFailedTask,
		"secrets":               secrets,
		"cancel":                cancel,
		"time limit":            timeLimit,
		"checkpoint signal":     checkpointSignal,
		"hang":                  hang,
		"lost reply":            lostReply,
		"lost request":          lostRequest,
		"restart":               restart,
		"cancel leaves others":  cancelLeavesOthers,
		"trials in one request": trials,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, NewRig(t, target))
		})
	}
}

func wantLog(t *testing.T, r *Rig, order watch.Order, stream runfolder.Stream, want string) {
	t.Helper()
	if got := r.Log(order, 0, stream); got != want {
		t.Errorf("%s is %q, want %q", stream, got, want)
	}
}

func success(t *testing.T, r *Rig) {
	order := r.Start().Submit(Job{YAML: `
name: Llama3_70B.v2 with a very long name that no scheduler would take as it stands, not one
run: |
  echo "$TRAINYARD_ATTEMPT $NNODES $NODE_RANK $LOCAL_RANK ${RANK-unset} $PYTHONUNBUFFERED"
  echo loss: 0.25 >"$TRAINYARD_OUTPUT/file"
  cat "$TRAINYARD_OUTPUT/file" >&2
  printf done >&2
success: {stderr: [done]}
metrics: {loss: 'loss: (\S+)'}`})
	outcome, _ := r.Expect(order, run.Succeeded, "")
	wantLog(t, r, order, runfolder.Stdout, "1 1 0 0 unset 1\n")
	wantLog(t, r, order, runfolder.Stderr, "loss: 0.25\ndone")
	attempt := outcome.Attempt
	if outcome.Evidence.Findings.Metrics["loss"] != 0.25 || attempt.BackendID == "" || attempt.ExitCode == nil || attempt.Started.IsZero() {
		t.Errorf("incomplete outcome: %+v", outcome)
	}
}

func failure(t *testing.T, r *Rig) {
	order := r.Start().Submit(Job{YAML: `
run: |
  echo 'torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB' >&2
  (exit 3) | cat
  echo not reached`})
	outcome, judged := r.Expect(order, run.Failed, run.CUDAOutOfMemory)
	if code := outcome.Attempt.ExitCode; code == nil || *code != 3 || !strings.Contains(judged.Evidence, "2.00 GiB") {
		t.Errorf("got %+v and %+v, want exit code 3 and the line", outcome.Attempt, judged)
	}
	wantLog(t, r, order, runfolder.Stdout, "")
}

func code(t *testing.T, r *Rig) {
	if r.target.NoCode {
		t.Skip("this cluster can't get a work tree")
	}
	order := r.Start().Submit(Job{
		YAML:  "run: bin/show.sh",
		Files: map[string]string{"bin/show.sh": "#!/usr/bin/env bash\ncat 'a b/é.txt'; echo mine >new", "a b/é.txt": "frozen\n"},
	})
	r.Expect(order, run.Succeeded, "")
	wantLog(t, r, order, runfolder.Stdout, "frozen\n")
}

// text sends awkward and random values through `env`, and through a param in each kind of quotes.
func text(t *testing.T, r *Rig) {
	values := []string{"0,1", "a b", "it's", "$(id)", "$(A) $$ `id` ${HOME}", "line\nbreak\n", `\"#%j`, "é 漢 \t", ""}
	awkward := rapid.StringOfN(rapid.RuneFrom([]rune("ab '\"\\$()`{}!*#%;&|<>~=,\n\r\té漢")), 1, 12, -1)
	for seed := range 12 {
		values = append(values, strings.ReplaceAll(awkward.Example(seed), "${{", "$"))
	}
	var env, params, script, want strings.Builder
	for i, value := range values {
		quoted, err := json.Marshal(value)
		testlab.Must(t, err)
		fmt.Fprintf(&env, "  V%d: %s\n", i, quoted)
		fmt.Fprintf(&params, "  p%d: %s\n", i, quoted)
		fmt.Fprintf(&script, "  show \"$V%[1]d\" ${{ p%[1]d }} \"${{ p%[1]d }}\" '${{ p%[1]d }}'\n", i)
		want.WriteString(hex.EncodeToString([]byte(strings.Repeat(value+"|", 4))) + "\n")
	}
	order := r.Start().Submit(Job{YAML: "env:\n" + env.String() + "params:\n" + params.String() +
		"run: |\n  show() { printf '%s|' \"$@\" | od -An -v -tx1 | tr -d ' \\n'; echo; }\n" + script.String()})
	r.Expect(order, run.Succeeded, "")
	wantLog(t, r, order, runfolder.Stdout, want.String())
}

func ranks(t *testing.T, r *Rig) {
	order := r.Start().Submit(Job{YAML: `
resources: {nodes: 2, tasks: 2}
setup: |
  echo setup
  export FROM_SETUP='a b'
  cd /tmp
wrap: env WRAPPED=$LOCAL_RANK
run: |
  [[ $MASTER_ADDR && $MASTER_PORT ]]
  echo "$NODE_RANK/$NNODES $RANK/$WORLD_SIZE $WRAPPED $FROM_SETUP $PWD"`})
	r.Expect(order, run.Succeeded, "")
	for node := range 2 {
		got := slices.Sorted(strings.Lines(r.Log(order, node, runfolder.Stdout)))
		want := []string{fmt.Sprintf("%d/2 %d/4 0 a b /tmp\n", node, 2*node), fmt.Sprintf("%d/2 %d/4 1 a b /tmp\n", node, 2*node+1), "setup\n"}
		if !slices.Equal(got, want) {
			t.Errorf("node %d printed %q, want %q", node, got, want)
		}
	}
}

func oneFailedTask(t *testing.T, r *Rig) {
	order := r.Start().Submit(Job{YAML: `
resources: {nodes: 2}
run: |
  if ((NODE_RANK == 1)); then echo 'CUDA error: uncorrectable ECC error encountered' >&2; exit 7; fi
  sleep 600`})
	outcome, _ := r.Expect(order, run.Failed, run.GPUFault)
	if code := outcome.Attempt.ExitCode; code == nil || *code != 7 {
		t.Errorf("got %+v, want the exit code of the task that failed first", outcome.Attempt)
	}
}

func secrets(t *testing.T, r *Rig) {
	const value = "s3cr3t $(A) 'value'"
	order := r.Start().Submit(Job{Secrets: map[string]string{"TOKEN": value}, YAML: `
secrets: [TOKEN]
run: |
  echo "${#TOKEN}"
  echo "login refused for $TOKEN" >&2
  exit 1`})
	_, judged := r.Expect(order, run.Failed, run.Unknown)
	wantLog(t, r, order, runfolder.Stdout, fmt.Sprintln(len(value)))
	if judged.Evidence != "login refused for ***" {
		t.Errorf("evidence is %q, want it redacted", judged.Evidence)
	}
	testlab.Must(t, filepath.WalkDir(r.Cluster.Root, func(path string, _ fs.DirEntry, _ error) error {
		if data, _ := os.ReadFile(path); strings.Contains(string(data), "s3cr3t") && !strings.HasSuffix(path, ".stderr") {
			t.Errorf("%s holds the secret", path)
		}
		return nil
	}))
}

func cancel(t *testing.T, r *Rig) {
	order := r.Start().Submit(Job{YAML: `
run: |
  bash -c 'trap "echo goodbye; exit 0" TERM; while :; do echo tick; sleep 0.2 & wait; done'`})
	r.AwaitOutput(order, "tick")
	running := r.Progress(order, "the job to be reported running", func(p watch.Progress) bool { return p.Attempt.State == run.Running })
	if running.Attempt.BackendID == "" {
		t.Error("a running attempt has no id")
	}
	r.Poller.Stop(verdict.StopCancel, order)
	r.Expect(order, run.Cancelled, "")
	if log := r.Log(order, 0, runfolder.Stdout); strings.Count(log, "goodbye\n") != 1 {
		t.Errorf("the program's last words are not there once: %q", log)
	}
}

func timeLimit(t *testing.T, r *Rig) {
	order := r.Start().Submit(Job{YAML: `
resources: {time: 2s}
run: |
  trap 'exit 0' TERM
  sleep 600 & wait`})
	r.Expect(order, run.Failed, run.TimeLimit)
}

func checkpointSignal(t *testing.T, r *Rig) {
	if r.target.NoCheckpoint {
		t.Skip("this cluster keeps no checkpoints")
	}
	order := r.Start().Submit(Job{YAML: `
resources: {time: 50s}
checkpoint: {marker: saved, signal: USR1, before: 43s}
run: |
  bash -c 'trap "echo saved 1; exit 0" USR1; while :; do sleep 0.1; done' | cat`})
	outcome, judged := r.Expect(order, run.Failed, run.TimeLimit)
	if judged.Action != run.Resume || !outcome.Evidence.Findings.Progress.Saved {
		t.Errorf("got %+v, want a resume after a checkpoint", judged)
	}
}

func hang(t *testing.T, r *Rig) {
	order := r.Start().Submit(Job{YAML: "hang: 3s\nrun: echo started; sleep 600"})
	r.Expect(order, run.Failed, run.Hang)
}

func lostReply(t *testing.T, r *Rig) {
	faulty := &Faulty{OnSubmit: func(_ int, submit func() ([]string, error)) ([]string, error) {
		_, err := submit()
		return nil, errors.Join(err, errors.New("timed out"))
	}}
	r.Wrap = faulty.Around
	order := r.Start().Submit(Job{YAML: "run: echo once; sleep 2"})
	outcome, _ := r.Expect(order, run.Succeeded, "")
	wantLog(t, r, order, runfolder.Stdout, "once\n")
	if faulty.Submits.Load() != 1 || outcome.Attempt.BackendID == "" {
		t.Errorf("%d submissions and id %q, want the first job adopted", faulty.Submits.Load(), outcome.Attempt.BackendID)
	}
}

func lostRequest(t *testing.T, r *Rig) {
	r.Wrap = (&Faulty{OnSubmit: func(call int, submit func() ([]string, error)) ([]string, error) {
		if call == 1 {
			return nil, errors.New("timed out")
		}
		return submit()
	}}).Around
	order := r.Start().Submit(Job{YAML: "run: echo once"})
	r.Expect(order, run.Succeeded, "")
	wantLog(t, r, order, runfolder.Stdout, "once\n")
}

func restart(t *testing.T, r *Rig) {
	order := r.Start().Submit(Job{YAML: `
run: |
  echo before
  for i in 1 2 3 4 5 6; do sleep 0.5; echo $i; done
  echo after >&2
success: {stdout: [before], stderr: [after]}`})
	r.AwaitOutput(order, "before")
	r.Stop()
	r.Start().Expect(order, run.Succeeded, "")
	wantLog(t, r, order, runfolder.Stdout, "before\n1\n2\n3\n4\n5\n6\n")
}

// cancelLeavesOthers gives the backend a stale handle whose id now belongs to another job.
func cancelLeavesOthers(t *testing.T, r *Rig) {
	order := r.Start().Submit(Job{YAML: "run: echo started; sleep 4"})
	r.AwaitOutput(order, "started")
	id := r.Progress(order, "the job's id", func(p watch.Progress) bool { return p.Attempt.BackendID != "" }).Attempt.BackendID
	stale := backend.Handle{Token: "other-0-1", Folder: order.Folder.Job(0).Attempt(9), Batch: "other-" + run.Nonce(), ID: id}
	testlab.Must(t, r.Backend.Cancel(t.Context(), []backend.Handle{stale}))
	statuses, err := r.Backend.Status(t.Context(), []backend.Handle{stale})
	testlab.Must(t, err)
	if phase := statuses[stale.Token].Phase; phase == backend.Running || phase == backend.Queued {
		t.Errorf("another job was taken for ours: %+v", statuses[stale.Token])
	}
	r.Expect(order, run.Succeeded, "")
}

func trials(t *testing.T, r *Rig) {
	campaign := r.Start().Stage(Job{YAML: "params: {n: [1, 2, 3]}\nrun: echo ${{ n }} $TRAINYARD_ID"})
	var orders []watch.Order
	for i := range 3 {
		order := campaign
		order.ID, order.Point = campaign.ID.Trial(i+1), spec.Point{float64(i)}
		orders = append(orders, order)
	}
	r.Send(orders...)
	for i, order := range orders {
		r.Expect(order, run.Succeeded, "")
		wantLog(t, r, order, runfolder.Stdout, fmt.Sprintf("%d %s\n", i+1, order.ID))
	}
	testlab.Eventually(t, "the index to empty", Wait, func() bool { return len(r.Poller.Orders()) == 0 })
}
