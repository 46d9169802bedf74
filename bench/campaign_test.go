package bench

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/trainyard/trainyard/internal/testlab"
	"github.com/trainyard/trainyard/internal/testlab/user"
	"github.com/trainyard/trainyard/run"
)

func succeeded(b *testing.B, u *user.User, id string, n int) {
	if counts := u.Status(id).Counts; counts.Succeeded != n {
		b.Fatalf("%s: %+v, want %d to succeed", id, counts, n)
	}
}

func queued(b *testing.B, conf string) int {
	return len(strings.Fields(testlab.SlurmCommand(b, conf, "squeue", "--noheader", "--array", "--format=%i")))
}

func BenchmarkSlurmTrials(b *testing.B) {
	const n = 1000
	u, conf, calls := onLab(b, "")
	bare := timed(func() {
		testlab.SlurmCommand(b, conf, "sbatch", fmt.Sprintf("--array=0-%d", n-1), "--chdir="+b.TempDir(), "--wrap=echo loss $SLURM_ARRAY_TASK_ID")
		for testlab.SlurmCommand(b, conf, "squeue", "--noheader", "--format=%i") != "" {
			time.Sleep(250 * time.Millisecond)
		}
	})
	show("1,000 trivial jobs, bare sbatch --array", "%.1f s", bare)

	pid := u.ServerPID()
	before := cpu(b, pid, true)
	ours := timed(func() { u.Run("run", "--id", "trials", u.Write("job.yaml", sweepOf(n, "run: echo loss ${{ n }}"))) })
	show("Server and worker CPU for each trial", "%.1f ms", (cpu(b, pid, true)-before)*1000/n)
	succeeded(b, u, "trials", n)
	show("1,000 trivial trials, Trainyard", "%.1f s, %.2f× bare", ours, ours/bare)

	sbatches := calls("sbatch")
	u.Write("job.yaml", sweepOf(n, "run: sleep 600\nsweep: {parallel: 1000}"))
	seconds := timed(func() {
		u.Start("--id", "queued", "job.yaml")
		for queued(b, conf) < n {
			time.Sleep(50 * time.Millisecond)
		}
	})
	show("1,000 trials until all are queued", "%.2f s, %d sbatch calls", seconds, calls("sbatch")-sbatches)
	show("Cancelling them", "%.1f s", timed(func() { u.Run("cancel", "queued") }))

	if os.Getenv("BENCH_SKIP_PEER") == "" {
		peer := submitit(b, conf, "array", strconv.Itoa(n))
		show("1,000 trivial jobs, submitit map_array", "%.1f s; Trainyard takes %.2f× that", peer, ours/peer)
	}
}

func BenchmarkWaiting(b *testing.B) {
	const n = 10_000
	u, conf, calls := onLab(b, "MaxJobCount=30000")
	gate := filepath.Join(b.TempDir(), "gate")
	u.Write("job.yaml", sweepOf(n, "sweep: {parallel: 10000}\nrun: |\n  ((${{ n }} == 1)) || exec sleep 3600\n  until [[ -e "+gate+" ]]; do sleep 0.5; done"))
	show("10,000 trials until all are queued and have workflows", "%.0f s", timed(func() {
		u.Start("--id", "waiting", "job.yaml")
		u.Await("waiting", "every trial to be submitted", func(s run.Status) bool { return s.Counts.Pending == 0 })
	}))
	if got := queued(b, conf); got != n {
		b.Fatalf("%d jobs are in the queue", got)
	}
	time.Sleep(15 * time.Second)
	pid := u.ServerPID()
	used, asked := cpu(b, pid, true), calls(queries...)
	time.Sleep(time.Minute)
	show("10,000 trials waiting, for a minute", "%d MiB (peak %d), %.1f%% of a core, %d scheduler queries",
		memory(b, pid, "VmRSS"), memory(b, pid, "VmHWM"), (cpu(b, pid, true)-used)/60*100, calls(queries...)-asked)
	show("status of those", "%s", sample(3, func() float64 { return timed(func() { u.Run("status", "waiting") }) }))

	u.KillServer()
	u.Write(gate, "")
	show("Restart after kill -9, until a trial's end is counted", "%.1f s", timed(func() {
		u.Await("waiting", "the first trial's end", func(s run.Status) bool { return s.Counts.Succeeded == 1 })
	}))
	// Cancelling would measure nothing more. The lab ends the jobs.
	u.Run("server", "stop")
	if err := os.RemoveAll(filepath.Join(u.Home, "server")); err != nil {
		b.Fatal(err)
	}
}

