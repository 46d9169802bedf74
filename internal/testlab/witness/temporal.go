package witness

import (
	"bytes"
	"log/slog"
	"os/exec"
	"strings"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/contrib/envconfig"
	"go.temporal.io/sdk/log"

	"github.com/trainyard/trainyard/internal/testlab"
)

// Temporal runs the `temporal` CLI against the embedded server, as `server env` says to.
func (w *Witness) Temporal(args ...string) {
	w.t.Helper()
	w.inServerEnv(append([]string{testlab.Program(w.t, "temporal")}, args...)...)
}

func (w *Witness) inServerEnv(command ...string) string {
	w.t.Helper()
	cmd := exec.Command("bash", append([]string{"-c", w.Run("server", "env") + `exec "$@"`, "bash"}, command...)...)
	var stderr bytes.Buffer
	cmd.Env, cmd.Stderr = w.Env, &stderr
	out, err := cmd.Output()
	if err != nil {
		w.t.Fatalf("%s: %v\n%s", strings.Join(command, " "), err, &stderr)
	}
	return string(out)
}

// Dial connects to the embedded server, until the test ends. Dial again after a restart:
// another test's server can take the port meanwhile.
func (w *Witness) Dial() client.Client {
	w.t.Helper()
	options, err := envconfig.LoadClientOptions(envconfig.LoadClientOptionsRequest{
		DisableFile: true, EnvLookup: environment(strings.Split(w.inServerEnv("env"), "\n")),
	})
	if err != nil {
		w.t.Fatal(err)
	}
	options.Logger = log.NewStructuredLogger(slog.New(slog.DiscardHandler))
	connection, err := client.Dial(options)
	if err != nil {
		w.t.Fatal(err)
	}
	w.t.Cleanup(connection.Close)
	return connection
}

type environment []string

func (e environment) Environ() []string { return e }

func (e environment) LookupEnv(name string) (string, bool) {
	for _, entry := range e {
		if value, found := strings.CutPrefix(entry, name+"="); found {
			return value, true
		}
	}
	return "", false
}

// Age sends a campaign commands that change nothing, until its history has this many events or it has continued as new.
// It returns the workflow run that it aged.
func (w *Witness) Age(temporal client.Client, id string, events int64) (runID string) {
	w.t.Helper()
	for {
		described, err := temporal.DescribeWorkflowExecution(w.t.Context(), id, runID)
		if err != nil {
			w.t.Fatal(err)
		}
		info := described.GetWorkflowExecutionInfo()
		if runID = info.GetExecution().GetRunId(); info.GetHistoryLength() >= events || info.GetCloseTime() != nil {
			return runID
		}
		if err := temporal.SignalWorkflow(w.t.Context(), id, "", "command", struct{}{}); err != nil {
			w.t.Fatal(err)
		}
	}
}
