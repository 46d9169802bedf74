package workflows

import (
	"compress/gzip"
	"log/slog"
	"os"
	"path"
	"path/filepath"
	"reflect"
	"runtime"
	"strings"
	"testing"

	historypb "go.temporal.io/api/history/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/worker"
)

// names is a registry that only notes what is registered.
type names map[string]bool

func (n names) RegisterWorkflow(workflow any) {
	n[strings.TrimPrefix(path.Ext(runtime.FuncForPC(reflect.ValueOf(workflow).Pointer()).Name()), ".")] = true
}

// A history that stops replaying stands for users' runs that an upgrade would break. See testdata/README.md.
func TestRecordedHistoriesReplay(t *testing.T) {
	replayer, err := worker.NewWorkflowReplayerWithOptions(worker.WorkflowReplayerOptions{DisableDeadlockDetection: true})
	if err != nil {
		t.Fatal(err)
	}
	unrecorded := names{}
	Register(replayer)
	Register(unrecorded)
	files, _ := filepath.Glob("testdata/*/*.json.gz") // fails only on a bad pattern
	for _, file := range files {
		history := readHistory(t, file)
		delete(unrecorded, history.Events[0].GetWorkflowExecutionStartedEventAttributes().GetWorkflowType().GetName())
		if err := replayer.ReplayWorkflowHistory(log.NewStructuredLogger(slog.New(slog.DiscardHandler)), history); err != nil {
			t.Errorf("%s: %v", file, err)
		}
	}
	for name := range unrecorded {
		t.Errorf("the workflow %s has no recorded history", name)
	}
}

func readHistory(t *testing.T, name string) *historypb.History {
	t.Helper()
	file, err := os.Open(name)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = file.Close() }()
	text, err := gzip.NewReader(file)
	if err != nil {
		t.Fatal(err)
	}
	history, err := client.HistoryFromJSON(text, client.HistoryJSONOptions{})
	if err != nil {
		t.Fatal(err)
	}
	return history
}
