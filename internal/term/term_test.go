package term

import (
	"strings"
	"testing"
	"time"

	"github.com/charmbracelet/x/ansi"

	"github.com/trainyard/trainyard/run"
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
