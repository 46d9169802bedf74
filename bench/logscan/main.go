// Command logscan measures how fast logs are judged on one core, with every built-in rule on.
//
// It writes each log to a temporary folder, with the root cause in the middle and its fallout at the
// end, and checks the verdict. The logs are synthetic, in the formats of Megatron, NeMo, NCCL and tqdm.
package main

import (
	"bufio"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/trainyard/trainyard/internal/verdict"
	"github.com/trainyard/trainyard/run"
	"github.com/trainyard/trainyard/spec"
)

const (
	megabyte = 1_000_000
	cause    = "[rank5]: torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB."
	fallout  = "[rank0]:[E302 10:00:12.1 ProcessGroupNCCL.cpp:616] [Rank 0] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=812)"
)

// A writer prints the ith line of a log, with its ending.
type writer func(w io.Writer, i int, random *rand.Rand) (int, error)

type scenario struct {
	name, newline string
	megabytes     int
	line          writer
	judge         func(io.Reader) (verdict.Verdict, error)
}

func main() {
	logSize := flag.Int("log", 2000, "size of the training log, in MB")
	barSize := flag.Int("bars", 50, "size of the log of progress bars, in MB")
	flag.Parse()
	runtime.GOMAXPROCS(1)

	fmt.Println("| Log | MB | MB/s of CPU time | MB/s of wall time | Peak memory so far, MB |\n|---|--:|--:|--:|--:|")
	for _, s := range []scenario{
		{"Megatron, NeMo and NCCL lines, some coloured", "\n", *logSize, trainingLine, explain},
		{"Progress bars with no newline", "\r", *barSize, bar, explain},
		{"One endless line", " ", *barSize, dots, explain},
		{"The first, with 2 markers and 2 metrics", "\n", *logSize / 4, trainingLine, judgeWithMetrics},
	} {
		if err := s.measure(); err != nil {
			log.Fatalf("%s: %v", s.name, err)
		}
	}
}

