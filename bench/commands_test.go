package bench

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/trainyard/trainyard/internal/testlab/user"
	"github.com/trainyard/trainyard/run"
)

// BenchmarkPlan plans a million points, with constraints that read a few axes each, and with ones that read all.
func BenchmarkPlan(b *testing.B) {
	const axes = "cluster: local\nrun: 'true'\nparams:\n" +
		"  a: &ten [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]\n  b: *ten\n  c: *ten\n  d: *ten\n  e: *ten\n  f: *ten\n"
	u := user.New(b)
	for _, plan := range [][2]string{
		{"two or three axes each", "[64 % (a * b) == 0, c <= d, e % a == 0, f * c * b < 500]"},
		{"all six axes each", "[a+b+c+d+e+f > 10, a*b*c*d*e*f < 500000, (a+b*c+d*e+f) % 7 != 0, (a*f+b*e+c*d) % 2 == 0]"},
	} {
		u.Write("job.yaml", axes+"constraints: "+plan[1])
		show("plan of 1,000,000 points, 4 constraints on "+plan[0], "%s", sample(3, func() float64 { return timed(func() { u.Run("plan", "job.yaml") }) }))
		show("The same with --json", "%s", sample(3, func() float64 { return timed(func() { u.Run("plan", "job.yaml", "--json") }) }))
	}
}

// BenchmarkCommands times the commands in a home of the usual size, and in one of ten times that.
func BenchmarkCommands(b *testing.B) {
	for _, scale := range []int{1, 10} {
		show("Home", "%d runs, a sweep of %d trials, a log of %d MB", 100*scale, 50*scale, 200*scale)
		commands(b, scale)
	}
}

func commands(b *testing.B, scale int) {
	u := user.New(b)
	defer u.Run("server", "stop")
	u.Write(u.Config, "default_cluster: local")
	u.Write("job.yaml", fmt.Sprintf("run: yes 'iteration 1/1000 | loss 2.5 | elapsed time per iteration (ms) 512.0' | head -c %d || true", 200_000_000*scale))
	u.Wait(u.Start("--id", "job", "job.yaml"), run.Succeeded)
	u.Run("run", "--id", "sweep", u.Write("sweep.yaml", sweepOf(50*scale, "run: echo loss ${{ n }}\nsweep: {minimize: loss}")))
	u.Expect(1, "run", "--id", "failed", "--", "false")
	for range 100 * scale {
		u.Run("run", "--", "true")
	}
	log := filepath.Join(u.Status("job").Folder, "attempt-1", "node-0.stdout")
	measure := func(command string, before func()) {
		args := strings.Fields(strings.Replace(command, "LOG", log, 1))
		show(command, "%s", sample(5, func() float64 {
			before()
			return timed(func() {
				if err := u.Command(b.Context(), args...).Run(); err != nil {
					b.Fatalf("%s: %v", command, err)
				}
			})
		}))
	}
	for _, command := range []string{
		"version", "presets", "schema", "completion bash", "plan sweep.yaml", "plan sweep.yaml --script", "run --detach -- true",
		"list", "list --json", "list --state failed", "status job", "status sweep", "wait sweep", "logs job --tail 100", "logs job", "explain LOG",
		"results sweep", "report sweep -o report.html", "ui", "clusters", "doctor --cluster local", "clean", "server status",
	} {
		measure(command, func() {})
	}
	measure("retry failed --detach", func() { u.Expect(1, "wait", "failed") })

	u.Start("--id", "going", u.Write("going.yaml", sweepOf(50*scale, "run: sleep 600")))
	u.Await("going", "every trial to be launched", func(s run.Status) bool { return s.Counts.Running > 0 })
	measure("pause going", func() { u.Run("resume", "going") })
	measure("resume going", func() { u.Run("pause", "going") })
	measure("set going parallel=9", func() { u.Run("set", "going", "parallel=8") })
	show("cancel going", "%.2f s", timed(func() { u.Run("cancel", "going") }))
	measure("server start", func() { u.Run("server", "stop") })
	measure("server stop", func() { u.Run("server", "start") })
}
