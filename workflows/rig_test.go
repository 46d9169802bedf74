package workflows

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"reflect"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/mock"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/testsuite"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/trainyard/trainyard/activities"
	"github.com/trainyard/trainyard/internal/ledger"
)

// rig runs one workflow with time skipped, and with stand-ins for the steps that touch a cluster.
type rig struct {
	*testsuite.TestWorkflowEnvironment
	mu     sync.Mutex
	events []string
	// memo is the state that the workflow last published.
	memo []byte
}

func newRig() *rig {
	var suite testsuite.WorkflowTestSuite
	suite.SetLogger(log.NewStructuredLogger(slog.New(slog.DiscardHandler)))
	r := &rig{TestWorkflowEnvironment: suite.NewTestWorkflowEnvironment()}
	// The defaults take a busy machine for a stuck workflow.
	r.SetWorkerOptions(worker.Options{DeadlockDetectionTimeout: time.Minute}).SetTestTimeout(time.Minute)
	Register(r)
	r.step("Judge", new(activities.Activities).Judge)
	r.step("Notify", func(context.Context, activities.Notices) error { return nil })
	return r
}

func (r *rig) step(name string, standIn any) {
	r.RegisterActivityWithOptions(standIn, activity.RegisterOptions{Name: name})
}

// keepMemo must come after the last step.
func (r *rig) keepMemo() {
	r.OnUpsertMemo(mock.Anything).Run(func(args mock.Arguments) {
		r.memo, _ = json.Marshal(args.Get(0).(map[string]any)[ledger.MemoKey])
	}).Return(nil)
}

func (r *rig) note(event string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.events = append(r.events, event)
}

func (r *rig) published(t *testing.T, state any) {
	t.Helper()
	if err := json.Unmarshal(r.memo, state); err != nil {
		t.Fatalf("the memo: %v; the workflow: %v", err, r.GetWorkflowError())
	}
}

// continued reads the input of the next run, and reports whether there is one.
func (r *rig) continued(input any) bool {
	next, ok := errors.AsType[*workflow.ContinueAsNewError](r.GetWorkflowError())
	return ok && ledger.Decode(next.Input, input)
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}
