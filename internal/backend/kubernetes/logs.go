package kubernetes

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"

	"github.com/trainyard/trainyard/internal/backend"
	"github.com/trainyard/trainyard/internal/backend/remote"
	"github.com/trainyard/trainyard/internal/pause"
)

// logPatience is how long the log of a pod that has ended may stay out of reach before the attempt ends without it.
const logPatience = 5 * time.Minute

// stream reads one pod's log into the attempt's folder.
type stream struct {
	// over and gone say what has become of the pod, and done that nothing more will be read.
	over, gone, done atomic.Bool
	// limit cuts the stream off after a time. Only its first call counts.
	limit func(time.Duration)
}

// collect sees that the logs of an attempt's pods are being read, and reports whether all of them have been.
// Where the pods write the folder themselves, a pod's own log can only say why its script did not.
func (a *attempt) collect(s scene, batch string) (collected bool) {
	if !a.tended && !a.Shared {
		expiry := a.far.TicketExpiry()
		if a.tended = true; !expiry.IsZero() {
			a.expired = time.Now().After(expiry)
			a.group.Go(a.tend)
		}
	}
	collected = true
	for _, m := range s.members {
		if !m.started() && !m.gone || a.Shared && !m.over() || a.Nodes == 0 {
			continue
		}
		if a.streams[m.uid] == nil && !a.recorded(m.rank) {
			a.streams[m.uid] = a.startStream(m, backend.Handle{Batch: batch, ID: batch})
		}
		st := a.streams[m.uid]
		if st == nil {
			continue
		}
		st.over.Store(m.over())
		st.gone.Store(m.gone)
		switch {
		case m.over() || m.gone:
			st.limit(logPatience)
		case m.stranded():
			st.limit(0)
		default:
			continue
		}
		collected = collected && (st.done.Load() || a.recorded(m.rank))
	}
	return collected
}

func (a *attempt) startStream(m member, owner backend.Handle) *stream {
	ctx, cancel := context.WithCancel(a.life)
	var limited bool
	st := &stream{limit: func(d time.Duration) {
		if !limited {
			limited = true
			time.AfterFunc(d, cancel)
		}
	}}
	st.over.Store(m.over())
	st.gone.Store(m.gone)
	a.group.Go(func() {
		defer cancel()
		for wait := 100 * time.Millisecond; !a.readOnce(ctx, st, m, owner) && pause.For(ctx, wait) == nil; {
			wait = min(2*wait, 5*time.Second)
		}
		st.done.Store(true)
		a.signal()
	})
	return st
}

// readOnce follows a log until it breaks off, and reports whether that was all. Lines that come again are skipped.
func (a *attempt) readOnce(ctx context.Context, st *stream, m member, owner backend.Handle) (done bool) {
	over, gone := st.over.Load(), st.gone.Load()
	// The store has what the node has dropped while nobody was reading, so it goes first.
	err := a.far.Sync(ctx)
	if !gone && !a.recorded(m.rank) {
		err = a.follow(ctx, m.pod.Name, owner)
	}
	if err != nil && ctx.Err() == nil {
		a.log.Debug("could not read a pod's log", zap.String("pod", m.pod.Name), zap.Error(err))
	}
	return a.recorded(m.rank) || err == nil && (over || gone)
}

func (a *attempt) follow(ctx context.Context, pod string, owner backend.Handle) error {
	log, err := a.api.log(ctx, a.Namespace, pod)
	if err != nil {
		return err
	}
	return errors.Join(a.far.Collect(owner, log), log.Close())
}

// tend keeps an attempt's URLs alive, and takes in its uploads so that they stay small.
func (a *attempt) tend() {
	for {
		err := a.renew()
		if progress, _ := a.far.Progress(); progress.Started() && !progress.Complete {
			err = errors.Join(err, a.far.Sync(a.life))
		}
		if err != nil && a.life.Err() == nil {
			a.log.Warn("could not reach a job's objects in the store", zap.String("token", string(a.token)), zap.Error(err))
		}
		if pause.For(a.life, min(10*time.Second, a.site.TTL/10)) != nil {
			return
		}
	}
}

// renew gives pods that have yet to start a newer ticket. A container reads its Secret when it starts.
func (a *attempt) renew() error {
	ticket, err := a.far.Renew(a.life)
	if err != nil || ticket.URL == "" {
		return err
	}
	patch := corev1.Secret{Data: map[string][]byte{remote.TicketVariable: []byte(ticket.URL)}}
	if err := a.api.patch(a.life, secrets, a.Namespace, companionName(a.token), patch); err != nil {
		return err
	}
	return a.far.Delivered(ticket)
}
