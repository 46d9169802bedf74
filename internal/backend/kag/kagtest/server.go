// Package kagtest is a stand-in for an OpenSPG server with a computing engine, which runs commands on this machine.
//
// It has the habits that the server's source shows: errors come with status 200, a builder job stays RUNNING
// whatever fails, failed commands are submitted again, and a restart gives the scheduler's ids to other jobs.
package kagtest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

// Project is the only project.
const Project = 3

// Server is the server.
type Server struct {
	URL string

	t   testing.TB
	dir string

	mu       sync.Mutex
	held     bool
	env      func(rank int) []string
	fault    Fault
	builders []*Builder
	// scheduled is in memory only. A job's id is its place, from 1.
	scheduled []*scheduled
	runs      []*engineRun
}

// Fault stands between a request and the server, which serve stands for.
type Fault func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc)

// Request is a submission.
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
	s := &Server{t: t, dir: t.TempDir(), env: func(int) []string { return nil }}
	routes := s.routes()
	server := httptest.NewServer(http.StripPrefix("/public/v1", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var fault Fault
		if s.locked(func() { fault = s.fault }); fault == nil {
			routes.ServeHTTP(w, r)
		} else {
			fault(w, r, routes.ServeHTTP)
		}
	})))
	s.URL = server.URL
	var ticking sync.WaitGroup
	stop := make(chan struct{})
	ticking.Go(func() {
		for ticks := time.Tick(200 * time.Millisecond); ; {
			select {
			case <-ticks:
				s.locked(s.pass)
			case <-stop:
				return
			}
		}
	})
	t.Cleanup(func() {
		server.Close()
		close(stop)
		ticking.Wait()
		for _, r := range s.runs {
			for _, worker := range r.workers {
				worker.Stop(0)
				worker.Wait()
			}
		}
	})
	return s
}

// Config is a cluster's entry for this server.
func (s *Server) Config() string {
	return fmt.Sprintf("backend: kag\nkag: {url: %q, project: %d}\n", s.URL, Project)
}

func (s *Server) locked(do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
}

// Hold keeps jobs in the engine's queue, or lets them go.
func (s *Server) Hold(held bool) { s.locked(func() { s.held = held }) }

// Inject sets the fault, or removes it with nil.
func (s *Server) Inject(fault Fault) { s.locked(func() { s.fault = fault }) }

// SetEnv gives each worker variables of the engine's own. By default it gets none, not even a rank.
func (s *Server) SetEnv(env func(rank int) []string) { s.locked(func() { s.env = env }) }

// Restart forgets the scheduler's jobs. Builder jobs stay, and workers go on.
func (s *Server) Restart() { s.locked(func() { s.scheduled = nil }) }

// Unlink takes back the last step of the nth submission, counted from 0.
func (s *Server) Unlink(n int) { s.locked(func() { s.builders[n].TaskID = 0 }) }

// Builders gives every builder job, oldest first.
func (s *Server) Builders() (builders []Builder) {
	s.locked(func() {
		for _, b := range s.builders {
			builders = append(builders, *b)
		}
	})
	return builders
}

// Idle reports whether no worker runs, and the scheduler has nothing left that could start one.
func (s *Server) Idle() (idle bool) {
	s.locked(func() {
		idle = !slices.ContainsFunc(s.scheduled, func(job *scheduled) bool { return !job.final() }) &&
			!slices.ContainsFunc(s.runs, (*engineRun).busy)
	})
	return idle
}

type (
	object = map[string]any
	// illegal is the message of an "illegal params" error.
	illegal string
)

// filter holds the fields of all searches.
type filter struct {
	Conf     string `json:"computingConf"`
	Name     string `json:"name"`
	JobID    int    `json:"jobId"`
	Type     string `json:"type"`
	Page     int    `json:"pageNo"`
	PageSize int    `json:"pageSize"`
}

