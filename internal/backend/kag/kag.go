// Package kag runs jobs as builder jobs of an OpenSPG server.
//
// The server has no names for jobs, no failed state and no logs, and it reruns what fails. So a token in the
// request finds a job again, the scheduler's diary tells how it fares, and the job reports through the store.
// The package is written from the server's source, and has not met a live one.
package kag

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strconv"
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

// Backend is an OpenSPG server. Its exported fields can be changed before its first use.
type Backend struct {
	*remote.Site
	// Interval is the time between queries, and LogLag how long a job that was told to stop may take to report.
	Interval, LogLag time.Duration

	cluster *spec.Cluster
	log     *zap.Logger
	client  client
	// memories holds a *memory for each batch's name.
	memories sync.Map
}

// New returns the backend.
func New(cluster *spec.Cluster, log *zap.Logger) *Backend {
	b := &Backend{
		Site: remote.NewSite(cluster), Interval: 10 * time.Second, LogLag: 45 * time.Second,
		cluster: cluster, log: log, client: client{url: cluster.KAG.URL, http: http.Client{Timeout: 2 * time.Minute}},
	}
	b.Identify = b.identify
	return b
}

// Traits implements backend.Backend.
func (b *Backend) Traits() backend.Traits {
	return backend.Traits{Interval: b.Interval, Pace: b.Interval / 10, LauncherPerNode: true}
}

// Ping implements backend.Pinger.
func (b *Backend) Ping(ctx context.Context) error {
	return errors.Join(b.client.call(ctx, "/builder/getById?id=0", nil, nil), b.Site.Ping(ctx))
}

// Vet implements backend.Backend.
func (b *Backend) Vet(job *spec.Job) error {
	switch {
	case job.KAG.URL != b.cluster.KAG.URL:
		return backend.Reject("kag.url: a job can't choose the server; add a cluster for it to the config")
	case len(job.Mounts) > 0:
		return backend.Reject("mounts: KAG mounts nothing; remove them, and have the job fetch its data")
	case job.Checkpoint != nil:
		return backend.Reject("checkpoint: KAG has no disk that outlives an attempt; remove the key")
	}
	platform := b.platform()
	if keys := needingStore(job); keys != "" && !b.UsesStore(platform) {
		return backend.Reject("%s: KAG returns no logs and keeps no secrets; give the cluster a `store`, or do without", keys)
	}
	return b.Site.Vet(job, platform)
}

// Check implements backend.Backend.
func (b *Backend) Check(ctx context.Context, job *spec.Job) error {
	if err := b.Vet(job); err != nil {
		return err
	}
	if b.client.address() == "" {
		return errNoServer
	}
	if _, err := projectOf(job); err != nil {
		return err
	}
	return b.Site.Check(ctx, job, b.platform())
}

