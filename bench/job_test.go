package bench

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/trainyard/trainyard/internal/testlab/user"
	"github.com/trainyard/trainyard/run"
)

func BenchmarkLocalJob(b *testing.B) {
	trivial := func(u *user.User) float64 { return timed(func() { u.Run("run", "--cluster", "local", "--", "true") }) }
	var u *user.User
	show("Trivial local job, from a new home", "%s", sample(5, func() float64 {
		u = user.New(b)
		defer u.Run("server", "stop")
		return trivial(u)
	}))
	u.Run("server", "start")
	show("Trivial local job, with the server up", "%s", sample(15, func() float64 { return trivial(u) }))
}

// BenchmarkSlurmJob times from a job's last instruction to the exit of the `run` that follows it.
func BenchmarkSlurmJob(b *testing.B) {
	u, conf, calls := onLab(b, "")
	random := rand.New(rand.NewPCG(1, 1))
	known := func(code, spread int, ending string) func() float64 {
		return func() float64 {
			// The end falls anywhere in the poller's cycles.
			ended := filepath.Join(b.TempDir(), "ended")
			u.Expect(code, "run", u.Write("job.yaml", fmt.Sprintf("run: sleep %.3f; date +%%s.%%N >%s; %s", 2+random.Float64()*float64(spread), ended, ending)))
			now := float64(time.Now().UnixNano()) / 1e9
			at, _ := strconv.ParseFloat(strings.TrimSpace(read(b, ended)), 64)
			return now - at
		}
	}
	show("Clean end known", "%s", sample(7, known(0, 1, "true")))
	show("Clean end known, submitit", "%s", sample(5, func() float64 { return submitit(b, conf, "clean") }))
	show("Killed command known", "%s", sample(5, known(1, 1, "kill -9 $$")))
	show("Killed command known, submitit", "%.1f s", submitit(b, conf, "killed"))
	show("End with no exit record known", "%s", sample(3, known(1, 4, "kill -9 $PPID $$")))

	id := u.Start("--", "sleep", "600")
	u.Await(id, "the job to run", func(s run.Status) bool { return s.State == run.Running })
	before := calls(queries...)
	time.Sleep(time.Minute)
	show("Scheduler queries in a quiet minute", "%d", calls(queries...)-before)
}
