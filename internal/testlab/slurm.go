package testlab

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"
)

// Slurm returns the slurm.conf of the lab that test/labs/up.sh started, with accounting or without.
func Slurm(t testing.TB, accounting bool) string {
	t.Helper()
	variable := "TRAINYARD_TEST_SLURM"
	if accounting {
		variable = "TRAINYARD_TEST_SLURM_ACCOUNTING"
	}
	conf := filepath.Join(os.Getenv(variable), "etc", "slurm.conf")
	if _, err := os.Stat(conf); err != nil || os.Getenv(variable) == "" {
		Missing(t, "the Slurm lab", `start it with: eval "$(sudo test/labs/up.sh)"`)
	}
	return conf
}

// SlurmCommand runs one of Slurm's programs against a lab, and returns what it printed.
func SlurmCommand(t testing.TB, conf string, args ...string) string {
	t.Helper()
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Env = append(os.Environ(), "SLURM_CONF="+conf)
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", strings.Join(args, " "), err, out)
	}
	return strings.TrimSpace(string(out))
}

// PrivateSlurm starts a lab for one test, which may then break it. extra is added to its slurm.conf.
// It returns that file, and a function that restarts any daemon that the test has killed.
func PrivateSlurm(t testing.TB, accounting bool, extra string) (conf string, up func()) {
	t.Helper()
	Slurm(t, accounting) // the shared lab shows that Slurm is installed, and wanted
	if os.Geteuid() != 0 {
		Missing(t, "a Slurm lab of this test's own", "run the test as root")
	}
	// The path must be short, since it holds sockets.
	dir, err := os.MkdirTemp("/tmp", "slurm-lab-")
	if err == nil {
		err = errors.Join(os.Chmod(dir, 0o755), os.Mkdir(filepath.Join(dir, "etc"), 0o755),
			os.WriteFile(filepath.Join(dir, "etc", "extra.conf"), []byte(extra+"\n"), 0o644))
	}
	if err != nil {
		t.Fatal(err)
	}
	var ports []string
	for range 6 {
		ports = append(ports, strconv.Itoa(FreePort(t)))
	}
	_, here, _, _ := runtime.Caller(0)
	lab := func(args ...string) {
		cmd := exec.Command(filepath.Join(filepath.Dir(here), "..", "..", "test", "labs", "slurm.sh"), args...)
		cmd.Env = append(os.Environ(), "LAB_PORTS="+strings.Join(ports, " "))
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("slurm.sh %s: %v\n%s", args[0], err, out)
		}
	}
	t.Cleanup(func() {
		lab("down", dir)
		_ = os.RemoveAll(dir)
	})
	up = func() { lab("up", dir) }
	if accounting {
		up = func() { lab("up", dir, "--accounting") }
	}
	up()
	return filepath.Join(dir, "etc", "slurm.conf"), up
}
