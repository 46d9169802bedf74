// Package lepton runs jobs as batch jobs of DGX Cloud Lepton.
//
// It is written from what the official client sends and expects, and has not met the live service.
package lepton

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"net/http"
	"reflect"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/trainyard/trainyard/internal/backend"
	"github.com/trainyard/trainyard/internal/backend/remote"
	"github.com/trainyard/trainyard/internal/script"
	"github.com/trainyard/trainyard/run"
	"github.com/trainyard/trainyard/spec"
)

// Backend is a Lepton workspace. Its exported fields can be changed before its first use.
type Backend struct {
	*remote.Site
	// Interval is the time between queries, and LogLag how long Lepton may take to store a line of a log.
	Interval, LogLag time.Duration
	// StuckAfter is how long a job may keep failing to get its image.
	StuckAfter time.Duration

	cluster *spec.Cluster
	log     *zap.Logger
	client  client
	catalog catalog
	// memories holds a *memory for each batch's name.
	memories sync.Map
}

// New returns the backend.
func New(cluster *spec.Cluster, log *zap.Logger) *Backend {
	return &Backend{
		Site: remote.NewSite(cluster), Interval: 10 * time.Second, LogLag: time.Minute, StuckAfter: 5 * time.Minute,
		cluster: cluster, log: log,
		client: client{account: account{config: cluster.Lepton}, http: http.Client{Timeout: 2 * time.Minute}},
	}
}

// Traits implements backend.Backend.
func (b *Backend) Traits() backend.Traits {
	return backend.Traits{Interval: b.Interval, Pace: b.Interval / 10, LogLag: b.LogLag, LauncherPerNode: true}
}

// Ping implements backend.Pinger.
func (b *Backend) Ping(ctx context.Context) error {
	return errors.Join(b.client.get(ctx, "/workspace", nil, nil), b.Site.Ping(ctx))
}

// Vet implements backend.Backend.
func (b *Backend) Vet(job *spec.Job) error {
	own, asked := b.cluster.Lepton, job.Lepton
	// A team's worker does not tell where its token is, so its jobs name none.
	if asked.URL != own.URL || asked.Workspace != own.Workspace || asked.Token != nil && !reflect.DeepEqual(asked.Token, own.Token) {
		return backend.Reject("lepton: a job can't choose the workspace or the token; add a cluster for them to the config")
	}
	return cmp.Or(checkMounts(job), b.Site.Vet(job, b.platform(job)))
}

// Check implements backend.Backend.
func (b *Backend) Check(ctx context.Context, job *spec.Job) error {
	if err := b.Vet(job); err != nil {
		return err
	}
	if _, err := b.catalog.place(ctx, &b.client, job); err != nil {
		return err
	}
	return b.Site.Check(ctx, job, b.platform(job))
}

// Render implements backend.Backend.
func (b *Backend) Render(task backend.Task) (string, error) {
	settings := task.Job.Lepton
	where := placement{group: "(the id of " + settings.NodeGroup + ")", shape: cmp.Or(settings.Shape, "(the smallest that fits)")}
	body, err := json.MarshalIndent(b.order(task, "(a new name)", where, "(the script below)"), "# ", "  ")
	return fmt.Sprintf("# POST /jobs\n# %s\n\n%s", body, b.Script(task, b.platform(task.Job))), err
}

// Submit implements backend.Backend.
func (b *Backend) Submit(ctx context.Context, batch backend.Batch) (_ []string, err error) {
	task := batch.Tasks[0]
	defer func() {
		if b.Unwanted(task, err) {
			b.warn("could not clean up after a submission", b.Release(ctx, backend.Handle{Token: task.Token, Folder: task.Dir()}))
		}
	}()
	body, err := b.prepare(ctx, task, batch.Name)
	if _, rejected := errors.AsType[*backend.Rejection](err); err != nil && !rejected {
		return nil, unsent{err}
	} else if err != nil {
		return nil, err
	}
	var created job
	err = b.client.call(ctx, http.MethodPost, "/jobs", nil, body, &created)
	switch status := statusOf(err); {
	case err == nil:
		return []string{created.Metadata.ID}, nil
	case status == http.StatusUnauthorized, status == http.StatusForbidden, status == http.StatusTooManyRequests:
		return nil, unsent{err}
	case status/100 == 4 && status != http.StatusRequestTimeout:
		return nil, backend.Reject("%v", err)
	}
	return nil, err
}

// prepare puts the code and the secrets in place, and returns the body that creates the job.
func (b *Backend) prepare(ctx context.Context, task backend.Task, batch string) (*order, error) {
	platform := b.platform(task.Job)
	where, err := b.catalog.place(ctx, &b.client, task.Job)
	if err != nil {
		return nil, err
	}
	command, err := b.Command(task, platform, batch)
	if err != nil {
		return nil, err
	}
	if len(task.Exclude) > 0 {
		if where.nodes, err = b.nodesBut(ctx, where.group, task.Job, task.Exclude); err != nil {
			return nil, err
		}
	}
	ticket, err := b.Prepare(ctx, task, platform)
	if err != nil {
		return nil, err
	}
	var secrets []userSecret
	if !platform.Shared {
		secrets = append(secrets, ticketSecret(task.Token, cmp.Or(ticket.URL, batch)))
	}
	if len(task.Job.Secrets) > 0 {
		secrets = append(secrets, userSecret{valuesName(task.Token), string(script.Secrets(task.Secrets)), "private"})
	}
	return b.order(task, nameOf(batch), where, command), b.client.putSecrets(ctx, secrets...)
}

// Cancel implements backend.Backend.
func (b *Backend) Cancel(ctx context.Context, handles []backend.Handle) error {
	live, err := b.live(ctx)
	if err != nil {
		return err
	}
	_, err = remote.Each(ctx, handles, func(ctx context.Context, handle backend.Handle) (none backend.Status, err error) {
		jobs := live[nameOf(handle.Batch)]
		if jobs == nil {
			jobs, err = b.lookUp(ctx, handle)
		}
		for _, j := range jobs {
			if !j.Status.State.final() {
				err = errors.Join(err, b.client.stop(ctx, j.Metadata.ID))
			}
		}
		return none, err
	})
	return err
}

// Release implements backend.Releaser. The job's record stays until `lepton.keep` is over.
func (b *Backend) Release(ctx context.Context, handle backend.Handle) error {
	b.memories.Delete(handle.Batch)
	attempt, err := b.Attempt(handle)
	if err != nil {
		return err
	}
	return errors.Join(b.client.deleteSecret(ctx, valuesName(handle.Token)), b.client.deleteSecret(ctx, ticketName(handle.Token)), attempt.Release(ctx))
}

func (b *Backend) warn(what string, err error) {
	if err != nil {
		b.log.Warn(what, zap.Error(err))
	}
}

// nameOf shortens a batch's name to what Lepton takes, and keeps its random end.
func nameOf(batch string) string {
	const longest = 32
	name, random, _ := strings.CutLast(batch, "-")
	return run.Slug(name, longest-len(random)-1) + "-" + random
}

// labelKey marks our jobs, so that a listing leaves out the rest of the workspace.
const labelKey = "trainyard"

func (b *Backend) label() string {
	return fmt.Sprintf("root-%08x", crc32.ChecksumIEEE([]byte(b.cluster.Root)))
}

func valuesName(token run.Token) string { return "trainyard-" + string(token) + "-env" }

func ticketName(token run.Token) string { return "trainyard-" + string(token) }

func ticketSecret(token run.Token, value string) userSecret {
	return userSecret{ticketName(token), value, "private"}
}
