package kagtest

import (
	"fmt"
	"slices"
	"time"

	"github.com/trainyard/trainyard/internal/backend/remote/remotetest"
)

// scheduled is a scheduler job with its one instance, and that instance's task.
type scheduled struct {
	ID      int    `json:"id"`
	Name    string `json:"name"`
	Invoker string `json:"invokerId"`
	Status  string `json:"status"`

	builder            *Builder
	run                *engineRun
	task, trace        string
	passes, exceptions int
}

// engineRun is one submission to the engine. It has no workers while it is queued.
type engineRun struct {
	builder *Builder
	workers []*remotetest.Container
	stopped bool
}

func (j *scheduled) final() bool { return j.task == "FINISH" || j.task == "TERMINATE" }

func (j *scheduled) note(format string, args ...any) {
	const longest = 100000
	j.trace = time.Now().Format(time.DateTime) + "(127.0.0.1): " + fmt.Sprintf(format, args...) + "\n" + j.trace
	j.trace = j.trace[:min(len(j.trace), longest)]
}

func (j *scheduled) disable() any {
	if j.Status = "DISABLE"; !j.final() {
		j.task, j.builder.Status = "TERMINATE", "TERMINATE"
		if j.run != nil {
			j.run.stopped = true
			for _, worker := range j.run.workers {
				worker.Stop(30 * time.Second)
			}
		}
	}
	return true
}

func (s *Server) pass(held bool) {
	for _, job := range s.scheduled {
		if !job.final() {
			s.execute(job)
		}
	}
	for _, r := range s.runs {
		if r.workers == nil && !r.stopped && !held {
			s.launch(r)
		}
	}
}

func (s *Server) execute(job *scheduled) {
	job.passes++
	job.task = "RUNNING"
	if job.run == nil {
		s.submitToEngine(job)
		return
	}
	state := job.run.state()
	job.note("The status is:%s", state)
	switch state {
	case "SUCCESS":
		job.task, job.builder.Status = "FINISH", "FINISH"
	case "FAILED":
		if job.exceptions++; job.exceptions > 50 {
			job.task, job.builder.Status = "TERMINATE", "TERMINATE"
		} else if job.passes%10 == 0 {
			s.submitToEngine(job)
			job.note("resubmit successful")
		} else {
			job.task = "ERROR"
		}
	}
}

func (s *Server) submitToEngine(job *scheduled) {
	job.run = &engineRun{builder: job.builder}
	s.runs = append(s.runs, job.run)
	job.note("submitted, details：https://engine.example.com/runs/%d", len(s.runs))
}

func (s *Server) launch(r *engineRun) {
	request := r.builder.Request
	r.builder.Runs++
	for rank := range *request.Workers {
		env := s.env(rank)
		for name, value := range request.Envs {
			env = append(env, name+"="+value)
		}
		worker := s.Launch([]string{"/bin/sh", "-c", *request.Command}, env, func(string) {})
		if worker == nil {
			r.stopped = true
			return
		}
		r.workers = append(r.workers, worker)
	}
}

func (r *engineRun) busy() bool {
	return slices.ContainsFunc(r.workers, func(worker *remotetest.Container) bool {
		_, exited := worker.Exited()
		return !exited
	})
}

// state is RUNNING until every worker has ended, even if one has failed.
func (r *engineRun) state() string {
	switch {
	case r.workers == nil:
		return "SUBMIT"
	case r.busy():
		return "RUNNING"
	case slices.ContainsFunc(r.workers, func(worker *remotetest.Container) bool { return worker.Wait() != 0 }):
		return "FAILED"
	}
	return "SUCCESS"
}
