package testlab

import (
	"net"
	"os/exec"
	"strconv"
	"testing"
)

// Temporal starts an in-memory Temporal server with the namespace "default", and returns its address.
func Temporal(t testing.TB) string {
	t.Helper()
	temporal, dir, port := Program(t, "temporal"), t.TempDir(), FreePort(t)
	address := loopback(port)
	ready := func() bool {
		conn, err := net.Dial("tcp", address)
		if err != nil {
			return false
		}
		_ = conn.Close()
		list := exec.Command(temporal, "workflow", "list", "--address", address, "--command-timeout", "10s")
		list.Env = []string{"HOME=" + dir}
		return list.Run() == nil
	}
	daemon(t, dir, ready, temporal, "server", "start-dev", "--headless", "--log-level", "warn",
		"--ip", "127.0.0.1", "--port", strconv.Itoa(port),
		"--http-port", strconv.Itoa(FreePort(t)), "--metrics-port", strconv.Itoa(FreePort(t)),
		"--dynamic-config-value", "frontend.enableServerVersionCheck=false")
	return address
}
