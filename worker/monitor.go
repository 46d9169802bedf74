package worker

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.uber.org/zap"

	"github.com/trainyard/trainyard/internal/runfolder"
	"github.com/trainyard/trainyard/internal/watch"
)

// Monitor serves /healthz, /readyz and /metrics until stop is called. A port alone means loopback.
func (t *Team) Monitor(address string) (stop func(), err error) {
	if !strings.Contains(address, ":") {
		address = net.JoinHostPort("127.0.0.1", address)
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		switch err := t.ready(r.Context()); {
		case err != nil:
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		case t.fleet.Load() != nil:
			_, _ = fmt.Fprintln(w, "active")
		default:
			_, _ = fmt.Fprintln(w, "standing by")
		}
	})
	mux.Handle("GET /metrics", promhttp.HandlerFor(t.metrics(), promhttp.HandlerOpts{}))
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second, ErrorLog: zap.NewStdLog(t.Log)}
	go func() { _ = server.Serve(listener) }() // it ends only by Close
	return func() { _ = server.Close() }, nil
}

// ready reports whether the worker serves, or could. Anyone can ask, so the details are left to the log.
func (t *Team) ready(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	if !t.joined.Load() {
		return errors.New("waiting for Temporal")
	}
	lease, err := t.Book.Lease(ctx, t.Cluster)
	switch {
	case err != nil:
		return errors.New("the lease can't be read from Temporal")
	case t.failure.Load() != nil && !lease.Held:
		return errors.New("the cluster can't be served; the log says why")
	}
	return nil
}

func (t *Team) metrics() *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	ours := prometheus.WrapRegistererWith(prometheus.Labels{"cluster": t.Cluster}, registry)
	gauge := func(name, help string, labels prometheus.Labels, value func() int) {
		ours.MustRegister(prometheus.NewGaugeFunc(
			prometheus.GaugeOpts{Namespace: "trainyard", Name: name, Help: help, ConstLabels: labels}, func() float64 { return float64(value()) }))
	}
	flag := func(name, help string, holds func() bool) {
		gauge(name, help, nil, func() int {
			if holds() {
				return 1
			}
			return 0
		})
	}
	gauge("build_info", "The worker's version.", prometheus.Labels{"version": t.Version}, func() int { return 1 })
	flag("worker_ready", "Whether /readyz succeeds.", func() bool { return t.ready(context.Background()) == nil })
	flag("worker_active", "Whether this worker holds the cluster's lease.", func() bool { return t.fleet.Load() != nil })
	flag("config_valid", "Whether the config on disk has no mistake.", func() bool {
		now := t.settings.Load()
		return now != nil && now.trouble == ""
	})
	flag("cluster_outage", "Whether the scheduler has long been out of reach, with jobs on it.", func() bool { return t.census().Outage })
	const help = "Attempts that this worker holds back, or that the scheduler has."
	gauge("attempts", help, prometheus.Labels{"state": "pending"}, func() int { return t.census().Pending })
	gauge("attempts", help, prometheus.Labels{"state": "queued"}, func() int { return t.census().Queued })
	gauge("attempts", help, prometheus.Labels{"state": "running"}, func() int { return t.census().Running })
	return registry
}

// census counts the live attempts of every run. A worker that stands by has none.
func (t *Team) census() (total watch.Census) {
	fleet := t.fleet.Load()
	if fleet == nil {
		return total
	}
	fleet.mu.Lock()
	defer fleet.mu.Unlock()
	for _, m := range fleet.members {
		counted := map[runfolder.Run]bool{}
		for _, order := range m.poller.Orders() {
			if counted[order.Folder] {
				continue
			}
			counted[order.Folder] = true
			census, _ := m.poller.Census(order.Folder)
			total.Pending, total.Queued, total.Running = total.Pending+census.Pending, total.Queued+census.Queued, total.Running+census.Running
			total.Outage = total.Outage || census.Outage
		}
	}
	return total
}
