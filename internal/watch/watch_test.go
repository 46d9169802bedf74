package watch_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/trainyard/trainyard/internal/backend"
	"github.com/trainyard/trainyard/internal/backend/backendtest"
	"github.com/trainyard/trainyard/internal/backend/local"
	"github.com/trainyard/trainyard/internal/runfolder"
	"github.com/trainyard/trainyard/internal/testlab"
	"github.com/trainyard/trainyard/internal/verdict"
	"github.com/trainyard/trainyard/internal/watch"
	"github.com/trainyard/trainyard/run"
	"github.com/trainyard/trainyard/spec"
)

type statuses = map[run.Token]backend.Status

// rig drives real local jobs through a backend with faults.
func rig(t *testing.T, maxJobs int, faulty *backendtest.Faulty) *backendtest.Rig {
	t.Parallel()
	r := backendtest.NewRig(t, backendtest.Target{
		Config: fmt.Sprint("backend: local\nmax_jobs: ", maxJobs),
		New:    func(*testing.T, *spec.Cluster) backend.Backend { return local.New() },
	})
	r.Wrap, r.Patience.Lost = faulty.Around, 6*time.Second
	return r.Start()
}

// gated is a job that runs until open is called.
func gated(t *testing.T, then string) (job backendtest.Job, open func()) {
	gate := filepath.Join(t.TempDir(), "gate")
	return backendtest.Job{YAML: "run: echo started; until [[ -e " + gate + " ]]; do sleep 0.1; done; " + then}, func() {
		if err := os.WriteFile(gate, nil, 0o644); err != nil {
			t.Fatal(err)
		}
	}
}

func TestUnreachableIsNotDead(t *testing.T) {
	for name, fault := range map[string]struct {
		err    error
		reason string
	}{
		"queries fail":         {errors.New("connect failure"), "can't be reached: connect failure"},
		"queries list nothing": {nil, "does not list"},
	} {
		t.Run(name, func(t *testing.T) {
			faulty := &backendtest.Faulty{OnStatus: func(func() (statuses, error)) (statuses, error) { return nil, fault.err }}
			r := rig(t, 4, faulty)
			job, open := gated(t, "true")
			order := r.Submit(job)
			r.Progress(order, "the reason", func(p watch.Progress) bool {
				return strings.Contains(p.Attempt.Reason, fault.reason) && p.Outage == (fault.err != nil)
			})
			testlab.Eventually(t, "our patience to run out", backendtest.Wait, func() bool { return faulty.Queries.Load() > 7 })
			if _, ended := r.Ended(order); ended || faulty.Cancels.Load() > 0 || faulty.Submits.Load() > 1 {
				t.Fatalf("ended %v, after %d cancels and %d submissions", ended, faulty.Cancels.Load(), faulty.Submits.Load())
			}
			open()
			r.Expect(order, run.Succeeded, "")
		})
	}
}

func TestJobThatNoQueryShowsIsLostAndCanNeverStart(t *testing.T) {
	var late func() ([]string, error)
	r := rig(t, 4, &backendtest.Faulty{
		OnSubmit: func(_ int, submit func() ([]string, error)) ([]string, error) {
			late = submit
			return []string{"16"}, nil
		},
		OnStatus: func(func() (statuses, error)) (statuses, error) { return nil, nil },
	})
	order := r.Submit(backendtest.Job{YAML: "run: echo ran"})
	if _, judged := r.Expect(order, run.Failed, run.Lost); judged.Action == run.Stop {
		t.Errorf("a lost job is not retried: %+v", judged)
	}
	ids, err := late()
	if err != nil {
		t.Fatal(err)
	}
	handle := backend.Handle{Token: order.Token(), Folder: backendtest.Dir(order), ID: ids[0]}
	testlab.Eventually(t, "the latecomer to exit", backendtest.Wait, func() bool {
		found, _ := r.Backend.Status(t.Context(), []backend.Handle{handle})
		return found[handle.Token].Phase == backend.Ended
	})
	if log := r.Log(order, 0, runfolder.Stdout); log != "" {
		t.Errorf("the latecomer printed %q", log)
	}
}

