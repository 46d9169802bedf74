package bench

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/trainyard/trainyard/internal/testlab/user"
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

// BenchmarkCommands times the everyday commands, in a home with a hundred runs and a log of 200 MB.
func BenchmarkCommands(b *testing.B) {
	u := user.New(b)
	u.Write(u.Config, "default_cluster: local")
	u.Write("job.yaml", "run: yes 'iteration 1/1000 | loss 2.5 | elapsed time per iteration (ms) 512.0' | head -c 200000000 || true")
	u.Wait(u.Start("--id", "job", "job.yaml"), "succeeded")
	u.Run("run", "--id", "sweep", u.Write("sweep.yaml", sweepOf(50, "run: echo loss ${{ n }}\nsweep: {minimize: loss}")))
	for range 100 {
		u.Run("run", "--", "true")
	}
	log := filepath.Join(u.Status("job").Folder, "attempt-1", "node-0.stdout")
	for _, command := range []string{
		"version", "plan sweep.yaml", "run --detach -- true", "list", "list --json", "status job", "status sweep", "wait sweep",
		"logs job --tail 100", "logs job", "explain LOG", "results sweep", "report sweep -o report.html", "ui", "clusters", "clean", "schema",
	} {
		args := strings.Fields(strings.Replace(command, "LOG", log, 1))
		show(command, "%s", sample(5, func() float64 {
			return timed(func() {
				if err := u.Command(b.Context(), args...).Run(); err != nil {
					b.Fatalf("%s: %v", command, err)
				}
			})
		}))
	}
}
