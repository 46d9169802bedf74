package bench

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/trainyard/trainyard/internal/backend/lepton/leptontest"
	"github.com/trainyard/trainyard/internal/testlab"
	"github.com/trainyard/trainyard/internal/testlab/user"
	"github.com/trainyard/trainyard/run"
)

// requests shows what a minute of waiting costs a cluster's API, with 2 jobs and with 200.
func requests(b *testing.B, what, cluster string, count func() int) {
	u := user.New(b)
	u.Write(u.Config, "clusters:\n  lab:\n    "+strings.ReplaceAll(cluster, "\n", "\n    "))
	minute := func(more int) int {
		var id string
		submitted := timed(func() {
			id = u.Start(u.Write("job.yaml", sweepOf(more, "code: none\nrun: sleep 600")))
			u.Await(id, "the jobs to wait", func(s run.Status) bool { return s.Counts.Queued == more })
		})
		show(fmt.Sprintf("%s: submitting %d jobs", what, more), "%.1f s", submitted)
		time.Sleep(5 * time.Second)
		before := count()
		time.Sleep(time.Minute)
		return count() - before
	}
	show(what+": API requests a minute, for 2 and for 200 waiting jobs", "%d and %d", minute(2), minute(198))
}

func BenchmarkKubernetesRequests(b *testing.B) {
	lab := testlab.Kubernetes(b)
	var count atomic.Int32
	kubeconfig := lab.Through(b, func(api http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			count.Add(1)
			api.ServeHTTP(w, r)
		})
	})
	requests(b, "Kubernetes", fmt.Sprintf("backend: kubernetes\ndefaults: {image: %q}\nkubernetes: {kubeconfig: %q, kind: Job, node_selector: {pool: none}}",
		lab.Image, kubeconfig), func() int { return int(count.Load()) })
}

func BenchmarkLeptonRequests(b *testing.B) {
	server := leptontest.Start(b)
	server.Hold(true)
	requests(b, "Lepton's stand-in", server.Config(""), server.Requests)
}
