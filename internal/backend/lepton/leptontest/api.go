package leptontest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/trainyard/trainyard/internal/backend/remote/remotetest"
)

// problem is an error reply.
type problem struct {
	status  int
	message string
}

func invalid(format string, args ...any) problem {
	return problem{http.StatusBadRequest, fmt.Sprintf(format, args...)}
}

var notFound = problem{http.StatusNotFound, "not found"}

type object = map[string]any

func named(id, name string) object { return object{"id": id, "name": name} }

func (s *Server) routes() map[string]remotetest.Route {
	return map[string]remotetest.Route{
		"GET /workspace": func(*http.Request) any { return object{"name": "lab"} },
		"GET /dedicated-node-groups": func(*http.Request) any {
			return []object{{"metadata": named("spare-77aa", "spare")}, {"metadata": named(groupID, NodeGroup), "status": object{"quota_enabled": true}}}
		},
		"GET /dedicated-node-groups/{id}/nodes": func(*http.Request) any {
			return []object{{"metadata": named(nodes[0], "a")}, {"metadata": named(nodes[1], "b")}, {"metadata": named(nodes[2], "c")}}
		},
		"GET /shapes":                listShapes,
		"POST /usersecrets":          s.createSecrets,
		"DELETE /usersecrets/{name}": s.deleteSecret,
		"POST /jobs":                 s.create,
		"GET /jobs":                  s.list,
		"GET /jobs/{id}":             s.withJob(func(j *Job, _ *http.Request) any { return j }),
		"PATCH /jobs/{id}":           s.withJob((*Job).patch),
		"GET /jobs/{id}/replicas":    s.withJob((*Job).listReplicas),
		"GET /jobs/{id}/events":      s.withJob(func(j *Job, _ *http.Request) any { return j.events }),
		"GET /logs":                  s.logs,
	}
}

func (s *Server) answer(w http.ResponseWriter, r *http.Request, route remotetest.Route) {
	var reply any
	switch r.Header.Get("Authorization") {
	case "Bearer " + s.token:
		reply = route(r)
	case "":
		reply = problem{http.StatusUnauthorized, "no token"}
	default:
		reply = problem{http.StatusForbidden, "forbidden"}
	}
	if p, failed := reply.(problem); failed {
		w.WriteHeader(p.status)
		reply = object{"code": "InvalidRequest", "message": p.message}
	}
	_ = json.NewEncoder(w).Encode(reply)
}

var (
	nodes  = []string{"node-a", "node-b", "node-c"}
	shapes = map[string][3]int{
		"cpu.small": {0, 1, 4096}, "cpu.large": {0, 16, 65536}, "gpu.a10": {1, 12, 98304}, "gpu.a100-80gb": {1, 8, 65536},
		"gpu.h100-sxm": {1, 20, 245760}, "gpu.8xh100-sxm": {8, 160, 1966080},
	}
)

func listShapes(r *http.Request) any {
	if r.FormValue("node_groups") == "" || r.FormValue("purpose") != "job" {
		return invalid("node_groups and purpose are required")
	}
	var list []object
	for _, name := range slices.Sorted(maps.Keys(shapes)) {
		size := shapes[name]
		list = append(list, object{"metadata": named(name, name), "spec": object{"accelerator_num": size[0], "cpu": size[1], "memory_in_mb": size[2]}})
	}
	return list
}

func (s *Server) createSecrets(r *http.Request) any {
	var secrets []struct{ Name, Value, Visibility string }
	if err := remotetest.Decode(r, &secrets); err != nil {
		return invalid("%v", err)
	}
	for _, secret := range secrets {
		if _, exists := s.secrets[secret.Name]; exists {
			return problem{http.StatusConflict, "the secret exists"}
		} else if secret.Visibility != "private" {
			s.t.Errorf("the whole workspace can use the secret %s", secret.Name)
		}
		s.secrets[secret.Name] = secret.Value
	}
	return nil
}

func (s *Server) deleteSecret(r *http.Request) any {
	if _, exists := s.secrets[r.PathValue("name")]; !exists {
		return notFound
	}
	delete(s.secrets, r.PathValue("name"))
	return nil
}

func (s *Server) find(id string, r *http.Request) *Job {
	i := slices.IndexFunc(s.jobs, func(j *Job) bool { return j.Metadata.ID == id && j.shown(r) })
	if i < 0 {
		return nil
	}
	return s.jobs[i]
}

func (j *Job) shown(r *http.Request) bool {
	return j.Status.State != "Archived" || r.FormValue("job_query_mode") == "alive_and_archive"
}

func (s *Server) withJob(handle func(*Job, *http.Request) any) remotetest.Route {
	return func(r *http.Request) any {
		if job := s.find(r.PathValue("id"), r); job != nil {
			return handle(job, r)
		}
		return notFound
	}
}

func (s *Server) list(r *http.Request) any {
	query := r.URL.Query()
	if query.Has("status") && query.Get("job_query_mode") != "alive_only" {
		return invalid("status can't be combined with archived jobs")
	}
	key, value, _ := strings.Cut(query.Get("query"), "=")
	jobs := slices.DeleteFunc(slices.Clone(s.jobs), func(j *Job) bool {
		return !j.shown(r) || !strings.Contains(j.Metadata.Name, query.Get("q")) || j.Metadata.Labels[key] != value ||
			query.Has("status") && !slices.Contains(query["status"], j.Status.State)
	})
	slices.Reverse(jobs)
	page, _ := strconv.Atoi(query.Get("page"))
	size, _ := strconv.Atoi(query.Get("page_size"))
	size = min(cmp.Or(size, 10), MaxPage)
	first := min((max(page, 1)-1)*size, len(jobs))
	return object{"jobs": jobs[first:min(first+size, len(jobs))]}
}

// MaxPage is the most jobs on a page, whatever is asked for.
const MaxPage = 250

func (s *Server) logs(r *http.Request) any {
	const delay, mostLines = 300 * time.Millisecond, 2000
	query := r.URL.Query()
	job := s.find(query.Get("job"), r)
	if !query.Has("q") || query.Get("direction") != "forward" {
		return invalid("the stand-in serves only the stored log, forward")
	} else if job == nil {
		return notFound
	}
	start, _ := strconv.ParseInt(query.Get("start"), 10, 64)
	end, _ := strconv.ParseInt(query.Get("end"), 10, 64)
	limit, _ := strconv.Atoi(query.Get("limit"))
	limit, end = min(limit, mostLines), min(end, time.Now().Add(-delay).UnixNano())
	byReplica := map[string][][2]string{}
	for _, line := range job.lines {
		if limit > 0 && start <= line.at && line.at < end && cmp.Or(query.Get("replica"), line.replica) == line.replica {
			byReplica[line.replica] = append(byReplica[line.replica], [2]string{strconv.FormatInt(line.at, 10), line.text})
			limit--
		}
	}
	result := []object{}
	for _, values := range byReplica {
		result = append(result, object{"values": values})
	}
	return object{"data": object{"result": result}}
}
