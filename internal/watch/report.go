package watch

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"reflect"
	"time"

	"go.uber.org/zap"

	"github.com/trainyard/trainyard/internal/backend"
	"github.com/trainyard/trainyard/internal/runfolder"
	"github.com/trainyard/trainyard/internal/verdict"
)

// news tracks when an attempt's progress is next worth reporting.
type news struct {
	// since is when the unreported change appeared, and sent when the last report went.
	since, sent time.Time
	metrics     string
}

// report passes on a change once it has lasted a moment, so that a short job costs no report at all.
func (f *follower) report() {
	settleIn, metricsEvery := 200*time.Millisecond, 2*time.Second
	if f.order.Trial() > 0 {
		settleIn, metricsEvery = 2*time.Second, 10*time.Second
	}
	f.mu.Lock()
	now, told, awaited := f.progressOf(f.a), f.a.told, f.a.awaited
	f.mu.Unlock()
	changed, metrics := !reflect.DeepEqual(now, told), f.news.metrics
	full := now
	if f.logs != nil {
		full.Metrics = f.logs.metrics()
		metrics = fmt.Sprint(full.Metrics) // as text, NaN equals itself
		changed = changed || len(full.Metrics) > 0 && metrics != f.news.metrics && time.Since(f.news.sent) >= metricsEvery
	}
	if !changed || !awaited {
		f.news.since = time.Time{}
		return
	}
	if f.news.since.IsZero() {
		f.news.since = time.Now()
	}
	if wait := settleIn - time.Since(f.news.since); wait > 0 {
		f.lookIn(wait)
		return
	}
	notable := now.Attempt.State != told.Attempt.State || now.Outage != told.Outage
	// A campaign itself says why its trials wait, and tells of an outage.
	if f.order.Trial() > 0 {
		notable = now.Attempt.State != told.Attempt.State
		if justStarted := notable && f.started(); !justStarted && !f.chatter.Allow() {
			return
		}
	}
	ctx, cancel := context.WithTimeout(f.ctx, 10*time.Second)
	defer cancel()
	if err := f.Reporter.Progress(ctx, f.order, full, notable); err != nil {
		f.Log.Debug("could not report progress", zap.String("id", string(f.order.ID)), zap.Error(err))
		f.news.since = time.Now().Add(min(time.Since(f.news.since), time.Minute))
		f.lookIn(settleIn)
		return
	}
	f.news = news{sent: time.Now(), metrics: metrics}
	f.mu.Lock()
	f.a.told = now
	f.mu.Unlock()
}

// settle turns the evidence into an outcome, and keeps it in the attempt's folder for a later poller.
func (f *follower) settle(evidence verdict.Evidence) *Outcome {
	f.mu.Lock()
	outcome := &Outcome{Attempt: f.progressOf(f.a).Attempt, Evidence: evidence}
	seen := f.a.seen
	f.a.over = true
	f.a.markTried()
	f.free(f.a)
	f.mu.Unlock()

	attempt := &outcome.Attempt
	attempt.Nodes, attempt.ExitCode, attempt.Reason, attempt.Shell = evidence.Nodes, evidence.ExitCode, "", ""
	switch {
	case f.recorded:
		attempt.Ended = f.exit.At
	case !seen.Ended.IsZero():
		attempt.Ended = seen.Ended
	default:
		attempt.Ended = time.Now()
	}
	if f.started() && !f.recorded {
		_ = f.order.dir().Revoke()
	}
	if f.started() && f.logs != nil {
		if attempt.Ended.Before(attempt.Started) {
			attempt.Ended = attempt.Started
		}
		attempt.GPUHours = f.logs.job.Resources.GPUHours(attempt.Ended.Sub(attempt.Started))
	}
	if f.logs != nil && f.logs.mirror != nil {
		f.logs.mirror.finish(f.ctx)
	}
	if data, err := json.Marshal(outcome); err == nil && f.ctx.Err() == nil {
		// Without this file, a later poller comes to the same outcome the long way.
		_ = os.WriteFile(f.order.dir().File(runfolder.OutcomeFile), data, 0o644)
	}
	return outcome
}

// tidy removes what an ended attempt leaves behind. The run ends with its own cause whatever happens here.
func (f *follower) tidy() {
	if f.logs == nil || len(f.logs.job.Secrets) > 0 || !f.recorded {
		_ = os.Remove(f.order.dir().File(givenFile)) // most attempts have none
		if err := f.order.dir().RemoveSecrets(); err != nil {
			f.Log.Warn("could not remove a job's secrets", zap.Error(err))
		}
	}
	f.logs = nil
	f.mu.Lock()
	handles := f.unarrived
	if f.strays = append(f.strays, handles...); len(handles) > 0 { // one may have arrived since
		f.querySoon.ring()
	}
	if f.a.sent() {
		handles = append(handles, f.a.handle())
	}
	f.mu.Unlock()
	for _, handle := range handles {
		f.release(handle)
	}
}

func (f *follower) release(handle backend.Handle) {
	releaser, ok := f.Backend.(backend.Releaser)
	for try := 1; ok; try++ {
		ctx, cancel := context.WithTimeout(f.ctx, time.Minute)
		err := releaser.Release(ctx, handle)
		cancel()
		if err == nil || !f.sleep(time.Duration(try)*tick, nil) {
			return
		}
		if try == 3 {
			f.Log.Warn("could not clean up after a job", zap.String("batch", handle.Batch), zap.Error(err))
			return
		}
	}
}

// deliver hands over the outcome, and reports false if the poller closed first.
func (f *follower) deliver(outcome Outcome) bool {
	for began, pause := time.Now(), 250*time.Millisecond; f.ctx.Err() == nil; {
		f.mu.Lock()
		f.a.outcome = &outcome
		awaited, taken := f.a.awaited, f.a.taken
		f.mu.Unlock()
		if taken {
			return true
		}
		// A trial can end before its workflow has started.
		if !awaited && time.Since(began) < 30*time.Second {
			f.sleep(10*time.Second, f.a.wake)
			continue
		}
		ctx, cancel := context.WithTimeout(f.ctx, 30*time.Second)
		err := f.Reporter.Ended(ctx, f.order, outcome)
		cancel()
		if err == nil {
			return true
		}
		f.Log.Debug("could not hand over an outcome", zap.String("id", string(f.order.ID)), zap.Error(err))
		f.sleep(pause, f.a.wake)
		pause = min(2*pause, 10*time.Second)
	}
	return false
}
