// Package testlab finds and starts the real programs that tests and benchmarks run against.
// Whatever it starts listens on loopback only and is stopped when the test ends.
package testlab

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"
)

// Program returns the path of a program, and calls Missing if it is not installed.
func Program(t testing.TB, name string) string {
	t.Helper()
	cache := os.Getenv("XDG_CACHE_HOME")
	if cache == "" {
		cache = filepath.Join(os.Getenv("HOME"), ".cache")
	}
	postgres, _ := filepath.Glob(filepath.Join("/usr/lib/postgresql/*/bin", name)) // Fails only on a bad pattern.
	candidates := slices.Concat(
		[]string{name, filepath.Join("/usr/sbin", name)},
		postgres,
		[]string{filepath.Join(cache, "trainyard-test/tools/bin", name)},
	)
	for _, candidate := range candidates {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	Missing(t, name, "run `test/labs/up.sh`")
	return ""
}

// Missing skips a test that lacks something. Under CI=true it fails the test instead.
func Missing(t testing.TB, what, hint string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatalf("%s is missing: %s", what, hint)
	}
	t.Skipf("%s is missing: %s", what, hint)
}

// Eventually waits until cond holds, and fails the test if it does not within limit.
func Eventually(t testing.TB, what string, limit time.Duration, cond func() bool) {
	t.Helper()
	deadline := time.Now().Add(limit)
	for pause := 2 * time.Millisecond; !cond(); pause = min(2*pause, 100*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited %v for %s", limit, what)
		}
		time.Sleep(pause)
	}
}

// Isolate returns KEY=VALUE entries that keep a process off the user's clusters, accounts and
// default addresses. Put them after os.Environ(), and a test's own settings after them.
func Isolate() []string {
	const (
		nowhere = "/nonexistent/trainyard-test"
		closed  = "http://127.0.0.1:1"
	)
	env := []string{
		// Slurm's commands wait a minute for a config file that is missing, but refuse an empty one at once.
		"SLURM_CONF=" + os.DevNull,
		"KUBECONFIG=" + nowhere + "/kubeconfig",
		"AWS_EC2_METADATA_DISABLED=true",
		"AWS_CONFIG_FILE=" + nowhere + "/aws-config",
		"AWS_SHARED_CREDENTIALS_FILE=" + nowhere + "/aws-credentials",
		"AWS_ENDPOINT_URL=" + closed,
		"TEMPORAL_CONFIG_FILE=" + os.DevNull,
		"TEMPORAL_VERSION_CHECK_DISABLED=1",
		"LEPTON_WORKSPACE_URL=" + closed,
		"LEPTON_CACHE_DIR=" + nowhere + "/lepton",
		"KAG_PROJECT_HOST_ADDR=" + closed,
	}
	for _, name := range []string{
		"SLURM_CONF_SERVER", "KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT",
		"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_PROFILE", "AWS_ENDPOINT_URL_S3",
		"AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
		"TEMPORAL_ADDRESS", "TEMPORAL_NAMESPACE", "TEMPORAL_PROFILE", "TEMPORAL_API_KEY", "TEMPORAL_TLS",
		"TEMPORAL_TLS_CLIENT_CERT_PATH", "TEMPORAL_TLS_CLIENT_KEY_PATH", "TEMPORAL_TLS_SERVER_CA_CERT_PATH",
		"LEPTON_WORKSPACE_ID", "LEPTON_WORKSPACE_TOKEN", "LEPTON_WORKSPACE_ORIGIN_URL", "KAG_PROJECT_ID",
	} {
		// To Temporal's client even an empty TLS variable asks for TLS, so none is added.
		if os.Getenv(name) != "" {
			env = append(env, name+"=")
		}
	}
	return env
}

// Must ends the test if there is an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