func (s scenario) measure() (err error) {
	dir, err := os.MkdirTemp("", "trainyard-bench-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	file, err := os.Create(filepath.Join(dir, "log"))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	size, err := s.write(file)
	if err != nil {
		return err
	}

	cpuBefore, _ := usage()
	start := time.Now()
	v, err := s.judge(io.NewSectionReader(file, 0, int64(size)))
	wall := time.Since(start)
	cpu, peak := usage()
	if err != nil {
		return err
	}
	if v.Class != run.CUDAOutOfMemory {
		return fmt.Errorf("wrong verdict: %+v", v)
	}
	mb := float64(size) / megabyte
	fmt.Printf("| %s | %.0f | %.0f | %.0f | %d |\n", s.name, mb, mb/(cpu-cpuBefore).Seconds(), mb/wall.Seconds(), peak/megabyte)
	return nil
}

func (s scenario) write(file io.Writer) (size int, err error) {
	w, random, i := bufio.NewWriterSize(file, 1<<20), rand.New(rand.NewPCG(1, 1)), 0
	for half, event := range []string{cause, fallout} {
		// The buffer keeps its first error for Flush.
		for ; size < (half+1)*s.megabytes*megabyte/2; i++ {
			n, err := s.line(w, i, random)
			if size += n; err != nil {
				return 0, err
			}
		}
		n, _ := w.WriteString(s.newline + event + s.newline)
		size += n
	}
	return size, w.Flush()
}

func explain(log io.Reader) (verdict.Verdict, error) { return verdict.Explain(log, nil) }

func judgeWithMetrics(log io.Reader) (verdict.Verdict, error) {
	reader, err := verdict.NewReader(&spec.Job{
		Success:    spec.Success{Stdout: []string{`max_steps=\d+. reached`}},
		Checkpoint: &spec.Checkpoint{Marker: "successfully saved checkpoint"},
		Metrics: map[string]spec.Metric{
			"loss":      {Pattern: `\breduced_train_loss[:=] *(\S+)`},
			"step_time": {Pattern: `train_step_timing in s[:=] *(\S+)`, Reduce: spec.Mean},
		},
	}, nil)
	if err != nil {
		return verdict.Verdict{}, err
	}
	_, err = io.Copy(reader.Writer(verdict.Stdout, 0), log)
	return verdict.Judge(verdict.Evidence{End: verdict.Exited, ExitCode: new(1), Findings: reader.Findings(nil)}), err
}

func trainingLine(w io.Writer, i int, random *rand.Rand) (int, error) {
	loss, rank := 2+random.Float64(), random.IntN(512)
	switch kind := random.IntN(100); {
	case kind < 25:
		return fmt.Fprintf(w, " [2025-03-02 10:%02d:%02d] iteration %8d/ 9000000 | consumed samples: %12d | elapsed time per iteration (ms): %.1f | learning rate: %.6E | global batch size:  1024 | lm loss: %.6E | loss scale: 1.0 | grad norm: %.3f | number of skipped iterations:   0 | number of nan iterations:   0 |\n",
			i/60%60, i%60, i, i*1024, 1000*loss, loss/1e4, loss, loss/3)
	case kind < 50:
		return fmt.Fprintf(w, "Training epoch 0, iteration %d/8999999 | lr: %.3e | global_batch_size: 128 | global_step: %d | reduced_train_loss: %.3f | train_step_timing in s: %.2f | consumed_samples: %d\n",
			i, loss/1e4, i, loss, 4*loss, i*128)
	case kind < 75:
		return fmt.Fprintf(w, "gpu-%03d:%d:%d [%d] NCCL INFO Channel %02d/0 : %d[%d] -> %d[%d] [send] via NET/IB/%d/GDRDMA comm %#x\n",
			rank/8, 4000+rank, 5000+rank, rank%8, i%32, rank, rank%8, rank+8, rank%8, rank%8, random.Uint64()>>16)
	case kind < 95:
		return fmt.Fprintf(w, "[rank%d]: \x1b[32m2025-03-02 10:%02d:%02d\x1b[0m | \x1b[1mINFO\x1b[0m | \x1b[36mtrainer\x1b[0m - step %d loss %.4f, CUDA memory allocated %.1f GiB, error rate %.3f\n",
			rank, i/60%60, i%60, i, loss, 25*loss, loss/10)
	case kind < 98:
		return fmt.Fprintf(w, "[NeMo W 2025-03-02 10:00:12 nemo_logging:405] /opt/venv/lib/python3.12/site-packages/torch/utils/checkpoint.py:%d: FutureWarning: `torch.cpu.amp.autocast(args...)` is deprecated.\n", rank)
	case kind < 99:
		return fmt.Fprintf(w, "%3d: TORCH_NCCL_HEARTBEAT_TIMEOUT_SEC=1800 TORCH_NCCL_ASYNC_ERROR_HANDLING=1 NCCL_IB_TIMEOUT=22\n", rank)
	}
	return fmt.Fprintf(w, "  successfully saved checkpoint from iteration %7d to /lustre/ckpt/llama\n", i)
}

func bar(w io.Writer, i int, random *rand.Rand) (int, error) {
	percent := i / 50 % 100
	return fmt.Fprintf(w, "\rEpoch %d: %3d%%|%s%s| %d/5000 [12:%02d<30:%02d, %.2fit/s, loss=%.3f]",
		i/5000, percent, strings.Repeat("█", percent/4), strings.Repeat(" ", 25-percent/4), i%5000, i%60, 59-i%60, 3+random.Float64(), 2+random.Float64())
}

func dots(w io.Writer, i int, _ *rand.Rand) (int, error) { return fmt.Fprintf(w, "........%d", i) }

// usage gives this process's CPU time and its peak memory in bytes.
func usage() (cpu time.Duration, peak int64) {
	var u syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &u) // fails only on a bad argument
	if peak = u.Maxrss; runtime.GOOS != "darwin" {
		peak *= 1024
	}
	return time.Duration(u.Utime.Nano() + u.Stime.Nano()), peak
}
