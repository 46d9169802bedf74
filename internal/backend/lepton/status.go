package lepton

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/trainyard/trainyard/internal/backend"
	"github.com/trainyard/trainyard/internal/backend/remote"
	"github.com/trainyard/trainyard/internal/verdict"
	"github.com/trainyard/trainyard/run"
)

// memory is what earlier queries found out about a job. Losing it costs only time and requests.
type memory struct {
	sync.Mutex
	// ran means that the job was seen running, and spent that its ticket no longer lets it start.
	ran, spent bool
	// starting is since when it has been starting, and over since when it has been seen to have ended.
	starting, over time.Time
	// replicas is in order of rank, and read says how far the log of each has been collected.
	replicas []replica
	read     map[string]int64
}

// Status implements backend.Backend. One listing covers the jobs that wait, and those that run with a store or a volume.
func (b *Backend) Status(ctx context.Context, handles []backend.Handle) (map[run.Token]backend.Status, error) {
	live, listErr := b.live(ctx)
	var mu sync.Mutex
	var secrets []userSecret
	tickets := map[*remote.Attempt]remote.Ticket{}
	statuses, err := remote.Each(ctx, handles, func(ctx context.Context, handle backend.Handle) (status backend.Status, err error) {
		attempt, err := b.Attempt(handle)
		if err != nil {
			return status, err
		}
		// Jobs need their URLs renewed while Lepton is out of reach, too.
		ticket, err := attempt.Renew(ctx)
		if err != nil || listErr != nil {
			return status, err
		}
		if ticket.URL != "" {
			mu.Lock()
			secrets, tickets[attempt] = append(secrets, ticketSecret(handle.Token, ticket.URL)), ticket
			mu.Unlock()
		}
		remembered, _ := b.memories.LoadOrStore(handle.Batch, &memory{read: map[string]int64{}})
		l := look{Backend: b, memory: remembered.(*memory), handle: handle, attempt: attempt}
		l.Lock()
		defer l.Unlock()
		return l.status(ctx, live[nameOf(handle.Batch)])
	})
	if err := b.client.putSecrets(ctx, secrets...); err != nil {
		return nil, err
	}
	for attempt, ticket := range tickets {
		err = errors.Join(err, attempt.Delivered(ticket))
	}
	return statuses, cmp.Or(listErr, err)
}

// live lists our jobs that have not ended, by name. Ended ones would soon make up most of a listing.
func (b *Backend) live(ctx context.Context) (map[string][]job, error) {
	query := url.Values{"job_query_mode": {"alive_only"}, "query": {labelKey + "=" + b.label()}}
	for _, s := range []state{queueing, awaiting, starting, running, restarting, pendingRetry, stopping} {
		query.Add("status", string(s))
	}
	jobs, err := b.client.list(ctx, query)
	byName := map[string][]job{}
	for _, j := range jobs {
		byName[j.Metadata.Name] = append(byName[j.Metadata.Name], j)
	}
	return byName, err
}

// lookUp finds a handle's jobs in any state. An id counts only together with the name.
func (b *Backend) lookUp(ctx context.Context, handle backend.Handle) ([]job, error) {
	if handle.ID != "" {
		var j job
		err := unlessGone(b.client.get(ctx, jobRoute(handle.ID), everywhere(), &j))
		if err != nil || j.Metadata.Name == nameOf(handle.Batch) {
			return []job{j}, err
		}
	}
	return b.client.named(ctx, nameOf(handle.Batch))
}

// look is one query's work on one attempt.
type look struct {
	*Backend
	*memory
	handle   backend.Handle
	attempt  *remote.Attempt
	progress remote.Progress
	job      job
}

func (l *look) status(ctx context.Context, jobs []job) (status backend.Status, err error) {
	if len(jobs) == 1 && jobs[0].Status.State.in(queueing, awaiting) && !l.ran && len(jobs[0].Status.History) == 0 {
		return backend.Status{Phase: backend.Queued, ID: jobs[0].Metadata.ID, Detail: string(jobs[0].Status.State)}, nil
	}
	if jobs == nil {
		if jobs, err = l.lookUp(ctx, l.handle); err != nil {
			return status, err
		}
	}
	// The store is read after the job's state, so an ended job's uploads are all there.
	if err := l.attempt.Sync(ctx); err != nil {
		return status, err
	}
	if l.progress, err = l.attempt.Progress(); err != nil || len(jobs) == 0 {
		return status, err
	}
	if found, err := l.choose(ctx, jobs); err != nil || !found {
		return status, err
	}
	if err := l.follow(ctx); err != nil {
		return status, err
	}

	state := l.job.Status.State
	status = backend.Status{Phase: backend.Running, ID: l.job.Metadata.ID, Nodes: l.nodes()}
	switch {
	case state.final():
		return l.ended(ctx, status)
	case !l.ran && !l.progress.Started():
		status.Phase, status.Detail = backend.Queued, string(state)
	case state != running:
		status.Detail = string(state)
	}
	return status, l.police(ctx)
}

// choose picks our job among those of one name: the claim's owner, or else the oldest. It stops the others only
// once the claim has shown which they are.
func (l *look) choose(ctx context.Context, jobs []job) (found bool, err error) {
	l.job = slices.MinFunc(jobs, func(a, b job) int {
		return cmp.Or(cmp.Compare(a.Metadata.CreatedAt, b.Metadata.CreatedAt), cmp.Compare(a.Metadata.ID, b.Metadata.ID))
	})
	if claim := l.progress.Claim; l.progress.Started() && claim.Batch == l.handle.Batch {
		l.handle.ID = claim.ID
		owns := func(j job) bool { return j.Metadata.ID == claim.ID }
		if !slices.ContainsFunc(jobs, owns) {
			owner, err := l.lookUp(ctx, l.handle)
			if err != nil || len(owner) == 0 {
				return false, err
			}
			jobs = append(jobs, owner...)
		}
		if i := slices.IndexFunc(jobs, owns); i >= 0 {
			l.job = jobs[i]
			for _, twin := range jobs {
				if !owns(twin) && !twin.Status.State.final() {
					l.warn("could not stop a duplicate job", l.client.stop(ctx, twin.Metadata.ID))
				}
			}
		}
	}
	l.handle.ID = l.job.Metadata.ID
	return true, nil
}

