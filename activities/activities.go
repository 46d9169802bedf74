// Package activities holds the steps of Trainyard's workflows. They are thin: the poller, the backend and the
// rule table do the work, and an error becomes a Temporal error only here.
package activities

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"
	"go.uber.org/zap"

	"github.com/trainyard/trainyard/internal/backend"
	"github.com/trainyard/trainyard/internal/ledger"
	"github.com/trainyard/trainyard/internal/pause"
	"github.com/trainyard/trainyard/internal/secret"
	"github.com/trainyard/trainyard/internal/store"
	"github.com/trainyard/trainyard/internal/watch"
	"github.com/trainyard/trainyard/run"
	"github.com/trainyard/trainyard/spec"
)

// HeartbeatTimeout is how soon a step is tried again after its worker has died.
const HeartbeatTimeout = 8 * time.Second

// Activities serves one cluster. Every exported method is an activity, and can safely run more than once.
type Activities struct {
	Book     ledger.Book
	Cluster  *spec.Cluster
	Backend  backend.Backend
	Poller   *watch.Poller
	Channels map[string]spec.Channel
	Handover secret.Handover
	// Store is nil unless the cluster has one.
	Store store.Store
	// Link gives a run's page in the UI, or nothing.
	Link func(run.ID) string
	Log  *zap.Logger

	outputs sync.Mutex
	history history
}

// RefusedType is the type of the error with which a step refuses a run for good.
const RefusedType = "Refused"

func refuse(reason string) error {
	return temporal.NewNonRetryableApplicationError(reason, RefusedType, nil)
}

// refusal makes a backend's rejection final. Any other error is tried again.
func refusal(err error) error {
	if rejection, ok := errors.AsType[*backend.Rejection](err); ok {
		return refuse(rejection.Reason)
	}
	return err
}

// keepAlive heartbeats until stop is called. The context that it returns ends when Temporal no longer wants the step.
// The SDK's own heartbeats would end it whenever one of them is slow, and on a busy machine no step would ever finish.
// news, unless nil, gives the details, which are sent as soon as they change.
func (a *Activities) keepAlive(ctx context.Context, news func() watch.Census) (_ context.Context, stop func()) {
	const look, beat = 250 * time.Millisecond, HeartbeatTimeout / 5
	ctx, stop = context.WithCancel(ctx)
	go func() {
		var sent watch.Census
		for last := time.Now(); pause.For(ctx, look) == nil; {
			now := sent
			if news != nil {
				now = news()
			}
			if now == sent && time.Since(last) < beat {
				continue
			}
			sent, last = now, time.Now()
			// A request that is cancelled in mid-write is an error in the server's log, so this one runs to its end.
			err := a.Book.RecordActivityHeartbeat(context.WithoutCancel(ctx), activity.GetInfo(ctx).TaskToken, now)
			if ledger.Gone(err) || temporal.IsCanceledError(err) {
				stop()
			}
		}
	}()
	return ctx, stop
}