func TestFirstSubmissionArrivesAfterTheSecond(t *testing.T) {
	var first func() ([]string, error)
	r := rig(t, 4, &backendtest.Faulty{OnSubmit: func(call int, submit func() ([]string, error)) ([]string, error) {
		if call == 1 {
			first = submit
			return nil, errors.New("timed out")
		}
		_, _ = first()
		return submit()
	}})
	order := r.Submit(backendtest.Job{YAML: "run: echo once; sleep 1; exit 3"})
	if outcome, _ := r.Expect(order, run.Failed, run.Unknown); *outcome.Attempt.ExitCode != 3 || r.Log(order, 0, runfolder.Stdout) != "once\n" {
		t.Errorf("got %+v and %q", outcome.Attempt, r.Log(order, 0, runfolder.Stdout))
	}
}

func TestTasksOnANodeThatTheSchedulerGaveUpAreStopped(t *testing.T) {
	var failed atomic.Bool
	r := rig(t, 4, &backendtest.Faulty{OnStatus: func(status func() (statuses, error)) (statuses, error) {
		found, err := status()
		for token := range found {
			if failed.Load() {
				found[token] = backend.Status{Phase: backend.Ended, End: verdict.NodeFailure, Nodes: []string{"n1"}, FailedNode: "n1"}
			}
		}
		return found, err
	}})
	r.Stop()
	r.Patience.Lost = time.Minute
	order := r.Start().Submit(backendtest.Job{YAML: "run: trap 'echo stopped; exit' TERM; echo started; sleep 600 & wait"})
	r.AwaitOutput(order, "started")
	failed.Store(true)
	if _, judged := r.Expect(order, run.Failed, run.NodeFailure); judged.Node != "n1" || r.Log(order, 0, runfolder.Stdout) != "started\nstopped\n" {
		t.Errorf("got %+v after %q", judged, r.Log(order, 0, runfolder.Stdout))
	}
}

func TestNodeFailureBeforeTheJobStarted(t *testing.T) {
	var order watch.Order
	r := rig(t, 4, &backendtest.Faulty{
		OnSubmit: func(int, func() ([]string, error)) ([]string, error) { return []string{"7"}, nil },
		OnStatus: func(func() (statuses, error)) (statuses, error) {
			return statuses{order.Token(): {Phase: backend.Ended, End: verdict.NodeFailure, FailedNode: "n2"}}, nil
		},
	})
	order = r.Stage(backendtest.Job{YAML: "run: 'true'"})
	r.Send(order)
	if _, judged := r.Expect(order, run.Failed, run.NodeFailure); judged.Action != run.Exclude || judged.Node != "n2" {
		t.Errorf("got %+v, want a retry elsewhere", judged)
	}
}

func TestFullQueueIsWaitedOut(t *testing.T) {
	var full atomic.Bool
	r := rig(t, 4, &backendtest.Faulty{OnSubmit: func(_ int, submit func() ([]string, error)) ([]string, error) {
		if full.Load() {
			return nil, fmt.Errorf("%w: QOSMaxSubmitJobPerUserLimit", backend.ErrFull)
		}
		return submit()
	}})
	full.Store(true)
	order := r.Stage(backendtest.Job{YAML: "run: 'true'"})
	if now := r.Poller.Submit(t.Context(), []watch.Order{order})[0].Attempt; now.State != run.Pending || !strings.Contains(now.Reason, "QOSMaxSubmit") {
		t.Errorf("got %+v", now)
	}
	full.Store(false)
	r.Poller.Watch(order)
	r.Expect(order, run.Succeeded, "")
}

func TestUnexplainedFailureBecomesARefusal(t *testing.T) {
	r := rig(t, 4, &backendtest.Faulty{OnSubmit: func(int, func() ([]string, error)) ([]string, error) {
		return nil, fmt.Errorf("%w: name your project", backend.ErrUnexplained)
	}})
	if _, judged := r.Expect(r.Submit(backendtest.Job{YAML: "run: 'true'"}), run.Failed, run.SubmitRejected); !strings.Contains(judged.Reason, "name your project") {
		t.Errorf("got %+v", judged)
	}
}

func trialsOf(campaign watch.Order, n int) (trials []watch.Order) {
	for i := range n {
		trial := campaign
		trial.ID, trial.Point = campaign.ID.Trial(i+1), spec.Point{float64(i)}
		trials = append(trials, trial)
	}
	return trials
}

