// Package remote runs the job script in containers, for backends whose jobs need not see the worker's disk.
//
// The poller reads only the run folder on the worker's disk. With a shared volume the job writes that folder
// itself. Otherwise each node turns its logs and exit record into a tape of tagged lines, which it prints on the
// container's log and can upload to the store, and an Attempt collects the tapes into the folder.
//
// A backend uses a Site like this:
//
//	Check    Site.Check
//	Render   Site.Script
//	Submit   Site.Prepare, then queue Command with the ticket and the task's secrets in the environment; Site.Unwanted
//	Status   Attempt.Renew for every job; Attempt.Sync and Attempt.Collect for those that have left the queue
//	Release  Attempt.Release
//
// Nodes without a shared volume can't see that another has failed: the backend ends the job when Progress says so.
package remote

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/trainyard/trainyard/internal/backend"
	"github.com/trainyard/trainyard/internal/store"
	"github.com/trainyard/trainyard/run"
	"github.com/trainyard/trainyard/spec"
)

// TicketVariable is where a job looks for its ticket.
const TicketVariable = "TRAINYARD_TICKET"

// ExitRefused is the exit status of a container that was not allowed to run the command: it is a second copy,
// the attempt was withdrawn, or its ticket had expired. It leaves no exit record.
const ExitRefused = 75

// Platform says how one job's containers are set up. A "word" is bash that is expanded in the container,
// as if in double quotes.
type Platform struct {
	// Shared means that the containers have the cluster's root mounted at its own path. The store is then unused.
	Shared bool
	// Lasting lists the folders in the container that outlive it.
	Lasting []string

	// Rank is a word for the node's rank, and Master one for rank 0's address. Where they come out empty,
	// the nodes settle both through the store.
	Rank, Master string
	// ID is a word for the scheduler's id of the job, equal on all nodes. It defaults to the batch's name.
	ID string
	// Gate is bash that runs first, with $ty_batch and $ty_launcher (the rank) set. If it fails, the container
	// exits with ExitRefused. Without a volume or a store, nothing else keeps a second copy from running.
	Gate string
	// Upload sends the tapes through the store too, if there is one.
	Upload bool
	// StoreSecrets sends the task's secrets through the store, for a platform that has no secret objects.
	StoreSecrets bool
}

// Site is a cluster's side of its remote jobs. Its methods can be called concurrently.
type Site struct {
	// TTL is the longest life of a URL. Temporary credentials shorten it.
	TTL time.Duration
	// Identify, if set, turns the Platform.ID with which a job claimed in the store into the scheduler's id.
	Identify func(ctx context.Context, batch, id string) (string, error)

	cluster *spec.Cluster
	code    codeCache

	mu       sync.Mutex
	opened   *store.S3
	sound    bool
	attempts map[run.Token]*Attempt
}

// NewSite does no I/O.
func NewSite(cluster *spec.Cluster) *Site {
	return &Site{TTL: 7 * 24 * time.Hour, cluster: cluster, attempts: map[run.Token]*Attempt{}}
}

// UsesStore reports whether a job goes through the store, and so needs a ticket.
func (s *Site) UsesStore(p Platform) bool { return !p.Shared && s.cluster.Store.URL != "" }

func (s *Site) store() (_ *store.S3, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.opened == nil {
		s.opened, err = store.OpenS3(s.cluster.Store)
	}
	return s.opened, err
}

// Ping reports whether the store, if there is one, does all that jobs need of it.
func (s *Site) Ping(ctx context.Context) error {
	if s.cluster.Store.URL == "" {
		return nil
	}
	objects, err := s.store()
	if err == nil {
		err = objects.Check(ctx)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sound = err == nil
	return err
}

// Prepare puts in place all that the task's containers will look for, and returns their ticket if they need one.
// Its errors are ErrNotSent.
func (s *Site) Prepare(ctx context.Context, task backend.Task, p Platform) (Ticket, error) {
	ticket, err := s.prepare(ctx, task, p)
	if err != nil {
		return Ticket{}, fmt.Errorf("%w: %w", backend.ErrNotSent, err)
	}
	return ticket, nil
}

// Unwanted reports whether Submit's error leaves no job that could need what was prepared. The backend must then
// release the attempt itself, as the poller releases only what it has sent.
func (s *Site) Unwanted(task backend.Task, err error) bool {
	_, rejected := errors.AsType[*backend.Rejection](err)
	if !rejected && !errors.Is(err, backend.ErrNotSent) && !errors.Is(err, backend.ErrFull) {
		return false
	}
	a, err := s.Attempt(backend.Handle{Token: task.Token, Folder: task.Dir()})
	if err != nil {
		return rejected
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.note.Nodes > 0 && (rejected || !a.note.Again)
}

func (s *Site) prepare(ctx context.Context, task backend.Task, p Platform) (ticket Ticket, err error) {
	a := s.attempt(task.Token, task.Dir())
	a.mu.Lock()
	defer a.mu.Unlock()
	a.note = note{Nodes: task.Job.Resources.Nodes, Shared: p.Shared, Store: s.UsesStore(p), Inbox: task.Inbox}
	if _, err := os.Stat(a.dir.File(noteFile)); err == nil {
		a.note.Again = true
	}
	switch {
	case p.Shared:
		adapted := s.adapt(task, p)
		adapted.Secrets = nil
		err = backend.Install([]backend.Task{adapted})
	case a.note.Store:
		ticket, err = a.stock(ctx, task, p)
	}
	if err != nil {
		return Ticket{}, err
	}
	return ticket, a.save()
}

// Keeps reports whether a folder in the containers outlives them.
func (p Platform) Keeps(dir string) bool { return Within(dir, p.Lasting...) }
