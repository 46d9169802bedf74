// Package kubernetes runs each attempt as a Kubeflow PyTorchJob or an Indexed Job.
//
// Controllers replace a pod that vanishes, and the replacement would run the command again. So every pod is created
// behind a scheduling gate, and the worker lets one pod through for each rank, after noting which in the attempt's folder.
package kubernetes

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/trainyard/trainyard/internal/backend"
	"github.com/trainyard/trainyard/internal/backend/remote"
	"github.com/trainyard/trainyard/run"
	"github.com/trainyard/trainyard/spec"
)

// Backend is one Kubernetes cluster.
type Backend struct {
	cluster *spec.Cluster
	site    *remote.Site
	log     *zap.Logger
	changed chan struct{}

	// ctx bounds the watches and the log streams, and group waits for them.
	ctx   context.Context
	stop  context.CancelFunc
	group sync.WaitGroup

	mu       sync.Mutex
	client   *client
	kinds    map[string]spec.Workload
	views    map[place]*view
	attempts map[run.Token]*attempt
}

// New returns the backend. It connects when it is first used.
func New(cluster *spec.Cluster, log *zap.Logger) *Backend {
	b := &Backend{
		cluster: cluster, site: remote.NewSite(cluster), log: log, changed: make(chan struct{}, 1),
		kinds: map[string]spec.Workload{}, views: map[place]*view{}, attempts: map[run.Token]*attempt{},
	}
	b.ctx, b.stop = context.WithCancel(context.Background())
	return b
}

// Close ends the watches and the log streams. Jobs go on.
func (b *Backend) Close() error {
	b.stop()
	b.group.Wait()
	return nil
}

// Traits implements backend.Backend. A query reads the informers' caches, so it can be frequent.
func (b *Backend) Traits() backend.Traits {
	return backend.Traits{
		Interval: 2 * time.Second, Pace: 100 * time.Millisecond, LogLag: 30 * time.Second, LauncherPerNode: true, Changed: b.changed,
	}
}

// Ping implements backend.Pinger.
func (b *Backend) Ping(ctx context.Context) error {
	c, where, err := b.locate(ctx, b.cluster.Kubernetes)
	if err != nil {
		return err
	}
	if err := c.serves(ctx, workloads[where.Kind], where.Namespace); err != nil {
		return err
	}
	return b.site.Ping(ctx)
}

func (b *Backend) signal() {
	select {
	case b.changed <- struct{}{}:
	default:
	}
}

// connect reads the kubeconfig. A failure is not remembered, so that mending the file is enough.
func (b *Backend) connect() (_ *client, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.client == nil {
		logClientTo(b.log)
		b.client, err = newClient(b.cluster.Kubernetes)
	}
	return b.client, err
}

// place is where a job's objects are.
type place struct {
	Namespace string        `json:"namespace"`
	Kind      spec.Workload `json:"kind"`
}

// locate fills in the namespace and the kind, where the settings leave them open.
func (b *Backend) locate(ctx context.Context, settings spec.Kubernetes) (*client, place, error) {
	c, err := b.connect()
	if err != nil {
		return nil, place{}, err
	}
	where := place{Namespace: cmp.Or(settings.Namespace, c.namespace)}
	b.mu.Lock()
	where.Kind = cmp.Or(settings.Kind, b.kinds[where.Namespace])
	b.mu.Unlock()
	if where.Kind != "" {
		return c, where, nil
	}
	// Rights are checked first, so Forbidden is also the answer for a kind that does not exist.
	switch err := c.serves(ctx, workloads[spec.PyTorchJob], where.Namespace); {
	case err == nil:
		where.Kind = spec.PyTorchJob
	case apierrors.IsNotFound(err), apierrors.IsForbidden(err):
		where.Kind = spec.IndexedJob
	default:
		return nil, where, err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.kinds[where.Namespace] = where.Kind
	return c, where, nil
}

// view follows all our jobs in one place, with three watches however many jobs there are.
type view struct {
	workloads feed[workload]
	pods      feed[corev1.Pod]
	// warnings only explain, so the view does without them if it must.
	warnings feed[corev1.Event]
}

func (b *Backend) view(c *client, where place) *view {
	b.mu.Lock()
	defer b.mu.Unlock()
	if v := b.views[where]; v != nil {
		return v
	}
	ours := metav1.ListOptions{LabelSelector: tokenLabel}
	byToken := func(object *unstructured.Unstructured) string { return object.GetLabels()[tokenLabel] }
	bySubject := func(event *unstructured.Unstructured) string {
		uid, _, _ := unstructured.NestedString(event.Object, "involvedObject", "uid")
		return uid
	}
	v := &view{
		feed[workload]{resource: c.Resource(workloads[where.Kind]).Namespace(where.Namespace), filter: ours, group: byToken, changed: b.signal},
		feed[corev1.Pod]{resource: c.Resource(pods).Namespace(where.Namespace), filter: ours, group: byToken, changed: b.signal},
		feed[corev1.Event]{
			resource: c.Resource(events).Namespace(where.Namespace), filter: metav1.ListOptions{FieldSelector: "type=Warning"},
			group: bySubject, changed: func() {},
		},
	}
	v.workloads.start(b.ctx, &b.group)
	v.pods.start(b.ctx, &b.group)
	v.warnings.start(b.ctx, &b.group)
	b.views[where] = v
	return v
}

// current returns nil if the view is up to date.
func (v *view) current(ctx context.Context) error {
	if err := v.workloads.current(ctx); err != nil {
		return fmt.Errorf("watch jobs: %w", err)
	}
	if err := v.pods.current(ctx); err != nil {
		return fmt.Errorf("watch pods: %w", err)
	}
	return nil
}