// After the first, submissions 2 and 3 go together, and then 4 to 7. The fifth is put off, and the rest go on.
func TestSubmissionsOverlapAndEachTrialRunsOnce(t *testing.T) {
	var together sync.WaitGroup
	together.Add(2)
	faulty := &backendtest.Faulty{OnSubmit: func(call int, submit func() ([]string, error)) ([]string, error) {
		switch call {
		case 2, 3:
			together.Done()
			together.Wait()
		case 5:
			return nil, fmt.Errorf("%w: too many requests", backend.ErrNotSent)
		}
		return submit()
	}}
	r := rig(t, 9, faulty)
	trials := trialsOf(r.Stage(backendtest.Job{YAML: "params: {n: [1, 2, 3, 4, 5, 6, 7, 8, 9]}\nrun: echo ${{ n }}"}), 9)
	r.Send(trials...)
	for i, trial := range trials {
		if r.Expect(trial, run.Succeeded, ""); r.Log(trial, 0, runfolder.Stdout) != fmt.Sprintln(i+1) {
			t.Errorf("%s printed %q", trial.ID, r.Log(trial, 0, runfolder.Stdout))
		}
	}
	if faulty.Submits.Load() != 10 {
		t.Errorf("%d submissions", faulty.Submits.Load())
	}
}

func TestOutcomeIsKeptUntilItHasBeenTaken(t *testing.T) {
	r := rig(t, 4, &backendtest.Faulty{})
	order := r.Stage(backendtest.Job{YAML: "run: exit 3"})
	r.Poller.Submit(t.Context(), []watch.Order{order})
	var offered *watch.Outcome
	testlab.Eventually(t, "the outcome", backendtest.Wait, func() bool {
		r.Poller.Take(order, func(outcome *watch.Outcome) bool { offered = outcome; return false })
		return offered != nil
	})
	r.Poller.Take(order, func(outcome *watch.Outcome) bool { offered = outcome; return true })
	testlab.Eventually(t, "the index to empty", backendtest.Wait, func() bool { return len(r.Poller.Orders()) == 0 })
	if _, reported := r.Ended(order); reported || offered == nil || *offered.Attempt.ExitCode != 3 {
		t.Errorf("took %+v, and reported is %v", offered, reported)
	}
}

func TestLoneJobGoesAheadOfACampaignsHeldTrials(t *testing.T) {
	r := rig(t, 2, &backendtest.Faulty{})
	campaign := r.Stage(backendtest.Job{YAML: "params: {n: [1, 2, 3, 4]}\nrun: echo started; sleep 600"})
	trials := trialsOf(campaign, 4)
	r.Send(trials...)
	lone := r.Submit(backendtest.Job{YAML: "run: 'true'"})
	if census, _ := r.Poller.Census(campaign.Folder); census.Pending != 2 || !strings.Contains(census.Reason, "max_jobs") {
		t.Errorf("census %+v, want two held by max_jobs", census)
	}
	r.Poller.Stop(verdict.StopCancel, trials[0])
	r.Expect(lone, run.Succeeded, "")
}

func TestOrderIsCarriedOutOnceEvenAfterTheIndexIsLost(t *testing.T) {
	faulty := &backendtest.Faulty{}
	r := rig(t, 4, faulty)
	job, open := gated(t, "true")
	order := r.Submit(job)
	r.AwaitOutput(order, "started")
	r.Stop()
	if err := os.WriteFile(filepath.Join(r.Cluster.Root, "live", "index.jsonl"), []byte(`{"put":{"id":"torn`), 0o644); err != nil {
		t.Fatal(err)
	}
	r.Start().Send(order)
	open()
	r.Expect(order, run.Succeeded, "")
	testlab.Eventually(t, "the index to empty", backendtest.Wait, func() bool { return len(r.Poller.Orders()) == 0 })
	r.Send(order)
	testlab.Eventually(t, "the index to empty again", backendtest.Wait, func() bool { return len(r.Poller.Orders()) == 0 })
	if faulty.Submits.Load() != 1 {
		t.Errorf("%d submissions", faulty.Submits.Load())
	}
}

