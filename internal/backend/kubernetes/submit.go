package kubernetes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"go.uber.org/zap"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/trainyard/trainyard/internal/backend"
	"github.com/trainyard/trainyard/internal/backend/remote"
	"github.com/trainyard/trainyard/run"
	"github.com/trainyard/trainyard/spec"
)

const defaultStuckAfter = 5 * time.Minute

// Vet implements backend.Backend.
func (b *Backend) Vet(job *spec.Job) error {
	if own := b.cluster.Kubernetes; job.Kubernetes.Kubeconfig != own.Kubeconfig || job.Kubernetes.Context != own.Context {
		return backend.Reject("kubernetes.kubeconfig and kubernetes.context belong in the cluster's own section; add a cluster for the other context")
	}
	return b.site.Vet(job, b.platformOf(job))
}

// Check implements backend.Backend. The API server, with its admission policies, judges a dry run.
func (b *Backend) Check(ctx context.Context, job *spec.Job) error {
	if err := b.Vet(job); err != nil {
		return err
	}
	if _, err := b.connect(); err != nil {
		return backend.Reject("%v", err)
	}
	c, where, err := b.locate(ctx, job.Kubernetes)
	if err != nil {
		return err
	}
	if err := b.site.Check(ctx, job, b.platformOf(job)); err != nil {
		return err
	}
	task := backend.Task{Job: job, Token: run.NewToken(run.Nonce(), 0, 0)}
	m, err := newManifest(task, where, "check-"+run.Nonce(), "true", nil)
	if err != nil {
		return backend.Reject("%v", err)
	}
	_, err = send(ctx, c.post(m.workload.resource, where.Namespace).Param("dryRun", metav1.DryRunAll), m.workload.body)
	if err = refusal(err, where); errors.Is(err, backend.ErrFull) {
		return nil
	}
	return err
}

// Render implements backend.Backend. The manifest is followed by the script, as a comment.
func (b *Backend) Render(task backend.Task) (string, error) {
	k, platform, name := task.Job.Kubernetes, b.platformOf(task.Job), backend.BatchName(task)
	values := map[string][]byte{}
	for _, secret := range task.Job.Secrets {
		values[secret] = []byte{}
	}
	if b.site.UsesStore(platform) {
		values[remote.TicketVariable] = []byte{}
	}
	if _, err := b.site.Command(task, platform, name); err != nil {
		return "", err
	}
	m, err := newManifest(task, place{k.Namespace, cmp.Or(k.Kind, spec.PyTorchJob)}, name, "(starts the script below)", values)
	if err != nil {
		return "", err
	}
	var text strings.Builder
	for _, o := range append(m.companions, m.workload) {
		data, err := yaml.Marshal(o.body)
		if err != nil {
			return "", err
		}
		fmt.Fprintf(&text, "---\n%s", data)
	}
	text.WriteString("\n")
	for line := range strings.Lines(b.site.Script(task, platform)) {
		text.WriteString("# " + line)
	}
	return text.String(), nil
}

// Submit implements backend.Backend. The batch's name is the workload's, and its id.
func (b *Backend) Submit(ctx context.Context, batch backend.Batch) ([]string, error) {
	task := batch.Tasks[0]
	c, where, err := b.locate(ctx, task.Job.Kubernetes)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", backend.ErrNotSent, err)
	}
	m, p, err := b.prepare(ctx, c, where, batch)
	if err == nil {
		err = b.create(ctx, c, m, where, task.Token)
	}
	if err == nil {
		return []string{batch.Name}, nil
	}
	if _, rejected := errors.AsType[*backend.Rejection](err); rejected || errors.Is(err, backend.ErrFull) || errors.Is(err, backend.ErrNotSent) {
		// Nothing will release an attempt that was not queued.
		far, failure := b.site.Attempt(backend.Handle{Token: task.Token, Folder: task.Dir()})
		if failure == nil {
			failure = far.Release(ctx)
		}
		if failure = errors.Join(failure, c.removeCompanions(ctx, p, task.Token)); failure != nil {
			b.log.Info("could not clean up after a refused job", zap.String("batch", batch.Name), zap.Error(failure))
		}
	}
	return nil, err
}