// follow learns the job's nodes, and reads its log if nothing else brings that.
func (l *look) follow(ctx context.Context) (err error) {
	state, p := l.job.Status.State, l.progress
	l.ran = l.ran || state == running || len(l.job.Status.History) > 0
	if !l.ran && !state.final() || p.Complete {
		return nil
	}
	if len(l.replicas) < p.Nodes || slices.Contains(l.nodes(), "") {
		if err := l.findReplicas(ctx); err != nil {
			return err
		}
	}
	switch {
	case !p.Shared && !p.Uploads:
		err = l.collect(ctx)
	case p.CutOff || state.final(): // also for what a container said when it could not start
		l.warn("could not read a job's log", l.collect(ctx))
	default:
		return nil
	}
	if err == nil {
		l.progress, err = l.attempt.Progress()
	}
	return err
}

var (
	imageTrouble = regexp.MustCompile(`(?i)ImagePull|ErrImage|InvalidImage`)
	eviction     = regexp.MustCompile(`(?i)preempt|evict`)
)

// police stops a job that holds its nodes and can't succeed any more.
func (l *look) police(ctx context.Context) error {
	state, p, ending := l.job.Status.State, l.progress, remote.EndingOf(l.handle)
	switch {
	case state == stopping:
		return nil
	case ending.End != "":
	case l.ran && state.in(queueing, awaiting), (l.ran || p.Started()) && state.in(restarting, pendingRetry):
		ending = l.interrupted()
	case state == running && p.Failed && !p.Complete:
		ending.End = verdict.Exited
	case state == running && l.job.Status.Ready >= p.Nodes && p.Started() && !p.Shared && !p.Uploads && !l.spent:
		err := l.client.putSecrets(ctx, ticketSecret(l.handle.Token, "spent"))
		l.spent = err == nil
		return err
	case state == starting && l.starting.IsZero():
		l.starting = time.Now()
	case state == starting && time.Since(l.starting) >= l.StuckAfter:
		l.starting = time.Now()
		if err := l.findReplicas(ctx); err != nil {
			return err
		}
		for _, r := range l.replicas {
			if reason := r.Status.Issue.Reason; imageTrouble.MatchString(reason) {
				ending = remote.Ending{End: verdict.BadImage, Detail: reason}
			}
		}
	}
	if ending.End == "" {
		return nil
	}
	if err := ending.Note(l.handle); err != nil {
		return err
	}
	return l.client.stop(ctx, l.job.Metadata.ID)
}

// interrupted explains a job that Lepton has set about running again.
func (l *look) interrupted() remote.Ending {
	if exit, _, _ := l.handle.Folder.Exit(l.progress.Nodes); exit != nil && exit.Code != 0 && exit.Signal == "" {
		return remote.Ending{End: verdict.Exited}
	}
	return remote.Ending{End: verdict.Preempted, Detail: "Lepton took the job off its nodes"}
}

func (l *look) ended(ctx context.Context, status backend.Status) (backend.Status, error) {
	state, p := l.job.Status.State, l.progress
	if l.over.IsZero() {
		l.over = time.Now()
	}
	neverRan := state.in(stopped, deleted) && !l.ran && !p.Started()
	if !p.Complete && !neverRan && time.Since(l.over) < l.LogLag {
		status.Detail = "ended; waiting for the last of its log"
		return status, nil
	}
	ending := remote.EndingOf(l.handle)
	switch {
	case ending.End != "":
	case state.in(stopped, deleted):
		ending = remote.Ending{End: verdict.Cancelled, Detail: string(state) + " in Lepton"}
	case len(l.job.Status.History) > 0 && p.Started() && (p.Failed || !p.Complete):
		ending = l.interrupted()
	case state == completed || state == archived && l.job.Status.Succeeded >= max(p.Nodes, 1):
		ending.End, status.ExitCode = verdict.Exited, new(0)
	case p.Complete || p.Failed:
		ending.End = verdict.Exited
	case !p.Started() && remote.Unfit(l.handle) != "":
		ending = remote.Ending{End: verdict.BadImage, Detail: remote.Unfit(l.handle)}
	default:
		ending = l.explain(ctx)
	}
	status.Phase, status.End, status.Detail, status.LogsComplete = backend.Ended, ending.End, ending.Detail, !p.Shared
	return status, nil
}

// explain asks the events why a job left no exit record. Its status has no reason.
func (l *look) explain(ctx context.Context) remote.Ending {
	var events []struct{ Reason string }
	l.warn("could not read a job's events", unlessGone(l.client.get(ctx, jobRoute(l.job.Metadata.ID)+"/events", nil, &events)))
	for _, event := range events {
		switch reason := event.Reason; {
		case strings.Contains(reason, "OOM"):
			return remote.Ending{End: verdict.OutOfMemory, Detail: reason}
		case eviction.MatchString(reason):
			return remote.Ending{End: verdict.Preempted, Detail: reason}
		case imageTrouble.MatchString(reason) && !l.progress.Started():
			return remote.Ending{End: verdict.BadImage, Detail: reason}
		}
	}
	return remote.Ending{End: verdict.Lost}
}
