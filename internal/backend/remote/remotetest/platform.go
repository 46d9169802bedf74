package remotetest

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"
)

// Platform is the part of a stand-in that is the same for every service: a server with faults to inject,
// a queue to hold, a clock, and containers. A stand-in embeds it, and keeps its own state under the same lock.
type Platform struct {
	t   testing.TB
	dir string

	mu         sync.Mutex
	held       bool
	fault      Fault
	requests   int
	containers []*Container
}

// Service is what sets a stand-in apart. Its functions are called with the lock held.
type Service struct {
	// Base is the path under which the Routes are, by their [http.ServeMux] patterns.
	Base   string
	Routes map[string]Route
	// Answer calls a request's route, and writes the result in the service's manner.
	Answer func(w http.ResponseWriter, r *http.Request, route Route)
	// Advance moves the jobs on, once in every Tick. While held, it must let none out of the queue.
	Advance func(held bool)
	Tick    time.Duration
}

// Route gives the result of a request.
type Route func(*http.Request) any

// Fault stands between a request and the server, which serve stands for.
type Fault func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc)

// Serve runs the service on loopback for the length of the test. It returns the URL, without Base.
func (p *Platform) Serve(t testing.TB, service Service) string {
	p.t, p.dir = t, t.TempDir()
	mux := http.NewServeMux()
	for pattern, route := range service.Routes {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			p.Locked(func() { service.Answer(w, r, route) })
		})
	}
	server := httptest.NewServer(http.StripPrefix(service.Base, p.intercept(mux.ServeHTTP)))
	var ticking sync.WaitGroup
	stop := make(chan struct{})
	ticking.Go(func() {
		for ticks := time.Tick(service.Tick); ; {
			select {
			case <-ticks:
				p.Locked(func() { service.Advance(p.held) })
			case <-stop:
				return
			}
		}
	})
	t.Cleanup(func() {
		server.Close()
		close(stop)
		ticking.Wait()
		for _, container := range p.containers {
			container.Stop(0)
			container.Wait()
		}
	})
	return server.URL
}

func (p *Platform) intercept(serve http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var fault Fault
		if p.Locked(func() { p.requests, fault = p.requests+1, p.fault }); fault == nil {
			serve(w, r)
		} else {
			fault(w, r, serve)
		}
	}
}

// Launch starts a container that ends with the test at the latest, or fails the test and returns nil.
// The caller holds the lock, and so does each call of log.
func (p *Platform) Launch(argv, env []string, log func(line string)) *Container {
	container, err := Start(p.dir, argv, env, func(line string) { p.Locked(func() { log(line) }) })
	if err != nil {
		p.t.Error(err)
		return nil
	}
	p.containers = append(p.containers, container)
	return container
}

// Locked calls do with the lock held.
func (p *Platform) Locked(do func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	do()
}

// Hold keeps jobs in the queue, or lets them go.
func (p *Platform) Hold(held bool) { p.Locked(func() { p.held = held }) }

// Inject sets the fault, or removes it with nil.
func (p *Platform) Inject(fault Fault) { p.Locked(func() { p.fault = fault }) }

// Requests counts all requests so far.
func (p *Platform) Requests() (count int) {
	p.Locked(func() { count = p.requests })
	return count
}

// Decode reads a request's JSON and refuses unknown fields. A stand-in decodes into types of its own,
// never the client's, so that a field which the client misspells is refused.
func Decode(r *http.Request, into any) error {
	decoder := json.NewDecoder(r.Body)
	decoder.DisallowUnknownFields()
	return decoder.Decode(into)
}