// prepare puts in place what the pods will look for, and notes the plan.
func (b *Backend) prepare(ctx context.Context, c *client, where place, batch backend.Batch) (*manifest, plan, error) {
	task := batch.Tasks[0]
	platform := b.platformOf(task.Job)
	p := plan{
		place: where, Server: c.server, Nodes: task.Job.Resources.Nodes, Shared: platform.Shared,
		StuckAfter: cmp.Or(task.Job.Kubernetes.StuckAfter, defaultStuckAfter),
	}
	command, err := b.site.Command(task, platform, batch.Name)
	if err != nil {
		return nil, p, err
	}
	b.forget(task.Token)
	ticket, err := b.site.Prepare(ctx, task, platform)
	if err != nil {
		return nil, p, err
	}
	values := map[string][]byte{}
	for name, value := range task.Secrets {
		values[name] = []byte(value)
	}
	if ticket.URL != "" {
		values[remote.TicketVariable] = []byte(ticket.URL)
	}
	m, err := newManifest(task, where, batch.Name, command, values)
	if err != nil {
		return nil, p, backend.Reject("%v", err)
	}
	for _, o := range m.companions {
		p.Companions = append(p.Companions, o.resource.Resource)
	}
	if err := writeNote(task.Dir(), planFile, p); err != nil {
		return nil, p, fmt.Errorf("%w: %w", backend.ErrNotSent, err)
	}
	return m, p, nil
}

func (b *Backend) create(ctx context.Context, c *client, m *manifest, where place, token run.Token) error {
	for _, o := range m.companions {
		_, err := send(ctx, c.post(o.resource, where.Namespace), o.body)
		if apierrors.IsAlreadyExists(err) {
			err = c.patch(ctx, o.resource, where.Namespace, companionName(token), o.body)
		}
		if answered(err) {
			return refusal(err, where)
		} else if err != nil {
			return fmt.Errorf("%w: %w", backend.ErrNotSent, err)
		}
	}
	created, err := send(ctx, c.post(m.workload.resource, where.Namespace), m.workload.body)
	if apierrors.IsAlreadyExists(err) {
		return nil // the name is ours alone, so the request was repeated on its way
	} else if err != nil {
		return refusal(err, where)
	}
	owned := metav1.PartialObjectMetadata{OwnerReferences: []metav1.OwnerReference{{
		APIVersion: m.workload.resource.GroupVersion().String(), Kind: string(where.Kind), Name: created.Name, UID: created.UID,
	}}}
	for _, o := range m.companions {
		// Release deletes them in any case.
		if err := c.patch(ctx, o.resource, where.Namespace, companionName(token), owned); err != nil {
			b.log.Info("could not tie an object to its job", zap.String("batch", created.Name), zap.Error(err))
		}
	}
	return nil
}

// refusal puts the API server's answer to a creation in the poller's terms.
func refusal(err error, where place) error {
	switch {
	case !answered(err):
		return err
	case apierrors.IsForbidden(err) && overQuota(err.Error()):
		return fmt.Errorf("%w: %w", backend.ErrFull, err)
	case apierrors.IsUnauthorized(err), apierrors.IsTooManyRequests(err), apierrors.IsConflict(err):
		return fmt.Errorf("%w: %w", backend.ErrNotSent, err)
	case apierrors.IsNotFound(err) && where.Kind == spec.PyTorchJob && !strings.HasPrefix(err.Error(), "namespaces"):
		return backend.Reject("the cluster has no Kubeflow training operator; install it, or set kubernetes.kind to Job")
	}
	return backend.Reject("%v", err)
}

func (c *client) removeCompanions(ctx context.Context, p plan, token run.Token) (err error) {
	for _, resource := range p.Companions {
		err = errors.Join(err, c.remove(ctx, secrets.GroupVersion().WithResource(resource), p.Namespace, companionName(token), ""))
	}
	return err
}
