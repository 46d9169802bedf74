package kag

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/trainyard/trainyard/internal/backend"
)

// client speaks to an OpenSPG server. It never repeats a request.
type client struct {
	url  string
	http http.Client
}

// failure is the server's own error, which comes with HTTP status 200.
type failure struct{ route, code, message string }

func (f *failure) Error() string {
	return fmt.Sprintf("the KAG server answered %s with %s: %s", f.route, f.code, f.message)
}

// illegalParams is the one code after which nothing can have happened.
const illegalParams = "illegal params"

func (c *client) address() string {
	address := strings.TrimRight(cmp.Or(c.url, strings.TrimSpace(os.Getenv("KAG_PROJECT_HOST_ADDR"))), "/")
	if address == "" {
		return ""
	}
	return address + "/public/v1"
}

var errNoServer = backend.Reject("kag.url: no server is named; set it in the cluster's config, or KAG_PROJECT_HOST_ADDR for the worker")

// call posts body, or gets if that is nil, and decodes the envelope's result. A missing result leaves it as it was.
func (c *client) call(ctx context.Context, route string, body, result any) error {
	if c.address() == "" {
		return errNoServer
	}
	method, data := http.MethodGet, []byte(nil)
	if body != nil {
		var err error
		if data, err = json.Marshal(body); err != nil {
			return err
		}
		method = http.MethodPost
	}
	request, err := http.NewRequestWithContext(ctx, method, c.address()+route, bytes.NewReader(data))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Accept", "application/json")
	response, err := c.http.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	envelope := struct {
		Success             bool
		ErrorCode, ErrorMsg string
		Result              any
	}{Result: result}
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("the KAG server answered %s with %s", route, response.Status)
	}
	if err := json.NewDecoder(response.Body).Decode(&envelope); err != nil {
		return fmt.Errorf("the reply to %s is not a KAG server's: %w", route, err)
	}
	if !envelope.Success {
		return &failure{route, envelope.ErrorCode, excerpt(envelope.ErrorMsg)}
	}
	return nil
}

var signedURL = regexp.MustCompile(`\?\S*X-Amz-\S*`)

// excerpt shortens the server's text, which can quote a whole request with its ticket.
func excerpt(text string) string {
	const longest = 300
	text, _, _ = strings.Cut(strings.TrimSpace(signedURL.ReplaceAllString(text, "")), "\n")
	return strings.ToValidUTF8(text[:min(len(text), longest)], "")
}

func neverSent(err error) bool {
	failed, ok := errors.AsType[*net.OpError](err)
	return ok && failed.Op == "dial"
}

// request is the body of a submission. The server logs it, and shows it to anyone who asks.
type request struct {
	Project int64  `json:"projectId"`
	Command string `json:"command"`
	Workers int    `json:"workerNum"`
	// CPUs is a float, since the server gives it back as one.
	CPUs       float64 `json:"workerCpu"`
	GPUs       int     `json:"workerGpu"`
	GPUType    string  `json:"workerGpuType,omitempty"`
	MemoryMiB  int64   `json:"workerMemory"`
	StorageMiB int64   `json:"workerStorage"`
	Image      string  `json:"image,omitempty"`
	Pool       string  `json:"workerPool,omitempty"`
	UserNumber string  `json:"userNumber,omitempty"`
	Envs       struct {
		// Launch is equal for all submissions of a batch, and Serial tells them apart.
		Launch string `json:"TRAINYARD_LAUNCH"`
		Serial string `json:"TRAINYARD_SERIAL"`
		Ticket string `json:"TRAINYARD_TICKET,omitempty"`
	} `json:"envs"`
}

// builder is a builder job: the row that a submission makes. Its own status says nothing.
type builder struct {
	ID   int64  `json:"id"`
	Name string `json:"jobName"`
	// Scheduled is the id of the scheduler's job, which a restart of the server can give to another.
	Scheduled int64  `json:"taskId"`
	Conf      string `json:"computingConf"`
	request   request
}

func (b *builder) id() string { return strconv.FormatInt(b.ID, 10) }

type scheduled struct {
	ID      int64  `json:"id"`
	Invoker string `json:"invokerId"`
	Status  string `json:"status"`
}

// task is the scheduler's task that runs the command.
type task struct {
	ID     int64  `json:"id"`
	Status string `json:"status"`
	// Trace is the scheduler's diary, newest first.
	Trace string `json:"traceLog"`
}

const engineTask = "computingEngineAsyncTask"

type query struct {
	Conf     string `json:"computingConf,omitempty"`
	Name     string `json:"name,omitempty"`
	Job      int64  `json:"jobId,omitempty"`
	Type     string `json:"type,omitempty"`
	Page     int    `json:"pageNo"`
	PageSize int    `json:"pageSize"`
}

func search[T any](ctx context.Context, c *client, route string, q query) ([]T, error) {
	var page struct{ Results []T }
	q.Page, q.PageSize = 1, 1000
	err := c.call(ctx, route+"/search", q, &page)
	return page.Results, err
}

// builders finds the submissions that carry this launch token, newest first. The server matches any substring.
func (c *client) builders(ctx context.Context, launch string) ([]*builder, error) {
	hits, err := search[*builder](ctx, c, "/builder", query{Conf: launch})
	hits = slices.DeleteFunc(hits, func(b *builder) bool {
		return json.Unmarshal([]byte(b.Conf), &b.request) != nil || b.request.Envs.Launch != launch
	})
	slices.SortFunc(hits, func(a, b *builder) int { return cmp.Compare(b.ID, a.ID) })
	return hits, err
}

// scheduledFor gives the scheduler's job for a builder job, or nil if it has none.
func (c *client) scheduledFor(ctx context.Context, b *builder) (*scheduled, error) {
	jobs, err := []scheduled{{}}, error(nil)
	if b.Scheduled != 0 {
		err = c.call(ctx, fmt.Sprint("/scheduler/job/getById?id=", b.Scheduled), nil, &jobs[0])
	} else {
		// A submission is three steps with no transaction, and the link is the last.
		jobs, err = search[scheduled](ctx, c, "/scheduler/job", query{Name: b.Name})
	}
	if i := slices.IndexFunc(jobs, func(job scheduled) bool { return job.Invoker == b.id() }); err == nil && i >= 0 {
		return &jobs[i], nil
	}
	return nil, err
}

// disable stops a builder job's work, and the server's reruns of it. It leaves a finished job's outcome as it is.
func (c *client) disable(ctx context.Context, builders ...*builder) (failures error) {
	for _, b := range builders {
		job, err := c.scheduledFor(ctx, b)
		if job != nil {
			err = c.call(ctx, fmt.Sprint("/scheduler/job/disable?id=", job.ID), nil, nil)
		}
		failures = errors.Join(failures, err)
	}
	return failures
}
