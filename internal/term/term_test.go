package term

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/charmbracelet/x/ansi"

	"github.com/trainyard/trainyard/internal/sweep"
	"github.com/trainyard/trainyard/run"
	"github.com/trainyard/trainyard/spec"
)

var noon = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

func screen(width int) (*Screen, *strings.Builder) {
	var text strings.Builder
	return &Screen{Writer: &text, Width: width, Now: func() time.Time { return noon.Add(3 * time.Hour) }}, &text
}

func TestStatusTellsTheStory(t *testing.T) {
	s, got := screen(60)
	s.Status(run.Status{
		ID: "llama", Cluster: "h100", State: run.Queued, Reason: "Resources", Started: noon,
		Excluded: []run.Exclusion{{Node: "n2", Class: run.GPUFault, Until: noon.Add(8 * time.Hour)}, {Node: "expired", Until: noon}},
		Attempts: []run.Attempt{
			{
				Number: 1, BackendID: "12", State: run.Failed, Class: run.GPUFault, Nodes: []string{"n1", "n2"},
				Evidence:  "\x1b[2JRuntimeError: CUDA error: uncorrectable ECC error encountered",
				Submitted: noon, Started: noon.Add(90 * time.Second), Ended: noon.Add(2 * time.Hour),
			},
			{Number: 2, BackendID: "13", State: run.Queued, Submitted: noon.Add(2 * time.Hour)},
		},
	}, "")
	want := `● llama queued on h100, started 3h ago
  Why       Resources
  Avoiding  n2 (gpu-fault, for 5h more)

Attempt 1 failed (gpu-fault)
  Where     job 12 on n1, n2
  Time      queued 1m30s, ran 1h59m
  Evidence  \x1b[2JRuntimeError: CUDA error: uncorrectable
            ECC error encountered

Attempt 2 queued
  Where     job 13
  Time      queued 1h
`
	if got.String() != want {
		t.Errorf("got:\n%s", got)
	}
}

func TestProseIsWrappedOnlyOnATerminal(t *testing.T) {
	for width, want := range map[int]string{0: "the campaign has too many trials\n", 20: "the campaign has too\nmany trials\n"} {
		s, got := screen(width)
		if s.Prose("the campaign has %s trials", "too many"); got.String() != want {
			t.Errorf("at width %d: %q", width, got)
		}
	}
}

func TestCampaignView(t *testing.T) {
	status := run.Status{
		ID: "c", State: run.Running, Started: noon, Goal: run.Goal{Metric: "loss"},
		Counts:   &run.Counts{Total: 40, Succeeded: 9, Failed: 1, Running: 4, Pending: 26},
		Best:     &run.Status{ID: "c/3", Metrics: run.Metrics{"loss": 0.5}, Axes: []string{"lr"}, Params: map[string]string{"lr": "1e-4", "fixed": "1"}},
		Failures: []run.Failure{{ID: "c/2", Class: run.CUDAOutOfMemory, Reason: strings.Repeat("long ", 40)}},
	}
	for _, width := range []int{0, 80} {
		s, got := screen(width)
		live := &Live{Screen: s}
		live.Show(status)
		first := got.String()
		for _, part := range []string{"10/40", "about 9h left", "9 succeeded, 1 failed, 4 running", "c/3: loss 0.5 with lr=1e-4", "c/2 (cuda-oom)"} {
			if !strings.Contains(first, part) {
				t.Errorf("%q is missing from:\n%s", part, first)
			}
		}
		if live.Show(status); got.String() != first || strings.Contains(first, "█") != (width > 0) {
			t.Errorf("at width %d:\n%s", width, got)
		}
		for line := range strings.Lines(first) {
			if width > 0 && ansi.StringWidth(line) >= width {
				t.Errorf("too wide to redraw: %q", line)
			}
		}
	}
}

func TestPlanGivesEachReasonOnce(t *testing.T) {
	file := filepath.Join(t.TempDir(), "job.yaml")
	err := os.WriteFile(file, []byte(`run: x
params:
  trainer.strategy:
    virtual_pipeline_model_parallel_size: [null, 2]
    tensor_model_parallel_size: [1, 16]
  train.micro_batch_size: [1]
  eval.micro_batch_size: [1, 3]
constraints:
  - check: trainer.strategy.tensor_model_parallel_size <= 8
    message: tensor parallelism must stay within a node
  - eval.micro_batch_size < 3`), 0o600)
	if err != nil {
		t.Fatal(err)
	}
	local := func(string) (*spec.Cluster, error) {
		return &spec.Cluster{Name: "local", Backend: spec.BackendLocal}, nil
	}
	template, err := spec.Load(spec.Options{File: file, Lookup: local})
	if err != nil {
		t.Fatal(err)
	}
	plan, err := sweep.NewPlan(template)
	if err != nil {
		t.Fatal(err)
	}
	s, got := screen(80)
	s.Plan(template, plan, false)
	want := `job on local: 2 trials of 1 node
  Sweeps    trainer.strategy.virtual_pipeline_model_parallel_size: null, 2
  Sweeps    trainer.strategy.tensor_model_parallel_size: 1, 16
  Sweeps    train.micro_batch_size: 1
  Sweeps    eval.micro_batch_size: 1, 3
  Points    8, of which 2 are accepted and 6 rejected

TRIAL  virtual_pipelin…  tensor_model_pa…  train.micro_bat…  eval.micro_batc…
1      -                 1                 1                 1
2      2                 1                 1                 1

  Rejected  4 points, as in: tensor parallelism must stay within a node
            (trainer.strategy.tensor_model_parallel_size=16)
TRIAL  virtual_pipelin…  tensor_model_pa…  train.micro_bat…  eval.micro_batc…
✗      -                 16                1                 1
✗      -                 16                1                 3
✗      2                 16                1                 1
✗      2                 16                1                 3

  Rejected  2 points, as in: needs eval.micro_batch_size < 3
            (eval.micro_batch_size=3)
TRIAL  virtual_pipelin…  tensor_model_pa…  train.micro_bat…  eval.micro_batc…
✗      -                 1                 1                 3
✗      2                 1                 1                 3
`
	if got.String() != want {
		t.Errorf("got:\n%s", got)
	}
}
