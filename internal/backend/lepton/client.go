package lepton

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/trainyard/trainyard/internal/backend"
	"github.com/trainyard/trainyard/internal/pause"
)

// client speaks to a workspace. It repeats a request only after a 429, which had no effect.
type client struct {
	account account
	http    http.Client
	// notBefore is when the server wants to hear from us again, in Unix nanoseconds.
	notBefore atomic.Int64
}

// refusal is a reply that is not a success.
type refusal struct {
	request string
	status  int
	message string
}

func (r *refusal) Error() string {
	text := fmt.Sprintf("Lepton answered %s with %d %s", r.request, r.status, cmp.Or(r.message, http.StatusText(r.status)))
	if r.status == http.StatusUnauthorized || r.status == http.StatusForbidden {
		text += "; the token is wrong, has expired or lacks the permission: renew it with `lep login`"
	}
	return text
}

// statusOf gives the HTTP status behind an error, or 0.
func statusOf(err error) int {
	if r, ok := errors.AsType[*refusal](err); ok {
		return r.status
	}
	return 0
}

func unlessGone(err error) error {
	if statusOf(err) == http.StatusNotFound {
		return nil
	}
	return err
}

// call sends body and decodes the reply, either of which can be nil. The error is ErrNotSent if that is certain.
func (c *client) call(ctx context.Context, method, route string, query url.Values, body, reply any) error {
	const tries, longestWait = 4, 30 * time.Second
	for try := 1; ; try++ {
		if wait := time.Until(time.Unix(0, c.notBefore.Load())); wait > longestWait {
			return &refusal{method + " " + route, http.StatusTooManyRequests, "and a pause of " + wait.Round(time.Second).String()}
		} else if wait > 0 && pause.For(ctx, wait) != nil {
			return ctx.Err()
		}
		if err := c.send(ctx, method, route, query, body, reply); statusOf(err) != http.StatusTooManyRequests || try == tries {
			return err
		}
	}
}

func (c *client) send(ctx context.Context, method, route string, query url.Values, body, reply any) error {
	request, err := c.request(ctx, method, route, query, body)
	if err != nil {
		return unsent{err}
	}
	response, err := c.http.Do(request)
	if failed, ok := errors.AsType[*net.OpError](err); ok && failed.Op == "dial" {
		return unsent{fmt.Errorf("cannot reach Lepton: %w", failed)}
	} else if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	data, err := io.ReadAll(response.Body)
	switch {
	case response.StatusCode == http.StatusTooManyRequests:
		seconds, _ := strconv.Atoi(response.Header.Get("Retry-After"))
		c.notBefore.Store(time.Now().Add(time.Duration(max(seconds, 1)) * time.Second).UnixNano())
		fallthrough
	case response.StatusCode/100 != 2:
		if route == secretsRoute {
			data = nil // it could quote a value
		}
		return &refusal{method + " " + route, response.StatusCode, messageOf(data)}
	case err != nil || reply == nil:
		return err
	}
	if err := json.Unmarshal(data, reply); err != nil {
		return fmt.Errorf("the reply to %s %s is not Lepton's: %w", method, route, err)
	}
	return nil
}

func (c *client) request(ctx context.Context, method, route string, query url.Values, body any) (*http.Request, error) {
	login, err := c.account.find()
	if err != nil {
		return nil, err
	}
	var data []byte
	if body != nil {
		if data, err = json.Marshal(body); err != nil {
			return nil, err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, login.URL+route, bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	request.URL.RawQuery = query.Encode()
	request.Header.Set("Authorization", "Bearer "+login.Token)
	request.Header.Set("Origin", login.Origin)
	request.Header.Set("Content-Type", "application/json")
	return request, nil
}

// unsent is a failure before the server could have seen the request.
type unsent struct{ error }

func (unsent) Is(target error) bool { return target == backend.ErrNotSent }

func messageOf(body []byte) string {
	const longest = 500
	var reply struct{ Message string }
	_ = json.Unmarshal(body, &reply) // A gateway's errors are not JSON.
	text := strings.Join(strings.Fields(cmp.Or(reply.Message, string(body))), " ")
	return strings.ToValidUTF8(text[:min(len(text), longest)], "")
}

func (c *client) get(ctx context.Context, route string, query url.Values, reply any) error {
	return c.call(ctx, http.MethodGet, route, query, nil, reply)
}

func everywhere() url.Values { return url.Values{"job_query_mode": {"alive_and_archive"}} }

func jobRoute(id string) string { return "/jobs/" + url.PathEscape(id) }

// list reads pages until one brings nothing new, as the server may cap their size and gives no total.
func (c *client) list(ctx context.Context, query url.Values) (jobs []job, err error) {
	seen := map[string]bool{}
	query.Set("page_size", "500")
	for number := 1; ; number++ {
		var page jobPage
		query.Set("page", strconv.Itoa(number))
		if err := c.get(ctx, "/jobs", query, &page); err != nil {
			return nil, err
		}
		before := len(jobs)
		for _, j := range page.Jobs {
			if !seen[j.Metadata.ID] {
				seen[j.Metadata.ID], jobs = true, append(jobs, j)
			}
		}
		if len(jobs) == before {
			return jobs, nil
		}
	}
}

// named finds the jobs of exactly this name, ended or not.
func (c *client) named(ctx context.Context, name string) ([]job, error) {
	query := everywhere()
	query.Set("q", name)
	jobs, err := c.list(ctx, query)
	return slices.DeleteFunc(jobs, func(j job) bool { return j.Metadata.Name != name }), err
}

// stop keeps the job's record, which deleting it would not.
func (c *client) stop(ctx context.Context, id string) error {
	return unlessGone(c.call(ctx, http.MethodPatch, jobRoute(id), nil, json.RawMessage(`{"spec":{"stopped":true}}`), nil))
}

const secretsRoute = "/usersecrets"

// putSecrets creates or replaces private secrets.
func (c *client) putSecrets(ctx context.Context, secrets ...userSecret) error {
	if len(secrets) == 0 {
		return nil
	}
	err := c.call(ctx, http.MethodPost, secretsRoute, nil, secrets, nil)
	if status := statusOf(err); status != http.StatusConflict && status != http.StatusBadRequest {
		return err
	}
	// One at a time, so that none is missing for long.
	for _, secret := range secrets {
		if err := c.deleteSecret(ctx, secret.Name); err != nil {
			return err
		}
		if err := c.call(ctx, http.MethodPost, secretsRoute, nil, []userSecret{secret}, nil); err != nil {
			return err
		}
	}
	return nil
}

func (c *client) deleteSecret(ctx context.Context, name string) error {
	return unlessGone(c.call(ctx, http.MethodDelete, secretsRoute+"/"+name, nil, nil, nil))
}
