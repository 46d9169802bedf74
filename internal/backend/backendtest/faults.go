package backendtest

import (
	"context"
	"sync/atomic"

	"github.com/trainyard/trainyard/internal/backend"
	"github.com/trainyard/trainyard/run"
)

// Faulty passes calls on to a real backend, through whichever of its functions are set.
type Faulty struct {
	backend.Backend
	// OnSubmit gets the number of the call, from 1, and a function that really submits.
	OnSubmit func(call int, submit func() ([]string, error)) ([]string, error)
	OnStatus func(status func() (map[run.Token]backend.Status, error)) (map[run.Token]backend.Status, error)

	Submits, Queries, Cancels atomic.Int32
}

// Around makes f the Wrap of a Rig.
func (f *Faulty) Around(inner backend.Backend) backend.Backend {
	f.Backend = inner
	return f
}

// Submit implements backend.Backend.
func (f *Faulty) Submit(ctx context.Context, batch backend.Batch) ([]string, error) {
	call, submit := f.Submits.Add(1), func() ([]string, error) { return f.Backend.Submit(ctx, batch) }
	if f.OnSubmit == nil {
		return submit()
	}
	return f.OnSubmit(int(call), submit)
}

// Status implements backend.Backend.
func (f *Faulty) Status(ctx context.Context, handles []backend.Handle) (map[run.Token]backend.Status, error) {
	defer f.Queries.Add(1)
	status := func() (map[run.Token]backend.Status, error) { return f.Backend.Status(ctx, handles) }
	if f.OnStatus == nil {
		return status()
	}
	return f.OnStatus(status)
}

// Cancel implements backend.Backend.
func (f *Faulty) Cancel(ctx context.Context, handles []backend.Handle) error {
	f.Cancels.Add(1)
	return f.Backend.Cancel(ctx, handles)
}

// Release implements backend.Releaser.
func (f *Faulty) Release(ctx context.Context, handle backend.Handle) error {
	if releaser, ok := f.Backend.(backend.Releaser); ok {
		return releaser.Release(ctx, handle)
	}
	return nil
}
