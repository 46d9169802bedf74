package kag

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/trainyard/trainyard/internal/backend"
	"github.com/trainyard/trainyard/internal/backend/remote"
	"github.com/trainyard/trainyard/internal/verdict"
	"github.com/trainyard/trainyard/run"
)

// memory is what earlier queries found out about a batch. Losing it costs only time and requests.
type memory struct {
	sync.Mutex
	// builders holds its submissions, newest first. There are several once a ticket has expired in the queue.
	builders []*builder
	// page is the engine's own page for the job. The diary drops it in time.
	page string
	// over is when the job was disabled.
	over time.Time
}

// Status implements backend.Backend. The server can be asked about one job at a time only.
func (b *Backend) Status(ctx context.Context, handles []backend.Handle) (map[run.Token]backend.Status, error) {
	return remote.Each(ctx, handles, func(ctx context.Context, handle backend.Handle) (status backend.Status, err error) {
		remembered, _ := b.memories.LoadOrStore(handle.Batch, new(memory))
		l := look{Backend: b, memory: remembered.(*memory), handle: handle}
		l.Lock()
		defer l.Unlock()
		if l.attempt, err = b.Attempt(handle); err != nil {
			return status, err
		}
		return l.status(ctx)
	})
}

// look is one query's work on one attempt.
type look struct {
	*Backend
	*memory
	handle   backend.Handle
	attempt  *remote.Attempt
	progress remote.Progress
	// builder is the submission that counts, and task is nil if the scheduler does not know it.
	builder *builder
	task    *task
}

func (l *look) status(ctx context.Context) (status backend.Status, err error) {
	ticket, err := l.attempt.Renew(ctx)
	if err != nil {
		return status, err
	}
	// The store is read after the job's state, so an ended job's uploads are all there, and also when the server is down.
	if err = cmp.Or(l.ask(ctx), l.sync(ctx)); err != nil {
		return status, err
	}
	if l.progress.Failed && !l.progress.Complete {
		err = l.revoke(ctx, l.handle) // for the other nodes
	}
	if err != nil || l.task == nil {
		return status, err
	}
	d := readDiary(l.task.Trace)
	l.page = cmp.Or(l.page, d.page)
	if !l.progress.Uploads && l.progress.Claim == nil && d.ran() {
		if l.progress.Claim, err = l.handle.Folder.ClaimFor(l.handle.Batch, 0, l.builder.id(), time.Now()); err != nil {
			return status, err
		}
	}

	status = backend.Status{Phase: backend.Running, ID: l.builder.id(), Detail: l.page}
	p, ending := l.progress, cmp.Or(remote.EndingOf(l.handle), l.ending(d))
	// A job that has read its ticket in time makes its claim within moments.
	stale := p.Claim == nil && ticket.URL != "" && time.Since(l.attempt.TicketExpiry()) > l.Interval
	switch {
	case stale && !l.task.final() && remote.EndingOf(l.handle).End == "":
		status.Phase = backend.Queued
		return status, l.replace(ctx, ticket)
	case ending.End != "":
		return l.end(ctx, status, ending)
	case l.task.Status == "ERROR" && !p.Started():
		status.Phase, status.Detail = backend.Queued, d.latest
	case !p.Started():
		status.Phase = backend.Queued
	case p.CutOff:
		// As for a suspended job, its silence is then not taken for a hang.
		status.Phase, status.Detail = backend.Queued, "the job's URLs expired while no worker ran, so it can't deliver its log"
	}
	return status, nil
}

func (l *look) sync(ctx context.Context) (err error) {
	if err = l.attempt.Sync(ctx); err == nil {
		l.progress, err = l.attempt.Progress()
	}
	return err
}

// ask finds the submission that counts: the claim's owner, or else the newest. It disables those that were replaced.
func (l *look) ask(ctx context.Context) (err error) {
	searched := len(l.builders) == 0 || l.builders[0].Scheduled == 0
	if searched {
		if l.builders, err = l.client.builders(ctx, launchOf(l.handle.Batch)); err != nil || len(l.builders) == 0 {
			return err
		}
	}
	l.builder = l.builders[0]
	if len(l.builders) > 1 {
		if err := l.prune(ctx); err != nil {
			return err
		}
	}
	job, err := l.client.scheduledFor(ctx, l.builder)
	if err != nil || job == nil {
		return err
	}
	tasks, err := search[task](ctx, &l.client, "/scheduler/task", query{Job: job.ID, Type: engineTask})
	switch {
	case err != nil:
	case len(tasks) > 0:
		// Somebody can add an instance with `restart`. Ours is the first.
		l.task = new(slices.MinFunc(tasks, func(a, b task) int { return cmp.Compare(a.ID, b.ID) }))
	case job.Status == "DISABLE":
		l.task = &task{Status: "TERMINATE"}
	default:
		l.task = &task{Status: "WAIT"}
	}
	return err
}

