package kubernetes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/trainyard/trainyard/internal/backend"
	"github.com/trainyard/trainyard/internal/backend/remote"
	"github.com/trainyard/trainyard/internal/runfolder"
	"github.com/trainyard/trainyard/internal/script"
	"github.com/trainyard/trainyard/internal/verdict"
	"github.com/trainyard/trainyard/run"
)

// atOnce is how many attempts, or pods of one, are dealt with at a time.
const atOnce = 16

// Status implements backend.Backend. It also moves each attempt on: it lets pods start, collects their logs,
// and stops what is left of a job that has failed. While nothing changes it makes no request.
func (b *Backend) Status(ctx context.Context, handles []backend.Handle) (map[run.Token]backend.Status, error) {
	var mu sync.Mutex
	statuses := make(map[run.Token]backend.Status, len(handles))
	failures := forAll(handles, func(handle backend.Handle) error {
		status, err := b.status(ctx, handle)
		if err != nil {
			status = backend.Status{Phase: backend.Uncertain, Detail: err.Error()}
		}
		if status.Phase != backend.Absent {
			mu.Lock()
			defer mu.Unlock()
			statuses[handle.Token] = status
		}
		return err
	})
	// Trouble with one namespace or one folder must not hold up the jobs of the others.
	if len(handles) > 0 && !slices.Contains(failures, nil) {
		return nil, failures[0]
	}
	return statuses, nil
}

func forAll(handles []backend.Handle, do func(backend.Handle) error) []error {
	failures := make([]error, len(handles))
	var group errgroup.Group
	group.SetLimit(atOnce)
	for i, handle := range handles {
		group.Go(func() error {
			failures[i] = do(handle)
			return nil
		})
	}
	_ = group.Wait()
	return failures
}