func TestDeletedRunFolder(t *testing.T) {
	r := rig(t, 4, &backendtest.Faulty{})
	job, open := gated(t, "true")
	order := r.Submit(job)
	r.AwaitOutput(order, "started")
	if err := os.Rename(string(order.Folder), filepath.Join(t.TempDir(), "trash")); err != nil {
		t.Fatal(err)
	}
	open()
	if _, judged := r.Outcome(order); judged.State != run.Failed || judged.Action != run.Stop || !strings.Contains(judged.Reason, "was deleted") {
		t.Errorf("got %+v", judged)
	}
}

func TestSeriesSurvivesARestartWithoutRepeats(t *testing.T) {
	r := rig(t, 4, &backendtest.Faulty{})
	job, open := gated(t, "echo step 20 loss nan\nmetrics: {loss: 'step (?P<step>\\d+) loss (\\S+)'}")
	job.YAML = strings.Replace(job.YAML, "started", "step 10 loss 0.5", 1)
	order := r.Submit(job)
	r.Progress(order, "the live metric", func(p watch.Progress) bool { return p.Metrics["loss"] == 0.5 })
	r.Stop()
	open()
	r.Start().Expect(order, run.Succeeded, "")
	if series, _ := os.ReadFile(backendtest.Dir(order).File(runfolder.SeriesFile)); string(series) != "10\t0.5\tloss\n20\tNaN\tloss\n" {
		t.Errorf("series %q", series)
	}
}

// The job saved and exited 0 on the checkpoint signal, and its exit record never came.
func TestSavedIsNotFinishedEvenWithoutARecord(t *testing.T) {
	var order watch.Order
	r := rig(t, 4, &backendtest.Faulty{
		OnSubmit: func(int, func() ([]string, error)) ([]string, error) {
			_, err := backendtest.Dir(order).ClaimFor("batch", 0, "7", time.Now())
			return []string{"7"}, errors.Join(err, os.WriteFile(backendtest.Dir(order).File("warned"), nil, 0o644))
		},
		OnStatus: func(func() (statuses, error)) (statuses, error) {
			return statuses{order.Token(): {Phase: backend.Ended, End: verdict.Exited, ExitCode: new(0), LogsComplete: true}}, nil
		},
	})
	order = r.Stage(backendtest.Job{YAML: "run: 'true'\nresources: {time: 1h}\ncheckpoint: {signal: USR1}"})
	r.Send(order)
	r.Expect(order, run.Failed, run.TimeLimit)
}

func TestCancelEndsAJobWhoseHistoryCanNeverBeAsked(t *testing.T) {
	var order watch.Order
	r := rig(t, 4, &backendtest.Faulty{
		OnSubmit: func(int, func() ([]string, error)) ([]string, error) {
			_, err := backendtest.Dir(order).ClaimFor("batch", 0, "0", time.Now())
			return []string{"0"}, err
		},
		OnStatus: func(func() (statuses, error)) (statuses, error) {
			return statuses{order.Token(): {Phase: backend.Uncertain}}, nil
		},
	})
	order = r.Stage(backendtest.Job{YAML: "run: 'true'"})
	r.Send(order)
	r.Poller.Stop(verdict.StopCancel, order)
	r.Expect(order, run.Cancelled, "")
}

func TestASecretStaysHiddenAfterARestart(t *testing.T) {
	for after, want := range map[string]string{"the-first": "RuntimeError: bad key ***", "the-second": "(withheld"} {
		t.Run(after, func(t *testing.T) {
			r := rig(t, 4, &backendtest.Faulty{})
			job, open := gated(t, "echo RuntimeError':' bad key $KEY >&2; exit 1\nsecrets: [KEY]\nretry: {rules: [{pattern: bad key, class: key, action: stop}]}")
			job.Secrets = map[string]string{"KEY": "the-first"}
			order := r.Submit(job)
			r.AwaitOutput(order, "started")
			r.Stop()
			r.Rotate(order, map[string]string{"KEY": after})
			open()
			if outcome, judged := r.Start().Expect(order, run.Failed, "key"); !strings.HasPrefix(judged.Evidence, want) || strings.Contains(fmt.Sprint(outcome, judged), "the-first") {
				t.Errorf("got %+v", judged)
			}
		})
	}
}
