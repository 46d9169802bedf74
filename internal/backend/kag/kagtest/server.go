// Package kagtest is a stand-in for an OpenSPG server with a computing engine, which runs commands on this machine.
//
// It has the habits that the server's source shows: errors come with status 200, a builder job stays RUNNING
// whatever fails, failed commands are submitted again, and a restart gives the scheduler's ids to other jobs.
package kagtest

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/trainyard/trainyard/internal/backend/remote/remotetest"
)

// Project is the only project.
const Project = 3

// Server is the server.
type Server struct {
	remotetest.Platform
	URL string

	t        testing.TB
	env      func(rank int) []string
	builders []*Builder
	// scheduled is in memory only. A job's id is its place, from 1.
	scheduled []*scheduled
	runs      []*engineRun
}

// Request is a submission. It is not the client's type, so that a field misspelt there is refused here.
type Request struct {
	Project    *int64            `json:"projectId,omitempty"`
	Command    *string           `json:"command,omitempty"`
	Workers    *int              `json:"workerNum,omitempty"`
	CPUs       json.Number       `json:"workerCpu,omitempty"`
	GPUs       int               `json:"workerGpu"`
	GPUType    string            `json:"workerGpuType,omitempty"`
	Memory     int               `json:"workerMemory"`
	Storage    int               `json:"workerStorage"`
	Image      string            `json:"image,omitempty"`
	Pool       string            `json:"workerPool,omitempty"`
	Envs       map[string]string `json:"envs,omitempty"`
	UserNumber string            `json:"userNumber,omitempty"`
}

// Builder is a builder job.
type Builder struct {
	ID      int     `json:"id"`
	Name    string  `json:"jobName"`
	Status  string  `json:"status"`
	TaskID  int     `json:"taskId,omitempty"`
	Conf    string  `json:"computingConf"`
	Request Request `json:"-"`
	// Runs counts how often the command was started.
	Runs int `json:"-"`
}

// Start starts a server on loopback, for the length of the test. Its scheduler makes a pass every 200 ms.
func Start(t testing.TB) *Server {
	s := &Server{t: t, env: func(int) []string { return nil }}
	s.URL = s.Serve(t, remotetest.Service{Base: "/public/v1", Routes: s.routes(), Answer: answer, Advance: s.pass, Tick: 200 * time.Millisecond})
	return s
}

// Config is a cluster's entry for this server.
func (s *Server) Config() string {
	return fmt.Sprintf("backend: kag\nkag: {url: %q, project: %d}\n", s.URL, Project)
}

// SetEnv gives each worker variables of the engine's own. By default it gets none, not even a rank.
func (s *Server) SetEnv(env func(rank int) []string) { s.Locked(func() { s.env = env }) }

// Restart forgets the scheduler's jobs. Builder jobs stay, and workers go on.
func (s *Server) Restart() { s.Locked(func() { s.scheduled = nil }) }

// Unlink takes back the last step of the nth submission, counted from 0.
func (s *Server) Unlink(n int) { s.Locked(func() { s.builders[n].TaskID = 0 }) }

// Builders gives every builder job, oldest first.
func (s *Server) Builders() (builders []Builder) {
	s.Locked(func() {
		for _, b := range s.builders {
			builders = append(builders, *b)
		}
	})
	return builders
}

// Idle reports whether no worker runs, and the scheduler has nothing left that could start one.
func (s *Server) Idle() (idle bool) {
	s.Locked(func() {
		idle = !slices.ContainsFunc(s.scheduled, func(job *scheduled) bool { return !job.final() }) &&
			!slices.ContainsFunc(s.runs, (*engineRun).busy)
	})
	return idle
}
