package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	sdklog "go.temporal.io/sdk/log"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"
	"go.uber.org/zap"

	"github.com/trainyard/trainyard/internal/testlab"
)

// TestMain is also the server: `BINARY serve VERSION ATTRIBUTE...`.
func TestMain(m *testing.M) {
	if len(os.Args) < 3 || os.Args[1] != "serve" {
		m.Run()
		return
	}
	if os.Remove("squat") == nil {
		go squat("server")
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	err := Serve(ctx, options(os.Getenv("TRAINYARD_HOME"), os.Args[2], os.Args[3:]...), zap.Must(zap.NewProduction()), work)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// squat takes the frontend's port as soon as it has been chosen, and keeps it.
func squat(f folder) {
	for ; ; time.Sleep(time.Millisecond) {
		if p := (ports{}); f.read(portsFile, &p) == nil {
			if listener, err := net.Listen("tcp", address(p.Frontend)); err == nil {
				_, _ = listener.Accept()
				return
			}
		}
	}
}

// options describes a binary. Versions that sort later were built later.
func options(home, version string, attributes ...string) Options {
	self, _ := os.Executable()
	return Options{
		Home: home, Version: version, Built: time.Unix(int64(version[0]), 0), Attributes: attributes,
		Command: append([]string{self, "serve", version}, attributes...),
	}
}

// work runs a worker. Files in the home make it fail, start a child, or answer with an error.
func work(ctx context.Context, self Info, reload <-chan chan<- error) error {
	if cause, err := os.ReadFile("fail"); err == nil {
		return errors.New(string(cause))
	}
	if _, err := os.Stat("child"); err == nil {
		if err := exec.Command("bash", "-c", "while [ -e child ]; do sleep 0.1; done").Start(); err != nil {
			return err
		}
	}
	c, err := dial(self)
	if err != nil {
		return err
	}
	defer c.Close()
	worker.SetBinaryChecksum(self.Version)
	w := worker.New(c, "test", worker.Options{})
	w.RegisterWorkflow(waitForSignal)
	if err := w.Start(); err != nil {
		return err
	}
	defer w.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case answer := <-reload:
			if cause, err := os.ReadFile("answer"); err == nil {
				answer <- errors.New(string(cause))
			} else {
				answer <- nil
			}
		}
	}
}

func waitForSignal(ctx workflow.Context) error {
	workflow.GetVersion(ctx, "patch", workflow.DefaultVersion, 1)
	signals := workflow.GetSignalChannel(ctx, "end")
	return workflow.Await(ctx, func() bool { return signals.Len() > 0 })
}

func dial(info Info) (client.Client, error) {
	keys, err := info.TLS()
	if err != nil {
		return nil, err
	}
	return client.Dial(client.Options{
		HostPort: info.Address, Namespace: Namespace, ConnectionOptions: client.ConnectionOptions{TLS: keys},
		Logger: sdklog.NewStructuredLogger(slog.New(slog.DiscardHandler)),
	})
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("want an error with %q, got %v", part, err)
		}
	}
}

// newHome has an awkward name, and no server when the test ends.
func newHome(t *testing.T) string {
	home := filepath.Join(t.TempDir(), "my h?me #1 100%")
	t.Cleanup(func() { _ = Stop(context.Background(), home) })
	return home
}

func leave(t *testing.T, home, name, content string) {
	t.Helper()
	check(t, errors.Join(os.MkdirAll(filepath.Dir(filepath.Join(home, name)), 0o700), os.WriteFile(filepath.Join(home, name), []byte(content), 0o600)))
}

func ensure(t *testing.T, o Options) (Info, client.Client) {
	t.Helper()
	info, err := Ensure(t.Context(), o)
	check(t, err)
	c, err := dial(info)
	check(t, err)
	t.Cleanup(c.Close)
	return info, c
}

func kill(t *testing.T, info Info) {
	t.Helper()
	check(t, syscall.Kill(info.PID, syscall.SIGKILL))
	awaitExit(t, info)
}

func awaitExit(t *testing.T, info Info) {
	t.Helper()
	testlab.Eventually(t, "the server to end", time.Minute, func() bool { return syscall.Kill(info.PID, 0) != nil })
}

// begin starts a workflow whose attributes all have its id as their value, and waits until it is listed.
func begin(t *testing.T, c client.Client, id string, attributes ...string) {
	t.Helper()
	var values []temporal.SearchAttributeUpdate
	// The worker sets this attribute, which is found through a full-text table.
	query := fmt.Sprintf("WorkflowId = %q AND TemporalChangeVersion = 'patch-1'", id)
	for _, name := range attributes {
		values = append(values, temporal.NewSearchAttributeKeyKeyword(name).ValueSet(id))
		query += fmt.Sprintf(" AND %s = %q", name, id)
	}
	_, err := c.ExecuteWorkflow(t.Context(), client.StartWorkflowOptions{
		ID: id, TaskQueue: "test", TypedSearchAttributes: temporal.NewSearchAttributes(values...),
	}, waitForSignal)
	check(t, err)
	awaitListed(t, c, query)
}

func finish(t *testing.T, c client.Client, id string) {
	t.Helper()
	check(t, c.SignalWorkflow(t.Context(), id, "", "end", nil))
	awaitListed(t, c, fmt.Sprintf("WorkflowId = %q AND ExecutionStatus = 'Completed'", id))
}

func awaitListed(t *testing.T, c client.Client, query string) {
	t.Helper()
	testlab.Eventually(t, query, time.Minute, func() bool {
		list, err := c.ListWorkflow(t.Context(), &workflowservice.ListWorkflowExecutionsRequest{Query: query})
		check(t, err)
		return len(list.Executions) == 1
	})
}
