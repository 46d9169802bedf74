package campaigns

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"flag"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	commonpb "go.temporal.io/api/common/v1"
	enumspb "go.temporal.io/api/enums/v1"
	historypb "go.temporal.io/api/history/v1"
	"go.temporal.io/api/proxy"
	"go.temporal.io/api/temporalproto"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"

	"github.com/trainyard/trainyard/internal/testlab"
	"github.com/trainyard/trainyard/internal/testlab/witness"
	"github.com/trainyard/trainyard/run"
)

var record = flag.String("record", "", "record histories for the replay test, into this `folder` of workflows/testdata")

// TestRecordHistories uses a team's Temporal, since only that has the Cluster workflow.
func TestRecordHistories(t *testing.T) {
	if *record == "" {
		t.Skip("this is a tool: see workflows/testdata/README.md")
	}
	address, w := testlab.Temporal(t), witness.New(t, "")
	w.Env = append(w.Env, "TEMPORAL_ADDRESS="+address, "PATH=/usr/bin:/bin")
	ctx, stop := context.WithCancel(t.Context())
	worker := w.Command(ctx, "worker", "--cluster", "lab")
	if err := worker.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() {
		stop()
		_ = worker.Wait() // it is killed
	}()
	temporal, err := client.Dial(client.Options{HostPort: address})
	if err != nil {
		t.Fatal(err)
	}
	defer temporal.Close()
	save := func(name, id, runID string) { saveHistory(t, temporal, name, id, runID) }
	w.Until("the worker", func() bool { return w.Try("run", "--", "true").Code == 0 })
	save("cluster", "cluster:lab", "")

	w.Wait(w.Launch("notify: [notes]\nrun: 'true'", "--id", "success"), run.Succeeded)
	save("job-success", "success", "")
	var notices *workflowservice.ListWorkflowExecutionsResponse
	w.Until("the notice", func() bool {
		notices, _ = temporal.ListWorkflow(ctx, &workflowservice.ListWorkflowExecutionsRequest{Query: "WorkflowType = 'Notice' AND ExecutionStatus = 'Completed'"})
		return len(notices.GetExecutions()) > 0
	})
	save("notice", notices.Executions[0].Execution.WorkflowId, "")

	const flaky = "retry: {failures: 1, backoff: 10ms}\nrun: sleep 0.1; ((TRAINYARD_ATTEMPT > 1))"
	w.Wait(w.Launch("notify: [notes]\n"+flaky, "--id", "retry"), run.Succeeded)
	save("job-retry", "retry", "")

	w.Await(w.Launch("run: gate never", "--id", "cancel"), "the start", func(s run.Status) bool { return s.State == run.Running })
	w.Run("cancel", "cancel")
	save("job-cancel", "cancel", "")

	w.Wait(w.Launch(sweepOf(2, "resources: {gpus: 1, time: 1h}\nsweep: {budget: {gpu_hours: 2}}\n"+flaky), "--id", "budget"), run.Succeeded)
	save("campaign-budget", "budget", "")
	save("trial-1", "budget/1", "")
	save("trial-2", "budget/2", "")
	w.Run("retry", "budget")
	save("campaign-retry", "budget", "")

	w.AwaitStarts(w.Launch(sweepOf(4, "sweep: {parallel: 1}\nrun: ((N == 1)) || gate never"), "--id", "long"), 2)
	w.Run("pause", "long")
	w.Run("set", "long", "parallel=2")
	w.Run("resume", "long")
	save("campaign-continue-as-new", "long", w.Age(temporal, "long", math.MaxInt64))
	w.Run("cancel", "long")
	save("campaign-cancel", "long", "")

	// The cancel comes while the wave's workflows are starting, so the last is given its outcome.
	w.AwaitStarts(w.Launch(sweepOf(1000, "sweep: {parallel: 1000}\nrun: gate never"), "--id", "wave"), 1)
	w.Run("cancel", "wave")
	save("campaign-cancel-in-launch", "wave", "")
	save("trial-ended-early", "wave/1000", "")

	w.Wait(w.Launch(sweepOf(5, `
metrics: {loss: 'loss=(\S+)'}
sweep: {minimize: loss, target: 1, parallel: 2}
run: ((N > 1)) || gate never; echo loss=0
`), "--id", "target"), run.Succeeded)
	save("campaign-halt", "target", "")
}

func saveHistory(t *testing.T, temporal client.Client, name, id, runID string) {
	t.Helper()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(name, ": ", err)
		}
	}
	history := new(historypb.History)
	for events := temporal.GetWorkflowHistory(t.Context(), id, runID, false, enumspb.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT); events.HasNext(); {
		event, err := events.Next()
		must(err)
		history.Events = append(history.Events, event)
	}
	host, err := os.Hostname()
	must(err)
	hosts := regexp.MustCompile(`\b` + regexp.QuoteMeta(host) + `([@:"])`)
	folder := []byte(filepath.Dir(t.TempDir()))
	scrub := func(text []byte) []byte {
		return hosts.ReplaceAll(bytes.ReplaceAll(text, folder, []byte("/lab")), []byte("host$1"))
	}
	// In JSON a payload is base64, so those are scrubbed first.
	must(proxy.VisitPayloads(t.Context(), history, proxy.VisitPayloadsOptions{
		Visitor: func(_ *proxy.VisitPayloadsContext, payloads []*commonpb.Payload) ([]*commonpb.Payload, error) {
			for _, payload := range payloads {
				payload.Data = scrub(payload.Data)
			}
			return payloads, nil
		},
	}))
	text, err := temporalproto.CustomJSONMarshalOptions{}.Marshal(history)
	must(err)
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	_, err = packer.Write(scrub(text))
	dir := filepath.Join("..", "..", "workflows", "testdata", *record)
	must(errors.Join(err, packer.Close(), os.MkdirAll(dir, 0o755)))
	must(os.WriteFile(filepath.Join(dir, name+".json.gz"), packed.Bytes(), 0o644))
}
