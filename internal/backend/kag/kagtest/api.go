package kagtest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/trainyard/trainyard/internal/backend/remote/remotetest"
)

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

func (s *Server) routes() map[string]remotetest.Route {
	return map[string]remotetest.Route{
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
	}
}

func answer(w http.ResponseWriter, r *http.Request, route remotetest.Route) {
	reply := object{"success": true, "remote": "127.0.0.1", "traceId": "0a1b2c"}
	switch result := route(r).(type) {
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
}

// decoding is stricter than the server, which drops unknown fields in silence.
func decoding[T any](handle func(T) any) remotetest.Route {
	return func(r *http.Request) any {
		var body T
		if err := remotetest.Decode(r, &body); err != nil {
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

func (s *Server) withJob(handle func(*scheduled) any) remotetest.Route {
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