func (s *Server) routes() http.Handler {
	mux := http.NewServeMux()
	for pattern, handle := range map[string]func(*http.Request) any{
		"POST /builder/kag/submit": decoding(s.submit),
		"GET /builder/getById": func(r *http.Request) any {
			if id := idOf(r); id > 0 && id <= len(s.builders) {
				return s.builders[id-1]
			}
			return nil
		},
		"POST /builder/search": decoding(func(f filter) any {
			hits := slices.DeleteFunc(slices.Clone(s.builders), func(b *Builder) bool { return !strings.Contains(b.Conf, f.Conf) })
			slices.Reverse(hits)
			return object{"results": hits[:min(len(hits), f.PageSize)], "total": len(hits)}
		}),
		"GET /scheduler/job/getById": s.withJob(func(job *scheduled) any { return job }),
		"GET /scheduler/job/disable": s.withJob((*scheduled).disable),
		"POST /scheduler/job/search": decoding(func(f filter) any {
			return object{"results": slices.DeleteFunc(slices.Clone(s.scheduled), func(job *scheduled) bool { return !strings.Contains(job.Name, f.Name) })}
		}),
		"POST /scheduler/task/search": decoding(func(f filter) any {
			tasks := []object{}
			if f.JobID > 0 && f.JobID <= len(s.scheduled) {
				job := s.scheduled[f.JobID-1]
				if f.Type != "computingEngineAsyncTask" {
					tasks = append(tasks, object{"id": 2 * job.ID, "status": "WAIT"})
				}
				tasks = append(tasks, object{"id": 2*job.ID + 1, "status": job.task, "executeNum": job.passes, "traceLog": job.trace})
			}
			return object{"results": tasks}
		}),
	} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			s.mu.Lock()
			defer s.mu.Unlock()
			reply := object{"success": true, "remote": "127.0.0.1", "traceId": "0a1b2c"}
			switch result := handle(r).(type) {
			case error:
				http.Error(w, result.Error(), http.StatusBadRequest)
				return
			case illegal:
				reply["success"], reply["errorCode"], reply["errorMsg"] = false, "illegal params", result
			case nil:
			default:
				reply["result"] = result
			}
			_ = json.NewEncoder(w).Encode(reply)
		})
	}
	return mux
}

// decoding is stricter than the server, which drops unknown fields in silence.
func decoding[T any](handle func(T) any) func(*http.Request) any {
	return func(r *http.Request) any {
		var body T
		decoder := json.NewDecoder(r.Body)
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(&body); err != nil {
			return err
		} else if kind := r.Header.Get("Content-Type"); kind != "application/json" {
			return fmt.Errorf("content type %q is not supported", kind)
		}
		return handle(body)
	}
}

func idOf(r *http.Request) int {
	id, _ := strconv.Atoi(r.FormValue("id"))
	return id
}

func (s *Server) withJob(handle func(*scheduled) any) func(*http.Request) any {
	return func(r *http.Request) any {
		if id := idOf(r); id > 0 && id <= len(s.scheduled) {
			return handle(s.scheduled[id-1])
		}
		return nil
	}
}

func (s *Server) submit(request Request) any {
	switch {
	case request.Project == nil:
		return illegal("projectId is null")
	case request.Command == nil:
		return illegal("command is null")
	case request.Workers == nil:
		return illegal("workerNum is null")
	case *request.Project != Project:
		return illegal("project is null")
	case strings.Contains(*request.Command, "\n"):
		s.t.Error("the command is more than one line")
	}
	if cpus, err := request.CPUs.Float64(); err == nil {
		request.CPUs = json.Number(strconv.FormatFloat(cpus, 'f', 1, 64))
	}
	conf, err := json.Marshal(request)
	if err != nil {
		return err
	}
	b := &Builder{
		ID: len(s.builders) + 1, Status: "RUNNING", Conf: string(conf), Request: request,
		Name: "KAG_COMMAND_" + cmp.Or(request.UserNumber, "164072") + time.Now().Format("_20060102150405"),
	}
	reply := *b
	b.TaskID = len(s.scheduled) + 1
	s.builders = append(s.builders, b)
	s.scheduled = append(s.scheduled, &scheduled{ID: b.TaskID, Name: b.Name, Invoker: strconv.Itoa(b.ID), Status: "ENABLE", builder: b, task: "WAIT"})
	return reply
}
