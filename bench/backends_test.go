package bench

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/trainyard/trainyard/internal/backend/kag/kagtest"
	"github.com/trainyard/trainyard/internal/backend/lepton/leptontest"
	"github.com/trainyard/trainyard/internal/backend/remote/remotetest"
	"github.com/trainyard/trainyard/internal/testlab"
	"github.com/trainyard/trainyard/internal/testlab/user"
	"github.com/trainyard/trainyard/run"
)

// roundTrip is added to each request, since these APIs are seldom on the worker's machine.
const roundTrip = 50 * time.Millisecond

// api is a cluster that is reached by HTTP.
type api struct {
	name, config string
	// hold keeps new jobs from starting, by itself or by the keys that it returns.
	hold     func() string
	requests func() int
}

func (a api) measure(b *testing.B) {
	u := user.New(b)
	u.Write(u.Config, "clusters:\n  lab:\n    "+strings.ReplaceAll(a.config, "\n", "\n    "))
	u.Run("server", "start")
	u.Write("job.yaml", "code: none\nrun: echo loss 1")
	show(a.name+": a trivial job", "%s", sample(3, func() float64 { return timed(func() { u.Run("run", "job.yaml") }) }))
	u.Write("job.yaml", sweepOf(20, "code: none\nrun: echo loss ${{ n }}"))
	show(a.name+": 20 trivial trials", "%.1f s", timed(func() { u.Run("run", "job.yaml") }))

	held := a.hold()
	for _, n := range []int{20, 200} {
		var id string
		submitted := timed(func() {
			id = u.Start(u.Write("job.yaml", sweepOf(n, "code: none\nrun: sleep 600\n"+held)))
			u.Await(id, "the jobs to wait", func(s run.Status) bool { return s.Counts.Queued == n })
		})
		time.Sleep(10 * time.Second)
		before := a.requests()
		time.Sleep(30 * time.Second)
		perMinute := 2 * (a.requests() - before)
		show(fmt.Sprintf("%s: %d waiting trials", a.name, n), "queued in %.1f s, %d requests a minute, cancelled in %.1f s",
			submitted, perMinute, timed(func() { u.Run("cancel", id) }))
	}
}

func BenchmarkBackendKubernetes(b *testing.B) {
	lab := testlab.Kubernetes(b)
	var count atomic.Int32
	kubeconfig := lab.Through(b, func(api http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			count.Add(1)
			time.Sleep(roundTrip)
			api.ServeHTTP(w, r)
		})
	})
	api{
		name:     "Kubernetes",
		config:   fmt.Sprintf("backend: kubernetes\ndefaults: {image: %q}\nkubernetes: {kubeconfig: %q, kind: Job}", lab.Image, kubeconfig),
		hold:     func() string { return "kubernetes: {node_selector: {pool: none}}" },
		requests: func() int { return int(count.Load()) },
	}.measure(b)

	pods := 0
	show("Kubernetes: a trivial Job, bare kubectl", "%s", sample(3, func() float64 {
		pods++
		return timed(func() {
			lab.Kubectl(b, "create", "job", fmt.Sprint("bare-", pods), "--image", lab.Image, "--", "true")
			lab.Kubectl(b, "wait", "--for=condition=complete", fmt.Sprint("job/bare-", pods))
		})
	}))
}

func standIn(name, config string, platform *remotetest.Platform) api {
	platform.Inject(func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
		time.Sleep(roundTrip)
		serve(w, r)
	})
	return api{name: name + "'s stand-in", config: config, requests: platform.Requests, hold: func() string {
		platform.Hold(true)
		return ""
	}}
}

func BenchmarkBackendLepton(b *testing.B) {
	server := leptontest.Start(b)
	standIn("Lepton", server.Config(""), &server.Platform).measure(b)
}

func BenchmarkBackendKAG(b *testing.B) {
	server := kagtest.Start(b)
	standIn("KAG", server.Config()+remotetest.StoreConfig(testlab.S3(b)), &server.Platform).measure(b)
}