func BenchmarkLocalTrials(b *testing.B) {
	u := user.New(b)
	u.Run("server", "start")
	campaign := func(id string, n int) float64 {
		defer succeeded(b, u, id, n)
		u.Write("job.yaml", sweepOf(n, "cluster: local\nrun: echo loss ${{ n }}\nsweep: {minimize: loss}"))
		return timed(func() { u.Run("run", "--id", id, "job.yaml") })
	}
	small, large := campaign("small", 1000), campaign("large", 10_000)
	show("1,000 and 10,000 local trials", "%.1f s and %.1f s, %.1f×", small, large, large/small)
	show("Longest history", "%d events", longestHistory(b, u))
	for _, command := range [][]string{{"status"}, {"results"}, {"results", "--format", "json"}, {"report", "-o", "report.html"}} {
		show(strings.Join(command, " ")+" of 10,000 trials", "%s", sample(3, func() float64 { return timed(func() { u.Run(append(command, "large")...) }) }))
	}
	if keep := os.Getenv("BENCH_REPORT"); keep != "" {
		u.Run("report", "large", "-o", keep)
	}
}

// longestHistory asks the temporal CLI about every campaign run. A trial's history is a dozen events.
func longestHistory(b *testing.B, u *user.User) (longest int) {
	list := exec.Command("bash", "-c", u.Run("server", "env")+testlab.Program(b, "temporal")+` workflow list -o json -q "WorkflowType = 'Campaign'"`)
	out, err := list.Output()
	var runs []struct {
		HistoryLength int `json:",string"`
	}
	if err != nil || json.Unmarshal(out, &runs) != nil {
		b.Fatalf("list the workflows: %v\n%s", err, out)
	}
	for _, r := range runs {
		longest = max(longest, r.HistoryLength)
	}
	return longest
}

// BenchmarkHundredThousand runs one campaign on bench/instant, and shows the cost of each tenth of it.
func BenchmarkHundredThousand(b *testing.B) {
	const n = 100_000
	u := user.New(b)
	u.Write(u.Config, "clusters: {instant: {backend: local, max_jobs: 1000}}")
	instant := filepath.Join(b.TempDir(), "instant")
	if out, err := exec.Command("go", "build", "-o", instant, "./instant").CombinedOutput(); err != nil {
		b.Fatalf("%v\n%s", err, out)
	}
	server := exec.Command(instant)
	server.Env, server.Stderr = u.Env, os.Stderr
	if err := server.Start(); err != nil {
		b.Fatal(err)
	}
	go func() { _ = server.Wait() }()
	testlab.Eventually(b, "the server", time.Minute, func() bool { return u.ServerPID() != 0 })

	pid := server.Process.Pid
	id := u.Start(u.Write("job.yaml", sweepOf(n, "cluster: instant\nrun: 'true'\nsweep: {minimize: loss}")))
	for done, used := 0, cpu(b, pid, false); done < n; {
		time.Sleep(10 * time.Second)
		status := u.Status(id)
		if now := status.Counts.Ended(); now >= done+n/10 || now == n {
			spent := cpu(b, pid, false) - used
			show(fmt.Sprintf("Up to trial %d", now), "%.1f ms of CPU each, %d MiB", spent*1000/float64(now-done), memory(b, pid, "VmRSS"))
			done, used = now, used+spent
		}
	}
	u.Run("wait", id)
	succeeded(b, u, id, n)
	show("Peak memory, with the results written", "%d MiB", memory(b, pid, "VmHWM"))
	show("Longest history", "%d events", longestHistory(b, u))
}