func needingStore(job *spec.Job) string {
	var keys []string
	for key, used := range map[string]bool{
		"success": len(job.Success.Stdout)+len(job.Success.Stderr) > 0, "metrics": len(job.Metrics) > 0,
		"hang": job.Hang > 0, "secrets": len(job.Secrets) > 0,
	} {
		if used {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return strings.Join(keys, ", ")
}

func projectOf(job *spec.Job) (int64, error) {
	text := strings.TrimSpace(os.Getenv("KAG_PROJECT_ID"))
	if job.KAG.Project != 0 {
		return job.KAG.Project, nil
	} else if text == "" {
		return 0, backend.Reject("kag.project: no project is named; set it, or KAG_PROJECT_ID for the worker")
	}
	project, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return 0, backend.Reject("KAG_PROJECT_ID is %q; set it to the project's number", text)
	}
	return project, nil
}

// notRerun stands in for a claim where there is no store: the scheduler's diary shows that this is a rerun.
const notRerun = `	ty_ask() { curl -s -m 20 -H 'Content-Type: application/json' -d "$2" %s"$1"; } 2>/dev/null
	[[ $(ty_ask /builder/search '{"computingConf": "'"$TRAINYARD_LAUNCH"'", "pageNo": 1, "pageSize": 1}') =~ \"taskId\":\ ?([0-9]+) ]] || return 0
	[[ $(ty_ask /scheduler/task/search '{"jobId": '"${BASH_REMATCH[1]}"', "type": "%s"}') != *%s* ]] || ty_refuse "this is the server's rerun"`

// platform takes the ranks from the engine if that gives any.
func (b *Backend) platform() remote.Platform {
	p := remote.Platform{Rank: "${NODE_RANK-$RANK}", Master: "$MASTER_ADDR", ID: "$TRAINYARD_SERIAL", Upload: true, StoreSecrets: true}
	if !b.UsesStore(p) {
		p.Gate = fmt.Sprintf(notRerun, script.Quote(b.client.address()), engineTask, resubmitted)
	}
	return p
}

// withInstall puts the install step in front of `setup`.
func withInstall(task backend.Task) backend.Task {
	job := *task.Job
	if job.KAG.Install {
		words := append(strings.Fields(job.KAG.Pip), "install", "-e", ".")
		if job.KAG.Index != "" {
			words = append(words, "-i", job.KAG.Index)
		}
		job.Setup = `(cd -- "$ty_work" && ` + script.Words(words...) + ")\n" + job.Setup
	}
	task.Job = &job
	return task
}

// requestFor has the defaults of KAG's own launcher.
func requestFor(job *spec.Job, project int64, command string) request {
	r := job.Resources
	body := request{
		Project: project, Command: command, Image: job.Image, Pool: job.KAG.Pool, UserNumber: job.KAG.UserNumber,
		Workers: r.Nodes, CPUs: float64(cmp.Or(r.CPUs, 8)), GPUs: r.GPUs,
		MemoryMiB: cmp.Or(r.Memory, 8<<30).MiB(), StorageMiB: cmp.Or(r.Storage, 50<<30).MiB(),
	}
	if r.GPUs > 0 {
		body.GPUType = strings.ToUpper(r.GPUType)
	}
	return body
}

// launchOf is a batch's token. It has a fixed length, and no character that SQL takes for a wildcard.
func launchOf(batch string) string {
	sum := sha256.Sum256([]byte(batch))
	return fmt.Sprintf("ty%x", sum[:10])
}

// Render implements backend.Backend.
func (b *Backend) Render(task backend.Task) (string, error) {
	project, _ := projectOf(task.Job) // The worker's environment may name it.
	shown := requestFor(task.Job, project, "(the script below)")
	shown.Envs.Launch, shown.Envs.Serial = "(a new token)", "(a new token)"
	body, err := json.MarshalIndent(shown, "# ", "  ")
	return fmt.Sprintf("# POST /public/v1/builder/kag/submit\n# %s\n\n%s", body, b.Script(withInstall(task), b.platform())), err
}

// Submit implements backend.Backend. A job's id is that of its builder job.
func (b *Backend) Submit(ctx context.Context, batch backend.Batch) (_ []string, err error) {
	task := withInstall(batch.Tasks[0])
	defer func() {
		if !b.Unwanted(task, err) {
			return
		}
		if err := b.Release(ctx, backend.Handle{Token: task.Token, Folder: task.Dir()}); err != nil {
			b.log.Warn("could not clean up after a submission", zap.Error(err))
		}
	}()
	project, err := projectOf(task.Job)
	if err != nil {
		return nil, err
	}
	command, err := b.Command(task, b.platform(), batch.Name)
	if err != nil {
		return nil, err
	}
	ticket, err := b.Prepare(ctx, task, b.platform())
	if err != nil {
		return nil, err
	}
	// The engine's own shell need not be bash.
	body := requestFor(task.Job, project, "exec bash -c "+script.Quote(command))
	body.Envs.Launch = launchOf(batch.Name)
	id, err := b.submit(ctx, body, ticket)
	refusal, answered := errors.AsType[*failure](err)
	switch {
	case err == nil:
		return []string{id}, nil
	case answered && refusal.code == illegalParams && refusal.message == "project is null":
		return nil, backend.Reject("kag.project: the server has no project %d", project)
	case answered && refusal.code == illegalParams:
		return nil, backend.Reject("%v", err)
	case answered:
		return nil, fmt.Errorf("%w: %w", backend.ErrUnexplained, err)
	case neverSent(err):
		return nil, fmt.Errorf("%w: %w", backend.ErrNotSent, err)
	}
	return nil, err
}

func (b *Backend) submit(ctx context.Context, body request, ticket remote.Ticket) (id string, err error) {
	var created builder
	body.Envs.Serial, body.Envs.Ticket = run.Nonce(), ticket.URL
	err = b.client.call(ctx, "/builder/kag/submit", body, &created)
	return created.id(), err
}

// identify finds the builder job that made a claim.
func (b *Backend) identify(ctx context.Context, batch, serial string) (string, error) {
	builders, err := b.client.builders(ctx, launchOf(batch))
	for _, candidate := range builders {
		if candidate.request.Envs.Serial == serial {
			return candidate.id(), nil
		}
	}
	return serial, err
}

// Cancel implements backend.Backend. The server's stop may not reach the workers, so the claim is revoked too.
func (b *Backend) Cancel(ctx context.Context, handles []backend.Handle) error {
	_, err := remote.Each(ctx, handles, func(ctx context.Context, handle backend.Handle) (none backend.Status, err error) {
		builders, err := b.client.builders(ctx, launchOf(handle.Batch))
		return none, errors.Join(err, b.client.disable(ctx, builders...), b.revoke(ctx, handle))
	})
	return err
}

// revoke has the handle's job stop itself, if it is the one that runs the attempt.
func (b *Backend) revoke(ctx context.Context, handle backend.Handle) error {
	attempt, err := b.Attempt(handle)
	if err != nil {
		return err
	}
	if claim, err := handle.Folder.Claim(); err != nil {
		return err
	} else if claim != nil && claim.Batch == handle.Batch {
		if err := handle.Folder.Revoke(); err != nil {
			return err
		}
	}
	return attempt.Sync(ctx)
}

// Release implements backend.Releaser.
func (b *Backend) Release(ctx context.Context, handle backend.Handle) error {
	b.memories.Delete(handle.Batch)
	attempt, err := b.Attempt(handle)
	if err != nil {
		return err
	}
	return attempt.Release(ctx)
}

// Keeps implements backend.Container.
func (b *Backend) Keeps(_ *spec.Job, dir string) bool { return b.platform().Keeps(dir) }
