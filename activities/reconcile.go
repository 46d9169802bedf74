package activities

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/trainyard/trainyard/internal/ledger"
	"github.com/trainyard/trainyard/internal/pause"
	"github.com/trainyard/trainyard/internal/verdict"
	"github.com/trainyard/trainyard/internal/watch"
	"github.com/trainyard/trainyard/run"
)

const (
	reconcileEvery = 10 * time.Second
	// spotChecks is how many attempts each round checks for no reason, which catches deleted workflows.
	spotChecks = 8
)

// Reconcile keeps the poller's index and Temporal in agreement, until ctx ends. Terminating a workflow runs none
// of its code, so this is what cancels its job.
func Reconcile(ctx context.Context, a *Activities) {
	r := reconciler{Activities: a, reporter: Reporter{a.Book}}
	for started := false; ctx.Err() == nil; _ = pause.For(ctx, reconcileEvery) {
		var err error
		if started {
			err = r.round(ctx)
		} else {
			err = r.start(ctx)
			started = err == nil
		}
		if err != nil && ctx.Err() == nil {
			a.Log.Warn("could not compare live attempts with Temporal", zap.Error(err))
		}
	}
}

type reconciler struct {
	*Activities
	reporter Reporter
	// since is when the last whole round began.
	since time.Time
}

// start compares everything once. It takes up attempts that the index has lost.
func (r *reconciler) start(ctx context.Context) error {
	began := time.Now()
	orders := r.Poller.Orders()
	unclaimed, campaigns := make(map[run.Token]bool, len(orders)), map[run.ID]bool{}
	for _, order := range orders {
		unclaimed[order.Token()] = true
	}
	for record, err := range r.Book.List(ctx, "ExecutionStatus = 'Running' AND "+ledger.Is(ledger.ClusterKey, r.Cluster.Name), ledger.Page) {
		if err != nil {
			return err
		}
		if campaign, trial := record.Status.ID.Split(); trial > 0 {
			campaigns[campaign] = true
		}
		if job := record.Job; job != nil && job.Live() && !job.Status.Last().Submitted.IsZero() {
			if order := job.Order(); unclaimed[order.Token()] {
				delete(unclaimed, order.Token())
			} else {
				r.Poller.Watch(order)
			}
		}
	}
	if err := r.cancelOrphans(ctx, campaigns); err != nil {
		return err
	}
	return r.audit(ctx, began, orders, func(_ int, order watch.Order) bool { return unclaimed[order.Token()] })
}

func (r *reconciler) round(ctx context.Context) error {
	began := time.Now()
	orders := r.Poller.Orders()
	// The minute allows for the listing's lag, and for the server's clock.
	query := fmt.Sprintf("ExecutionStatus = 'Terminated' AND CloseTime BETWEEN '%s' AND '%s' AND %s",
		r.since.Add(-time.Minute).UTC().Format(time.RFC3339), began.Add(time.Hour).UTC().Format(time.RFC3339),
		ledger.Is(ledger.ClusterKey, r.Cluster.Name))
	terminated, campaigns := map[run.ID]bool{}, map[run.ID]bool{}
	for record, err := range r.Book.List(ctx, query, ledger.Page) {
		if err != nil {
			return err
		}
		if terminated[record.Status.ID] = true; record.Campaign != nil {
			campaigns[record.Status.ID] = true
		}
	}
	if err := r.cancelOrphans(ctx, campaigns); err != nil {
		return err
	}
	// Orders come in random order.
	return r.audit(ctx, began, orders, func(i int, order watch.Order) bool { return i < spotChecks || terminated[order.ID] })
}

// cancelOrphans cancels the trials that wait for another attempt, in those of these campaigns that are gone.
func (r *reconciler) cancelOrphans(ctx context.Context, campaigns map[run.ID]bool) error {
	for id := range campaigns {
		if campaign, err := r.Book.Get(ctx, id); err == nil && campaign.Open {
			continue
		} else if err != nil && !errors.Is(err, ledger.ErrNotFound) {
			return err
		}
		for trial, err := range r.Book.List(ctx, "ExecutionStatus = 'Running' AND "+ledger.Is(ledger.CampaignKey, id), ledger.Page) {
			if err == nil && !trial.Job.Live() {
				err = cancelWorkflow(ctx, r.Book, trial.Status.ID)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// audit stops the suspects that no workflow wants, and the trials of campaigns that are gone.
func (r *reconciler) audit(ctx context.Context, began time.Time, orders []watch.Order, suspect func(int, watch.Order) bool) error {
	going := map[string]bool{}
	var unwanted []watch.Order
	for i, order := range orders {
		if _, asked := going[order.Nonce]; !asked && order.Trial() > 0 {
			campaign, err := r.reporter.campaignOf(ctx, order)
			if err != nil {
				return err
			}
			going[order.Nonce] = campaign != nil
		}
		if order.Trial() > 0 && !going[order.Nonce] {
			unwanted = append(unwanted, order)
		} else if suspect(i, order) {
			wanted, err := r.reporter.wanted(ctx, order)
			if err != nil {
				return err
			} else if !wanted {
				unwanted = append(unwanted, order)
			}
		}
	}
	r.Poller.Stop(verdict.StopCancel, unwanted...)
	r.since = began
	return nil
}
