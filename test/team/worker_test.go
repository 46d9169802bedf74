//go:build linux

package team

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/trainyard/trainyard/internal/testlab"
	"github.com/trainyard/trainyard/internal/testlab/user"
	"github.com/trainyard/trainyard/run"
)

func TestAWorkersLife(t *testing.T) {
	t.Parallel()
	address, disk := testlab.Temporal(t), t.TempDir()
	var notices atomic.Int32
	hook := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { notices.Add(1) }))
	defer hook.Close()
	operator := member(t, address)
	configure := func(root, rest string) {
		operator.Write(operator.Config, fmt.Sprintf("clusters: {box: {backend: local, root: %s, %s}}\nnotify: {hook: {webhook: '%s'}}\n", root, rest, hook.URL))
	}
	root, log := filepath.Join(disk, "root"), filepath.Join(t.TempDir(), "worker.log")
	configure(root, "max_jobs: 1")
	contains(t, operator.Expect(3, "run", "--", "true").Stderr, "no worker is serving box", "trainyard worker --cluster box")
	contains(t, operator.Expect(2, "worker", "--cluster", "bxo").Stderr, "did you mean box?")
	w := startWorker(t, operator, "--log-file", log)
	w.await("/readyz", "active")

	// With no config and no store.
	me := laptop(t, address, disk)
	me.Write("edit.txt", "a local edit")
	contains(t, me.Expect(2, "run", "--cluster", "bxo", "--", "true").Stderr, `unknown cluster "bxo"`, "did you mean box?")
	contains(t, me.Expect(1, "run", "--", "true").Stderr, "does not share your disk", "`store`")
	id := me.Start(me.Write("bare.yaml", "code: none\nrun: echo hello\n"))
	me.Wait(id, run.Succeeded)
	contains(t, me.Expect(2, "logs", id).Stderr, "has no `store`")
	contains(t, me.Run("doctor"), "--retention", "✓ channel hook", "set clusters.box.store")
	if me.Run("doctor", "--notify"); notices.Load() != 1 {
		t.Errorf("the channel got %d notices, want the one that was asked for", notices.Load())
	}
	me.Run("init")
	contains(t, read(me.Config), "default_cluster: box")

	g := gate{t, t.TempDir()}
	id = operator.Start(g.sweep(operator, "sweep", 3))
	w.await("/metrics", `trainyard_attempts{cluster="box",state="running"} 1`)

	// A mistake in the config changes nothing, and is told.
	configure(root, "max_jbos: 2")
	w.await("/metrics", `trainyard_config_valid{cluster="box"} 0`)
	testlab.Eventually(t, "doctor to tell of the mistake", user.Patience, func() bool {
		checked := me.Try("doctor")
		return checked.Code == 2 && strings.Contains(checked.Stdout, "max_jbos")
	})
	if started := g.started(); len(started) != 1 {
		t.Fatalf("trials %v have started, want one", started)
	}
	configure(root, "max_jobs: 2, secrets: {TOKEN: {env: NOT_SET}}")
	g.awaitStarts(2)
	contains(t, me.Expect(2, "doctor").Stdout, "✗ secret TOKEN", "export NOT_SET")

	// A worker that can't serve says why.
	configure(os.DevNull+"/root", "max_jobs: 2")
	operator.Await(id, "the worker's trouble", func(s run.Status) bool { return strings.Contains(s.Reason, "not a directory") })
	configure(root, "max_jobs: 2")
	w.await("/readyz", "active")

	if code := w.signal(syscall.SIGTERM); code != 0 {
		t.Errorf("a graceful stop gave the exit status %d", code)
	}
	contains(t, me.Status(id).Reason, "no worker is serving box")
	contains(t, me.Expect(3, "run", "bare.yaml").Stderr, "no worker is serving box")
	contains(t, me.Expect(3, "doctor").Stdout, "trainyard worker --cluster box")
	w.start()
	w.await("/metrics", `trainyard_attempts{cluster="box",state="pending"} 1`)

	// A worker that hangs loses the lease. When it wakes, it still holds a trial that the other has started.
	other := startWorker(t, operator)
	testlab.Must(t, w.cmd.Process.Signal(syscall.SIGSTOP))
	other.await("/readyz", "active")
	g.open(g.started()...)
	g.awaitStarts(3)
	testlab.Must(t, w.cmd.Process.Signal(syscall.SIGCONT))
	w.await("/readyz", "standing by")
	g.open(g.started()...)
	g.check(me, id, 3, 2)

	contains(t, read(log), `"msg":"serving"`, `"msg":"stopped; the jobs go on"`)
	for line := range strings.Lines(read(log)) {
		if !json.Valid([]byte(line)) {
			t.Errorf("a line of the log is not JSON: %s", line)
		}
	}
}

// Another home's embedded server is a Temporal that demands mutual TLS.
func TestMutualTLSFromAProfile(t *testing.T) {
	t.Parallel()
	env := map[string]string{}
	for line := range strings.Lines(user.New(t).Run("server", "env")) {
		name, value, _ := strings.Cut(strings.TrimPrefix(strings.TrimSpace(line), "export TEMPORAL_"), "=")
		env[name] = strings.Trim(value, "'")
	}
	u := user.New(t)
	profiles := u.Write(filepath.Join(t.TempDir(), "temporal.toml"), fmt.Sprintf(`
[profile.team]
address = %[1]q
namespace = %[2]q
tls = {server_ca_cert_path = %[3]q, server_name = %[4]q, client_cert_path = %[5]q, client_key_path = %[6]q}
[profile.keyless]
address = %[1]q
tls = {server_ca_cert_path = %[3]q, server_name = %[4]q}
`, env["ADDRESS"], env["NAMESPACE"], env["TLS_SERVER_CA_CERT_PATH"], env["TLS_SERVER_NAME"], env["TLS_CLIENT_CERT_PATH"], env["TLS_CLIENT_KEY_PATH"]))
	u.Env = append(u.Env, "TEMPORAL_CONFIG_FILE="+profiles, "TEMPORAL_PROFILE=team")
	u.Write(u.Config, "clusters: {box: {backend: local}}\n")
	startWorker(t, u).await("/readyz", "active")
	contains(t, u.Run("run", "--", "echo", "over TLS"), "over TLS")

	u.Env = append(u.Env, "TEMPORAL_PROFILE=keyless")
	contains(t, u.Expect(3, "doctor").Stdout, "✗ Temporal", "TLS files")
}
