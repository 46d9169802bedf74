// Package jobs tests single jobs through the real CLI, locally and on the Slurm labs.
package jobs

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/trainyard/trainyard/internal/testlab"
	"github.com/trainyard/trainyard/internal/testlab/user"
	"github.com/trainyard/trainyard/run"
)

// local makes a user whose default cluster is this machine.
func local(t *testing.T) *user.User {
	t.Parallel()
	u := user.New(t)
	u.Write(u.Config, "default_cluster: local\n")
	return u
}

// onSlurm makes a user with no config, on a shared lab.
func onSlurm(t *testing.T, accounting bool) (u *user.User, conf string) {
	t.Parallel()
	u = user.New(t)
	return u, u.OnSlurm(accounting)
}

// onOwnSlurm makes a user of a lab that the test may disturb.
func onOwnSlurm(t *testing.T, accounting bool, extra string) (u *user.User, conf string) {
	t.Parallel()
	conf, _ = testlab.PrivateSlurm(t, accounting, extra)
	u = user.New(t)
	u.Env = append(u.Env, "SLURM_CONF="+conf)
	return u, conf
}

// shim puts a script in front of one of Slurm's programs. $real is the program.
func shim(t *testing.T, u *user.User, program, body string) {
	dir := t.TempDir()
	u.Write(filepath.Join(dir, program), "#!/bin/bash\nreal="+testlab.Program(t, program)+"\n"+
		`case $1 in --help | --version) exec $real "$@" ;; esac`+"\n"+body+"\n")
	u.Env = append(u.Env, "PATH="+dir+":"+os.Getenv("PATH"))
}

// outside names a file that is not part of the user's code.
func outside(t *testing.T) string { return filepath.Join(t.TempDir(), "file") }

func read(path string) string {
	data, _ := os.ReadFile(path)
	return string(data)
}

func awaitFile(t *testing.T, path, text string) {
	t.Helper()
	testlab.Eventually(t, path+" to hold "+text, user.Patience, func() bool { return strings.Contains(read(path), text) })
}

func running(attempt int) func(run.Status) bool {
	return func(s run.Status) bool { return s.State == run.Running && s.Last().Number == attempt }
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %#v, want %#v", what, got, want)
	}
}

// story gives each attempt's class, or its state if it has none.
func story(status run.Status) string {
	var words []string
	for _, attempt := range status.Attempts {
		word := string(attempt.Class)
		if word == "" {
			word = string(attempt.State)
		}
		words = append(words, word)
	}
	return strings.Join(words, " ")
}
