package testlab

import (
	"os"
	"os/exec"
	"path/filepath"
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
