package slurm

import (
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/trainyard/trainyard/internal/backend"
	"github.com/trainyard/trainyard/spec"
)

func describe(r row) string {
	s := r.status()
	code := "-"
	if s.ExitCode != nil {
		code = fmt.Sprint(*s.ExitCode)
	}
	return fmt.Sprintf("%s %s %s %s %s %v %s", r.name, s.ID, []string{"absent", "uncertain", "queued", "running", "ended"}[s.Phase], s.End, code, s.Nodes, s.Detail)
}

const squeueSample = `12|N/A|FAILED|768|100|160|N/A|n[1-2]|a|NonZeroExitCode
13|N/A|RUNNING|0|100|N/A|N/A|n3|a name with
a line break|None
14|N/A|FAILED|9|100|160|N/A|n1|b|JobLaunchFailure
15|N/A|FAILED|3:0|100|160|N/A|n1|c|NonZeroExitCode
16|N/A|EXPEDITING|0|100|N/A|N/A|n1|d|None
17|N/A|TIMEOUT|0|100|160|N/A|n1|e|TimeLimit
19|3-4,20%2|PENDING|0|N/A|N/A|N/A||f|ReqNodeNotAvail, May be reserved|x
19|1|COMPLETING|0|100|160|N/A|n4|f|None
`

const sacctSample = `12|CANCELLED by 1234|0:0|100|160|n1|a
19_[5-6]|CANCELLED by 0|0:0|None|160|None assigned|f
21|FAILED|0:53|100|100|n1|g
22|COMPLETED|0:0|100|160|n1|h
`

func TestRows(t *testing.T) {
	var got []string
	for _, r := range slices.Concat(slices.Collect(parseSqueue(squeueSample)), slices.Collect(parseSacct(sacctSample))) {
		got = append(got, describe(r))
	}
	want := []string{
		"a 12 ended exited 3 [n1 n2] FAILED",
		"b 14 ended exited 137 [n1] FAILED",
		"c 15 ended exited 3 [n1] FAILED",
		"d 16 running  - [n1] ",
		"e 17 ended time-limit - [n1] TIMEOUT",
		"f 19_3 queued  - [] ReqNodeNotAvail, May be reserved|x",
		"f 19_4 queued  - [] ReqNodeNotAvail, May be reserved|x",
		"f 19_20 queued  - [] ReqNodeNotAvail, May be reserved|x",
		"f 19_1 running  - [n4] ",
		"a 12 ended cancelled - [n1] CANCELLED by 1234",
		"f 19_5 ended cancelled - [] CANCELLED by 0",
		"f 19_6 ended cancelled - [] CANCELLED by 0",
		"g 21 ended exited 181 [n1] FAILED",
		"h 22 ended exited 0 [n1] COMPLETED",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got:\n%s\nwant:\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

// FuzzRows checks that no text before a row hides it.
func FuzzRows(f *testing.F) {
	f.Add(squeueSample)
	f.Add(sacctSample)
	f.Fuzz(func(t *testing.T, noise string) {
		var last, lastRecord row
		for last = range parseSqueue(noise + "\n7|N/A|RUNNING|0|1|2|N/A|n1|ours|None\n") {
		}
		for lastRecord = range parseSacct(noise + "\n7|COMPLETED|0:0|1|2|n1|ours\n") {
		}
		if last.name != "ours" || lastRecord.name != "ours" {
			t.Errorf("the last rows are %+v and %+v", last, lastRecord)
		}
	})
}

func TestClassify(t *testing.T) {
	const failed = "sbatch: error: Batch job submission failed: "
	const policy = failed + "Job violates accounting/QOS policy (job submit limit, user's size and/or time limits)"
	for stderr, want := range map[string]string{
		failed + "Socket timed out on send/recv operation":                    "unknown",
		failed + "Unable to contact slurm controller (connect failure)":       "not sent",
		failed + "Resource temporarily unavailable":                           "full",
		"sbatch: error: QOSMaxSubmitJobPerUserLimit\n" + policy:               "full",
		"sbatch: error: AssocMaxSubmitJobLimit\n" + policy:                    "full",
		"sbatch: error: QOSMaxWallDurationPerJobLimit\n" + policy:             "rejected",
		failed + "Invalid account or account/partition combination specified": "rejected",
		"please name your project":                                            "unexplained",
	} {
		err, got := classify(&commandError{stderr, exec.Command("false").Run()}), "unknown"
		switch _, rejected := errors.AsType[*backend.Rejection](err); {
		case rejected:
			got = "rejected"
		case errors.Is(err, backend.ErrFull):
			got = "full"
		case errors.Is(err, backend.ErrNotSent):
			got = "not sent"
		case errors.Is(err, backend.ErrUnexplained):
			got = "unexplained"
		}
		if got != want {
			t.Errorf("%q: %s, want %s", stderr, got, want)
		}
	}
}

func TestDirectives(t *testing.T) {
	job := &spec.Job{
		Resources: spec.Resources{Nodes: 2, Tasks: 8, GPUs: 8, GPUType: "h100", CPUs: 96, Memory: 1 << 30, Time: 25*time.Hour + time.Second},
		Slurm: spec.Slurm{Gres: true, Account: "x", Sbatch: map[string]string{
			"--exclusive": "true", "hold": "false", "mem_per_gpu": "8G", "exclude": "n9", "comment": `a "b" #c`,
		}},
	}
	got, err := directives(options(site{gpuTypes: []string{"a100", "NVIDIA_H100_80GB"}}.fit(job), []string{"n1", "n2"}))
	want := `#SBATCH --nodes=2
#SBATCH --ntasks-per-node=8
#SBATCH --gpus-per-node=NVIDIA_H100_80GB:8
#SBATCH --cpus-per-task=12
#SBATCH --time=1-01:01:00
#SBATCH --account=x
#SBATCH --comment="a \"b\" #c"
#SBATCH --exclude=n9,n1,n2
#SBATCH --exclusive
#SBATCH --mem-per-gpu=8G
`
	if got != want || err != nil {
		t.Errorf("got %v and:\n%s", err, got)
	}
	job.Slurm.Sbatch = map[string]string{"comment": "a\n#SBATCH --nodes=9"}
	if _, err := directives(options(job, nil)); err == nil {
		t.Error("a line break was accepted")
	}
}

func TestTheLaterSrunOptionWins(t *testing.T) {
	got := lastWins([]string{"--mpi=pmix", "--label", "--export", "ALL", "-l", "--mpi=pmi2", "--export=NONE"})
	if want := []string{"--label", "--export", "ALL", "-l", "--mpi=pmi2", "--export=NONE"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestArrayLimit(t *testing.T) {
	for config, want := range map[string]int{
		"MaxArraySize = 5001\nMaxJobCount = 50000\n":                          5001,
		"MaxArraySize = 1001\nMaxJobCount = 400\n":                            200,
		"MaxArraySize = 0\n":                                                  1,
		"MaxArraySize = 90000\nSchedulerParameters = a,max_array_tasks=300,b": 150,
	} {
		if got := arrayLimit(config, 1001); got != want {
			t.Errorf("%q: %d, want %d", config, got, want)
		}
	}
}
