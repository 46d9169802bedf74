package kubernetes_test

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/trainyard/trainyard/internal/backend"
	"github.com/trainyard/trainyard/internal/backend/backendtest"
	"github.com/trainyard/trainyard/internal/runfolder"
	"github.com/trainyard/trainyard/internal/testlab"
	"github.com/trainyard/trainyard/internal/watch"
	"github.com/trainyard/trainyard/run"
	"github.com/trainyard/trainyard/spec"
)

// This keeps the lab's controllers busy, so it runs alone.
func TestWaitingJobsCostNoRequests(t *testing.T) {
	lab := testlab.Kubernetes(t)
	var requests, waiting atomic.Int32
	lab.Kubeconfig = lab.Through(t, func(api http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			requests.Add(1)
			api.ServeHTTP(w, r)
		})
	})
	faulty := &backendtest.Faulty{OnStatus: func(query func() (map[run.Token]backend.Status, error)) (map[run.Token]backend.Status, error) {
		statuses, err := query()
		var count int32
		for _, status := range statuses {
			if strings.HasPrefix(status.Detail, "Unschedulable") {
				count++
			}
		}
		waiting.Store(count)
		return statuses, err
	}}
	r := backendtest.NewRig(t, target(lab, "kind: Job", "node_selector: {pool: none}"))
	r.Wrap = faulty.Around
	campaign := r.Start().Stage(backendtest.Job{YAML: fmt.Sprintf("params: {n: [%s]}\n%s", numbers(200), sleeper)})

	sent := 0
	costOf := func(jobs int) int32 {
		var orders []watch.Order
		for ; sent < jobs; sent++ {
			order := campaign
			order.ID, order.Point = campaign.ID.Trial(sent+1), spec.Point{float64(sent)}
			orders = append(orders, order)
		}
		r.Send(orders...)
		testlab.Eventually(t, "the jobs to wait", backendtest.Wait, func() bool { return int(waiting.Load()) == jobs })
		before, queries := requests.Load(), faulty.Queries.Load()
		testlab.Eventually(t, "more queries", backendtest.Wait, func() bool { return faulty.Queries.Load() >= queries+3 })
		return requests.Load() - before
	}
	if few, many := costOf(2), costOf(200); few != 0 || many != 0 {
		t.Errorf("three queries made %d requests for 2 waiting jobs and %d for 200, want none", few, many)
	}
}

func numbers(count int) string {
	var list strings.Builder
	for i := range count {
		fmt.Fprint(&list, i, ",")
	}
	return strings.TrimSuffix(list.String(), ",")
}

func TestOutageIsNotAbsence(t *testing.T) {
	t.Parallel()
	lab := testlab.Kubernetes(t)
	var down atomic.Bool
	cut, cutAll := context.WithCancel(t.Context())
	defer cutAll()
	lab.Kubeconfig = lab.Through(t, func(api http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if down.Load() {
				http.Error(w, "down for maintenance", http.StatusServiceUnavailable)
				return
			}
			ctx, cancel := context.WithCancel(r.Context())
			defer cancel()
			if cut.Err() == nil {
				context.AfterFunc(cut, cancel)
			}
			api.ServeHTTP(w, r.WithContext(ctx))
		})
	})
	r, dir := backendtest.NewRig(t, target(lab)).Start(), t.TempDir()
	order := submit(r, fmt.Sprintf("mounts: [%s:/gate]\nrun: echo started; until [[ -e /gate/open ]]; do sleep 0.1; done; echo done", dir))
	r.AwaitOutput(order, "started")
	down.Store(true)
	cutAll()
	r.Progress(order, "the outage to be reported", func(p watch.Progress) bool { return p.Outage })
	if err := os.WriteFile(dir+"/open", nil, 0o644); err != nil {
		t.Fatal(err)
	}
	lab.Kubectl(t, "wait", "pod", of(order), "--for=jsonpath={.status.phase}=Succeeded")
	if outcome, ended := r.Ended(order); ended && !outcome.Evidence.Succeeded() {
		t.Fatalf("the outage ended the job: %+v", outcome)
	}
	down.Store(false)
	r.Expect(order, run.Succeeded, "")
	if log := r.Log(order, 0, runfolder.Stdout); log != "started\ndone\n" {
		t.Errorf("the log is %q", log)
	}
}
