package ledger

import (
	"slices"
	"strings"
	"testing"

	workflowpb "go.temporal.io/api/workflow/v1"
	"go.temporal.io/api/workflowservice/v1"
)

func TestPagesGrowUntilTheyAreLarge(t *testing.T) {
	for _, c := range []struct{ runs, bytes, least, most int }{
		{runs: 0, least: 1, most: 2},
		{runs: 500, bytes: 1000, least: 1000, most: 1000},
		{runs: 4000, bytes: 1000, least: 4000, most: 4194},
		{runs: 500, bytes: 20_000, least: 200, most: 209},
		{runs: 1, bytes: 5 << 20, least: 1, most: 1},
	} {
		info := &workflowpb.WorkflowExecutionInfo{TaskQueue: strings.Repeat("x", c.bytes)}
		got := nextPage(&workflowservice.ListWorkflowExecutionsResponse{
			Executions: slices.Repeat([]*workflowpb.WorkflowExecutionInfo{info}, c.runs), NextPageToken: []byte("more"),
		})
		if got < c.least || got > c.most {
			t.Errorf("after %d runs of %d bytes: %d, want %d to %d", c.runs, c.bytes, got, c.least, c.most)
		}
	}
}