func (b *Backend) status(ctx context.Context, handle backend.Handle) (backend.Status, error) {
	a, err := b.open(ctx, handle, true)
	if err != nil {
		return backend.Status{}, err
	}
	if err := a.view.current(ctx); err != nil {
		return backend.Status{}, err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	s, err := a.judge(ctx, handle.Batch)
	if err != nil || a.ending == nil && s.work == nil {
		return backend.Status{}, err
	}
	collected := a.collect(s, handle.Batch)
	status := a.describe(s, handle.Batch)
	switch {
	case a.ending == nil:
		err = a.admit(ctx, s)
	case !collected || slices.ContainsFunc(s.members, func(m member) bool { return !a.quiet(m) }):
		status.Detail, err = say("ending", a.ending.Detail), a.halt(ctx, s)
	default:
		return a.ended(s, status)
	}
	if err != nil {
		status.Detail = say(status.Detail, err.Error())
	}
	return status, nil
}

// judge looks at the attempt, and concludes it if it is over.
func (a *attempt) judge(ctx context.Context, batch string) (s scene, err error) {
	s = a.cached(batch)
	if a.ending != nil {
		return s, nil
	}
	e := s.ending()
	if e == nil && s.work == nil || e != nil && e.End != verdict.Exited {
		if s, err = a.fresh(ctx, batch); err != nil {
			return s, err
		}
		e = s.ending()
	}
	switch {
	case s.work == nil && a.Server != "" && a.Server != a.api.server:
		return s, fmt.Errorf("the job was sent to %s, but the kubeconfig now leads to %s; set kubernetes.context", a.Server, a.api.server)
	case e == nil && s.work != nil:
		e = a.givenUp(s.hold())
	case e != nil && e.End == verdict.Exited && *e.ExitCode == 0 && len(s.members) < a.Nodes:
		e = nil
	}
	if e == nil {
		return s, nil
	}
	return s, a.conclude(e)
}

// givenUp ends an attempt that has been unable to start for too long. Kubernetes itself would try for ever.
func (a *attempt) givenUp(h hold) *ending {
	if h.end == "" {
		a.stuck = time.Time{}
		return nil
	}
	if a.stuck.IsZero() {
		a.stuck = time.Now()
	}
	if !h.final && time.Since(a.stuck) < a.StuckAfter {
		return nil
	}
	return &ending{End: h.end, Detail: h.detail, Node: h.node}
}

func (a *attempt) describe(s scene, batch string) backend.Status {
	status := backend.Status{ID: batch, Phase: backend.Queued}
	if every(s.members, func(m member) bool { return m.pod.Spec.NodeName != "" }) {
		for _, m := range s.members {
			status.Nodes = append(status.Nodes, m.pod.Spec.NodeName)
		}
	}
	for _, m := range slices.Backward(s.members) {
		if m.started() {
			status.Started = m.startedAt()
		}
		if m.started() && !m.over() && !m.deleted() {
			status.Shell = a.shell(m.pod.Name)
		}
	}
	switch {
	case every(s.members, member.started):
		status.Phase = backend.Running
	case a.ending == nil:
		status.Detail = s.hold().detail
	}
	return status
}

func (a *attempt) shell(pod string) string {
	words := []string{"kubectl"}
	for _, flag := range [][2]string{{"--kubeconfig", a.cluster.Kubernetes.Kubeconfig}, {"--context", a.api.context}, {"--namespace", a.Namespace}} {
		if flag[1] != "" {
			words = append(words, flag[:]...)
		}
	}
	return script.Words(append(words, "exec", "-it", pod, "-c", container, "--", "bash")...)
}

// ended completes the status of an attempt of which nothing runs, and whose logs are in.
func (a *attempt) ended(s scene, status backend.Status) (backend.Status, error) {
	e := a.ending
	status.Phase, status.Shell, status.LogsComplete = backend.Ended, "", !a.Shared
	status.End, status.Detail, status.ExitCode, status.FailedNode = e.End, e.Detail, e.ExitCode, e.Node
	for _, m := range s.members {
		if exit := m.state().Terminated; exit != nil && exit.FinishedAt.After(status.Ended) {
			status.Ended = exit.FinishedAt.Time
		}
	}
	status.Ended = cmp.Or(status.Ended, e.At)
	progress, err := a.far.Progress()
	if err != nil {
		return status, err
	}
	crashed := e.End == verdict.Exited && *e.ExitCode != 0
	switch {
	case crashed && (a.Shared && !progress.Started() || *e.ExitCode == remote.ExitRefused && !a.anyExited(remote.ExitRefused)):
		log, _ := os.ReadFile(a.folder.File(runfolder.LauncherLog))
		lines := strings.Split(strings.TrimSpace(string(log)), "\n")
		status.End, status.Detail = verdict.BadSetup, say(e.Detail, lines[len(lines)-1])
		if a.expired {
			status.End = verdict.Lost
		}
	case progress.Claim == nil && !a.Shared && !status.Started.IsZero():
		// It ran, although none of its log was left to show it.
		_, err = a.folder.ClaimFor(status.ID, 0, status.ID, status.Started)
	case progress.Complete && (e.End == verdict.Preempted || e.End == verdict.Cancelled):
		// Pods that were cleared away after they had ended by themselves were not interrupted.
		if exit, _, _ := a.folder.Exit(a.Nodes); exit != nil && exit.Signal == "" {
			status.End, status.Detail, status.ExitCode = verdict.Exited, "", nil
		}
	}
	return status, err
}

// anyExited reports whether the job's own commands gave this exit code.
func (a *attempt) anyExited(code int) bool {
	exit, _, _ := a.folder.Exit(a.Nodes)
	return exit != nil && exit.Code == code
}

// Cancel implements backend.Backend. A job that has started stays until it is released, for the sake of its last lines.
func (b *Backend) Cancel(ctx context.Context, handles []backend.Handle) error {
	return cmp.Or(forAll(handles, func(handle backend.Handle) error {
		a, err := b.open(ctx, handle, false)
		if err != nil {
			return err
		}
		blind := a.view.current(ctx) != nil
		a.mu.Lock()
		defer a.mu.Unlock()
		s := a.cached(handle.Batch)
		if blind || !slices.ContainsFunc(s.members, func(m member) bool { return m.started() && belongs(m.pod, handle.Batch) }) {
			return a.api.remove(ctx, workloads[a.Kind], a.Namespace, handle.Batch, "")
		}
		return errors.Join(a.conclude(cmp.Or(s.ending(), &ending{End: verdict.Cancelled})), a.halt(ctx, s))
	})...)
}

// Release implements backend.Releaser. It also removes the job of any submission that arrived late.
func (b *Backend) Release(ctx context.Context, handle backend.Handle) error {
	a, err := b.open(ctx, handle, false)
	if err != nil {
		return err
	}
	b.forget(a.token)
	err = a.api.remove(ctx, workloads[a.Kind], a.Namespace, handle.Batch, "")
	for uid, work := range a.view.workloads.get(string(a.token)) {
		if !work.gone && work.object.Name != handle.Batch {
			err = errors.Join(err, a.api.remove(ctx, workloads[a.Kind], a.Namespace, work.object.Name, uid))
		}
	}
	return errors.Join(err, a.api.removeCompanions(ctx, a.plan, a.token), a.far.Release(ctx))
}