func (l *look) prune(ctx context.Context) error {
	if err := l.sync(ctx); err != nil {
		return err
	}
	if i := slices.IndexFunc(l.builders, func(b *builder) bool { return l.progress.Started() && b.id() == l.progress.Claim.ID }); i >= 0 {
		l.builder = l.builders[i]
	}
	// A request that arrived twice makes jobs that the claim can't tell apart. Those stay until the end.
	twin := func(b *builder) bool { return b.request.Envs.Serial == l.builder.request.Envs.Serial }
	if err := l.client.disable(ctx, slices.DeleteFunc(slices.Clone(l.builders), twin)...); err != nil {
		return err
	}
	l.builders = slices.DeleteFunc(l.builders, func(b *builder) bool { return !twin(b) })
	return nil
}

// replace submits the job again with a new ticket, as a queued job can't be changed. The next look disables the old one.
func (l *look) replace(ctx context.Context, ticket remote.Ticket) error {
	l.builders = nil
	id, err := l.submit(ctx, l.builder.request, ticket)
	if err != nil {
		return err
	}
	l.log.Info("replaced a queued job whose ticket had expired", zap.String("old", l.builder.id()), zap.String("new", id))
	return l.attempt.Delivered(ticket)
}

func (t *task) final() bool {
	return slices.Contains([]string{"FINISH", "TERMINATE", "SET_FINISH", "SKIP"}, t.Status)
}

// ending says why the attempt is over, or is zero. The server looks at its engine only once a minute,
// so the exit records usually tell first.
func (l *look) ending(d diary) remote.Ending {
	p := l.progress
	switch {
	case l.task.Status == "FINISH" && !d.resubmitted:
		return remote.Ending{End: verdict.Exited}
	case d.saw("FAILED") && (p.Failed || p.Started() && !p.Uploads):
		return remote.Ending{End: verdict.Exited, Detail: strings.TrimSpace("KAG's engine reports FAILED " + l.page)}
	case d.saw("FAILED"):
		return remote.Ending{End: verdict.Lost, Detail: strings.TrimSpace("KAG's engine reports FAILED " + l.page)}
	case d.saw("STOP"):
		return remote.Ending{End: verdict.Cancelled, Detail: "stopped in KAG's engine"}
	case d.resubmitted:
		return remote.Ending{End: verdict.Lost, Detail: "KAG's engine lost the job"}
	case l.task.final():
		return remote.Ending{End: verdict.Cancelled, Detail: "the KAG server has it as " + l.task.Status}
	case p.Complete:
		return remote.Ending{End: verdict.Exited}
	}
	return remote.Ending{}
}

// end stops the server's reruns, and waits for the last words of workers that may still be running.
func (l *look) end(ctx context.Context, status backend.Status, ending remote.Ending) (backend.Status, error) {
	p := l.progress
	succeeded := l.task.Status == "FINISH" && ending.End == verdict.Exited || p.Complete && !p.Failed
	if succeeded {
		status.ExitCode = new(0)
	} else if l.over.IsZero() {
		if err := cmp.Or(ending.Note(l.handle), l.revoke(ctx, l.handle), l.client.disable(ctx, l.builders...)); err != nil {
			return status, err
		}
		l.over = time.Now()
	}
	if !succeeded && p.Uploads && p.Started() && !p.Complete && time.Since(l.over) < l.LogLag {
		status.Detail = "ended; waiting for the last of its log"
		return status, nil
	}
	status.Phase, status.End, status.Detail, status.LogsComplete = backend.Ended, ending.End, ending.Detail, true
	return status, nil
}

// diary is what a task's trace tells. The engine's state is to be had nowhere else.
type diary struct {
	states       []string
	resubmitted  bool
	page, latest string
}

// resubmitted is in the entries that the server writes when it runs a command again.
const resubmitted = "resubmit"

var (
	engineState = regexp.MustCompile(`status is: ?([A-Z]+)`)
	enginePage  = regexp.MustCompile(`details：(https?://\S+)`)
)

func readDiary(trace string) diary {
	d := diary{resubmitted: strings.Contains(trace, resubmitted), latest: excerpt(trace)}
	for _, match := range engineState.FindAllStringSubmatch(trace, -1) {
		d.states = append(d.states, match[1])
	}
	for _, match := range enginePage.FindAllStringSubmatch(trace, -1) {
		d.page = match[1]
	}
	return d
}

func (d diary) saw(state string) bool { return slices.Contains(d.states, state) }

func (d diary) ran() bool { return d.saw("RUNNING") || d.saw("SUCCESS") || d.saw("FAILED") }
