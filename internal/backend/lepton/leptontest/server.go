// Package leptontest is a stand-in for a Lepton workspace, which runs its jobs' commands on this machine.
//
// It is as strict and as awkward as the official client suggests that the service can be: it refuses unknown fields,
// accepts duplicate names, caps pages, expands $(VAR) in commands, and stores logs late and as JSON text.
package leptontest

import (
	"crypto/rand"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/trainyard/trainyard/internal/backend/remote/remotetest"
)

// What the workspace has. Its second node group, "spare", has no queue.
const (
	NodeGroup = "h100-pool"
	groupID   = "h100-pool-k2x9"
	// Volume is storage whose folders are this machine's, so it can be mounted only at their own paths.
	Volume = "node-nfs:data"
	// BadImage can't be pulled.
	BadImage = "registry.example.com/missing"
)

// Server is the workspace.
type Server struct {
	remotetest.Platform
	// URL is the workspace's, and TokenFile holds a token that it accepts.
	URL, TokenFile string

	t        testing.TB
	token    string
	jobs     []*Job
	secrets  map[string]string
	lastLine int64
}

// Start starts a workspace on loopback, for the length of the test.
func Start(t testing.TB) *Server {
	s := &Server{TokenFile: filepath.Join(t.TempDir(), "token"), t: t, secrets: map[string]string{}}
	if err := os.WriteFile(s.TokenFile, []byte(s.NewToken()+"\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	const base = "/api/v2/workspaces/lab"
	s.URL = s.Serve(t, remotetest.Service{Base: base, Routes: s.routes(), Answer: s.answer, Advance: s.advance, Tick: 25 * time.Millisecond}) + base
	return s
}

// Config is a cluster's entry for this workspace. More is added to its `lepton` section, in flow style.
func (s *Server) Config(more string) string {
	return fmt.Sprintf("backend: lepton\ndefaults: {image: lab}\nlepton: {url: %q, token: {file: %q}, node_group: %s, %s}\n", s.URL, s.TokenFile, NodeGroup, more)
}

// NewToken lets the token expire, and returns the next.
func (s *Server) NewToken() (token string) {
	token = rand.Text()
	s.Locked(func() { s.token = token })
	return token
}

// Secrets gives the workspace's secrets.
func (s *Server) Secrets() (secrets map[string]string) {
	s.Locked(func() { secrets = maps.Clone(s.secrets) })
	return secrets
}

// AddSecret creates a secret.
func (s *Server) AddSecret(name, value string) { s.Locked(func() { s.secrets[name] = value }) }

// Jobs gives every job, oldest first.
func (s *Server) Jobs() (jobs []Job) {
	s.Locked(func() {
		for _, job := range s.jobs {
			jobs = append(jobs, *job)
		}
	})
	return jobs
}

// Log is the log of all the job's containers, as Lepton shows it.
func (j Job) Log() string {
	var b strings.Builder
	for _, l := range j.lines {
		b.WriteString(l.text + "\n")
	}
	return b.String()
}

// Stop stops the nth job, as a person would.
func (s *Server) Stop(n int) { s.Locked(func() { s.jobs[n].halt("Stopping", grace) }) }

// Preempt takes the nth job off its nodes, and runs it again.
func (s *Server) Preempt(n int) {
	s.Locked(func() {
		s.jobs[n].again = true
		s.jobs[n].halt("Restarting", grace)
	})
}

// Kill kills the nth job's containers, and records an event with this reason.
func (s *Server) Kill(n int, reason string) {
	s.Locked(func() {
		s.jobs[n].events = append(s.jobs[n].events, object{"type": "Warning", "reason": reason})
		s.jobs[n].halt("Running", 0)
	})
}

// Archive archives the nth job, which loses its counts and replicas.
func (s *Server) Archive(n int) { s.Locked(func() { s.jobs[n].Status = Status{State: "Archived"} }) }
