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

// againstBare runs n trivial jobs as bare arrays and then as a campaign, and returns the campaign's seconds.
func againstBare(b *testing.B, u *user.User, conf string, n int) float64 {
	const array = 1000
	bare := timed(func() {
		for range n / array {
			testlab.SlurmCommand(b, conf, "sbatch", fmt.Sprintf("--array=0-%d", array-1), "--chdir="+b.TempDir(), "--wrap=echo loss $SLURM_ARRAY_TASK_ID")
		}
		for testlab.SlurmCommand(b, conf, "squeue", "--noheader", "--format=%i") != "" {
			time.Sleep(250 * time.Millisecond)
		}
	})
	ours, each := campaign(b, u, "trivial", n, "run: echo loss ${{ n }}")
	show(fmt.Sprintf("%d trivial jobs", n), "bare sbatch --array %.1f s, Trainyard %.1f s, %.2f×; %.1f ms of CPU each", bare, ours, ours/bare, each)
	return ours
}

// campaign gives the seconds from command to last verdict, and the server's and worker's milliseconds of CPU for each trial.
func campaign(b *testing.B, u *user.User, id string, n int, rest string) (seconds, each float64) {
	pid := u.ServerPID()
	before := cpu(b, pid, true)
	seconds = timed(func() { u.Run("run", "--id", id, u.Write("job.yaml", sweepOf(n, rest))) })
	each = (cpu(b, pid, true) - before) * 1000 / float64(n)
	succeeded(b, u, id, n)
	return seconds, each
}

func BenchmarkSlurmTrials(b *testing.B) {
	const n = 1000
	u, conf, calls := onLab(b, "")
	ours := againstBare(b, u, conf, n)
	if os.Getenv("BENCH_SKIP_PEER") == "" {
		peer := submitit(b, conf, "array", strconv.Itoa(n))
		show("The same with submitit's map_array", "%.1f s; Trainyard takes %.2f× that", peer, ours/peer)
	}

	_, each := campaign(b, u, "long", 256, "run: sleep 6; echo loss ${{ n }}")
	show("A trial that is seen to queue and to run", "%.1f ms of CPU", each)

	sbatches := calls("sbatch")
	u.Write("job.yaml", sweepOf(n, "run: sleep 600\nsweep: {parallel: 1000}"))
	seconds := timed(func() {
		u.Start("--id", "queued", "job.yaml")
		for queued(b, conf) < n {
			time.Sleep(50 * time.Millisecond)
		}
	})
	show("1,000 trials until all are queued", "%.2f s, %d sbatch calls", seconds, calls("sbatch")-sbatches)
	cancel, gone := u.Command(b.Context(), "cancel", "queued"), 0.0
	seconds = timed(func() {
		gone = timed(func() {
			for err := cancel.Start(); err == nil && queued(b, conf) > 0; {
				time.Sleep(100 * time.Millisecond)
			}
		})
		if err := cancel.Wait(); err != nil {
			b.Fatal(err)
		}
	})
	show("Cancelling them at once", "gone from Slurm in %.1f s, all recorded in %.1f s", gone, seconds)
}

func BenchmarkTenThousandOnSlurm(b *testing.B) {
	u, conf, _ := onLab(b, "MaxJobCount=30000")
	againstBare(b, u, conf, 10_000)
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
	const job = "cluster: local\nrun: echo loss ${{ n }}\nsweep: {minimize: loss}"
	small, _ := campaign(b, u, "small", 1000, job)
	large, _ := campaign(b, u, "large", 10_000, job)
	show("1,000 and 10,000 local trials", "%.1f s and %.1f s, %.1f×", small, large, large/small)
	show("Longest history", "%d events", longestHistory(b, u))
	reading(b, u, "large")
	if keep := os.Getenv("BENCH_REPORT"); keep != "" {
		u.Run("report", "large", "-o", keep)
	}
}

// reading times the commands that read a whole campaign.
func reading(b *testing.B, u *user.User, id string) {
	for _, command := range []string{"list", "status ID", "results ID", "results ID --format json", "report ID -o report.html"} {
		args := strings.Fields(strings.Replace(command, "ID", id, 1))
		show(command, "%s", sample(3, func() float64 { return timed(func() { u.Run(args...) }) }))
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
	reading(b, u, id)
}
