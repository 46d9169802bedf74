package testlab

import (
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
	"time"
)

// FreePort returns a loopback TCP port that no other test will be given before this one ends.
//
// The port lies below the kernel's ephemeral range, so no outgoing connection takes it. Holding
// the UDP port of the same number reserves it against the tests of other packages.
func FreePort(t testing.TB) int {
	t.Helper()
	for range 1000 {
		port := 21000 + rand.IntN(11000)
		reservation, err := net.ListenPacket("udp", loopback(port))
		if err != nil {
			continue
		}
		t.Cleanup(func() { _ = reservation.Close() })
		if probe, err := net.Listen("tcp", loopback(port)); err == nil {
			_ = probe.Close()
			return port
		}
	}
	t.Fatal("found no free port")
	return 0
}

func loopback(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }

// daemon runs a server in dir until the test ends, and returns once it is ready.
func daemon(t testing.TB, dir string, ready func() bool, program string, args ...string) {
	t.Helper()
	log, err := os.Create(filepath.Join(dir, "daemon.log"))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = log.Close() }()
	// The server is killed when its input closes, which happens even if the test is killed.
	const leash = `"$@" & server=$!; { read -r; kill -9 $server; } <&0 & wait $server`
	cmd := exec.Command("bash", append([]string{"-c", leash, "bash", program}, args...)...)
	input, err := cmd.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, log, log
	cmd.Env = append([]string{"HOME=" + dir, "TMPDIR=" + dir}, Isolate()...)
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	exited := make(chan struct{})
	go func() {
		_ = cmd.Wait()
		close(exited)
	}()
	up := false
	t.Cleanup(func() {
		_ = input.Close()
		<-exited
		if !up {
			output, _ := os.ReadFile(log.Name())
			t.Logf("%s printed:\n%s", program, output)
		}
	})
	Eventually(t, program+" to start", 2*time.Minute, func() bool {
		select {
		case <-exited:
			t.Fatalf("%s ended: %v", program, cmd.ProcessState)
		default:
		}
		return ready()
	})
	up = true
}
