// Package bench measures the whole product through its CLI, side by side with bare Slurm and submitit.
// Run it with bench/run on an idle machine. Each benchmark prints its figures, and asserts only that the work was done.
package bench

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/trainyard/trainyard/internal/testlab"
	"github.com/trainyard/trainyard/internal/testlab/user"
)

func init() { user.Patience = 3 * time.Hour }

func show(what, format string, args ...any) {
	fmt.Printf("| %s | %s |\n", what, fmt.Sprintf(format, args...))
}

func timed(work func()) float64 {
	began := time.Now()
	work()
	return time.Since(began).Seconds()
}

// sample gives the median and the worst of n measurements.
func sample(n int, measure func() float64) string {
	values := make([]float64, n)
	for i := range values {
		values[i] = measure()
	}
	slices.Sort(values)
	return fmt.Sprintf("%.2f s (worst of %d: %.2f s)", values[n/2], n, values[n-1])
}

func read(b *testing.B, path string) string {
	b.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		b.Fatal(err)
	}
	return string(data)
}

// cpu is the seconds of CPU that a process has used. With children, those that it has waited for count too.
func cpu(b *testing.B, pid int, children bool) (seconds float64) {
	_, stat, _ := strings.Cut(read(b, fmt.Sprintf("/proc/%d/stat", pid)), ") ")
	fields := strings.Fields(stat)[11:13]
	if children {
		fields = fields[:4]
	}
	for _, field := range fields {
		ticks, _ := strconv.ParseFloat(field, 64)
		seconds += ticks / 100
	}
	return seconds
}

// memory is a field of /proc/PID/status in MiB: VmRSS for now, VmHWM for the peak.
func memory(b *testing.B, pid int, field string) int {
	_, rest, _ := strings.Cut(read(b, fmt.Sprintf("/proc/%d/status", pid)), field+":")
	kib, _ := strconv.Atoi(strings.Fields(rest)[0])
	return kib >> 10
}

// sweepOf is a campaign of n trials that each print a loss.
func sweepOf(n int, rest string) string {
	return fmt.Sprintf("params: {n: {range: [1, %d], int: true}}\nmetrics: {loss: 'loss (\\S+)'}\n%s\n", n, rest)
}

// onLab makes a user of a Slurm lab with 64 slots that nobody else uses. calls counts the runs of Slurm's programs.
func onLab(b *testing.B, extra string) (u *user.User, conf string, calls func(programs ...string) int) {
	conf, _ = testlab.PrivateSlurm(b, true, extra)
	u = user.New(b)
	shims := b.TempDir()
	log := u.Write(filepath.Join(shims, "calls"), "")
	for _, name := range []string{"sbatch", "squeue", "sacct", "scontrol", "sinfo"} {
		u.Write(filepath.Join(shims, name), fmt.Sprintf("#!/bin/sh\n[ \"$1\" = --help ] || [ \"$1\" = --version ] || echo %s >>%s\nexec %s \"$@\"\n",
			name, log, testlab.Program(b, name)))
	}
	u.Env = append(u.Env, "SLURM_CONF="+conf, "PATH="+shims+":"+os.Getenv("PATH"))
	u.Run("server", "start")
	return u, conf, func(programs ...string) (n int) {
		for _, name := range programs {
			n += strings.Count(read(b, log), name+"\n")
		}
		return n
	}
}

var queries = []string{"squeue", "sacct", "scontrol", "sinfo"}

// submitit runs a case of peer.py, which prints seconds.
func submitit(b *testing.B, conf string, args ...string) float64 {
	if os.Getenv("BENCH_PYTHON") == "" {
		b.Fatal("run the benchmarks with bench/run, which installs submitit")
	}
	peer, _ := filepath.Abs("peer.py")
	cmd := exec.Command(os.Getenv("BENCH_PYTHON"), append([]string{peer}, args...)...)
	cmd.Dir, cmd.Env, cmd.Stderr = b.TempDir(), append(os.Environ(), "SLURM_CONF="+conf), os.Stderr
	out, err := cmd.Output()
	seconds, parseErr := strconv.ParseFloat(strings.TrimSpace(string(out)), 64)
	if err != nil || parseErr != nil {
		b.Fatalf("submitit: %v, %v: %s", err, parseErr, out)
	}
	return seconds
}
