package kubernetes

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/trainyard/trainyard/internal/backend"
	"github.com/trainyard/trainyard/internal/backend/remote"
	"github.com/trainyard/trainyard/internal/runfolder"
	"github.com/trainyard/trainyard/run"
)

// attempt steers the pods of one attempt. All that it knows comes from the cluster and from its notes.
type attempt struct {
	*Backend
	plan
	api    *client
	view   *view
	token  run.Token
	folder runfolder.Attempt

	mu     sync.Mutex
	passes map[int]types.UID
	ending *ending
	// finished keeps the pods that ended well, so that deleting one later is no disruption.
	finished map[types.UID]*corev1.Pod
	// sent holds the last change that was asked for each pod, which the cache takes a moment to show.
	sent map[types.UID]change
	// stuck is since when the pods have been unable to start.
	stuck time.Time

	// life ends when the attempt is released. streams has an entry for each pod whose log is or was read.
	life    context.Context
	end     context.CancelFunc
	far     *remote.Attempt
	streams map[types.UID]*stream
	// tended means that its store objects are being looked after, and expired that no worker did so in time.
	tended, expired bool
}

type change int

const (
	ungated change = iota + 1
	stopped
	// abandoned is for a pod that has not started, and that we may not delete.
	abandoned
)

// open finds an attempt again. With keep, it is remembered until it is released.
func (b *Backend) open(ctx context.Context, handle backend.Handle, keep bool) (*attempt, error) {
	b.mu.Lock()
	a := b.attempts[handle.Token]
	b.mu.Unlock()
	if a != nil {
		return a, nil
	}
	a = &attempt{
		Backend: b, token: handle.Token, folder: handle.Folder,
		passes: map[int]types.UID{}, finished: map[types.UID]*corev1.Pod{}, sent: map[types.UID]change{},
		streams: map[types.UID]*stream{},
	}
	noted, err := readNote[plan](a.folder, planFile)
	if err != nil {
		return nil, err
	}
	if noted != nil {
		a.plan = *noted
		a.api, err = b.connect()
	} else {
		// It was never submitted, or its folder was deleted. There is then nowhere to collect logs.
		a.Shared, a.Companions = true, []string{secrets.Resource, services.Resource}
		a.api, a.place, err = b.locate(ctx, b.cluster.Kubernetes)
	}
	if err != nil {
		return nil, err
	}
	if a.ending, err = readNote[ending](a.folder, endingFile); err != nil {
		return nil, err
	}
	if err := a.readPasses(); err != nil {
		return nil, err
	}
	if a.far, err = b.site.Attempt(handle); err != nil {
		return nil, err
	}
	a.view = b.view(a.api, a.place)
	b.mu.Lock()
	defer b.mu.Unlock()
	if other := b.attempts[a.token]; other != nil {
		return other, nil
	} else if keep {
		a.life, a.end = context.WithCancel(b.ctx)
		b.attempts[a.token] = a
	}
	return a, nil
}

// forget drops what is remembered of an attempt, and ends its streams.
func (b *Backend) forget(token run.Token) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if a := b.attempts[token]; a != nil {
		a.end()
		delete(b.attempts, token)
	}
}

// readPasses reads those that are new. They are issued in order of rank.
func (a *attempt) readPasses() error {
	for rank := len(a.passes); rank < a.Nodes; rank++ {
		uid, err := readPass(a.folder, rank)
		if uid == "" {
			return err
		}
		a.passes[rank] = uid
	}
	return nil
}

// cached is the scene as the watches have it.
func (a *attempt) cached(batch string) scene {
	return a.scene(batch, a.view.workloads.get(string(a.token)), a.view.pods.get(string(a.token)))
}

// fresh is the scene as the API server has it now. The watches are not in step with each other, nor with
// a submission, so only this can show that something is missing.
func (a *attempt) fresh(ctx context.Context, batch string) (scene, error) {
	works, err := a.view.workloads.fetch(ctx, string(a.token))
	if err != nil {
		return scene{}, err
	}
	pods, err := a.view.pods.fetch(ctx, string(a.token))
	return a.scene(batch, works, pods), err
}

func (a *attempt) scene(batch string, works map[types.UID]seen[workload], pods map[types.UID]seen[corev1.Pod]) scene {
	s := scene{gated: map[int]*corev1.Pod{}, deleted: len(a.passes) > 0, warning: a.warning}
	for _, work := range works {
		if work.object.Name != batch {
			continue
		}
		if s.deleted = work.gone || work.object.DeletionTimestamp != nil; !s.deleted {
			s.work = work.object
		}
	}
	// A pod that is past the gate counts even if we have no note of it: another worker may have let it through.
	passes := maps.Clone(a.passes)
	for uid, pod := range pods {
		switch rank := rankOf(pod.object); {
		case !isGated(pod.object) && passes[rank] == "":
			passes[rank] = uid
		case isGated(pod.object) && !pod.gone && pod.object.DeletionTimestamp == nil && belongs(pod.object, batch):
			s.gated[rank] = pod.object
		}
	}
	for _, rank := range slices.Sorted(maps.Keys(passes)) {
		m := member{rank: rank, uid: passes[rank], pod: &corev1.Pod{}, gone: true}
		if pod := a.finished[m.uid]; pod != nil {
			m.pod, m.gone = pod, false
		} else if pod, known := pods[m.uid]; known {
			m.pod, m.gone = pod.object, pod.gone
		}
		if m.succeeded() && m.ending() == nil {
			a.finished[m.uid] = m.pod
		}
		s.members = append(s.members, m)
	}
	return s
}

func belongs(pod *corev1.Pod, batch string) bool { return strings.HasPrefix(pod.Name, batch+"-") }

func (a *attempt) warning(about types.UID) (newest seen[corev1.Event]) {
	for _, event := range a.view.warnings.get(string(about)) {
		if !strings.HasPrefix(event.object.Reason, "Failed") {
			continue
		}
		if newest.object == nil || event.object.LastTimestamp.After(newest.object.LastTimestamp.Time) {
			newest = event
		}
	}
	return newest
}

// admit lets the attempt's pods through the gate, once there is one for each rank.
func (a *attempt) admit(ctx context.Context, s scene) error {
	if len(s.gated) == 0 {
		return nil
	}
	if err := a.issuePasses(s); err != nil {
		return err
	}
	return a.each(slices.Collect(maps.Values(s.gated)), func(pod *corev1.Pod) (change, error) {
		if a.passes[rankOf(pod)] != pod.UID || a.sent[pod.UID] == ungated {
			return 0, nil
		}
		return ungated, a.patchPod(ctx, pod, `"schedulingGates": [{"$patch": "delete", "name": "`+gate+`"}]`)
	})
}

func (a *attempt) issuePasses(s scene) error {
	if len(a.passes) == a.Nodes || len(s.gated) < a.Nodes {
		return a.readPasses()
	}
	if claim, err := a.folder.Claim(); err != nil || claim != nil {
		return err // it was cancelled, or has run
	}
	for rank := range a.Nodes {
		if pod := s.gated[rank]; pod == nil {
			break
		} else if err := issuePass(a.folder, rank, pod.UID); err != nil {
			return err
		}
	}
	return a.readPasses()
}

// conclude notes why the attempt ends, before anything is done about it.
func (a *attempt) conclude(e *ending) error {
	if a.ending != nil {
		return nil
	}
	e.At = time.Now()
	if _, err := os.Stat(string(a.folder)); !errors.Is(err, fs.ErrNotExist) {
		if err := writeNote(a.folder, endingFile, e); err != nil {
			return err
		}
	}
	a.ending = e
	return nil
}

// halt ends the pods that have not ended. A running pod is given a deadline that has passed, because that stops it
// just as a deletion would, but keeps its log.
func (a *attempt) halt(ctx context.Context, s scene) error {
	var live []*corev1.Pod
	for _, m := range s.members {
		if !m.over() && !m.deleted() && a.sent[m.uid] < stopped {
			live = append(live, m.pod)
		}
	}
	return a.each(live, func(pod *corev1.Pod) (change, error) {
		running := member{pod: pod}.started()
		if running {
			if err := a.patchPod(ctx, pod, `"activeDeadlineSeconds": 1`); !answered(err) {
				return stopped, err
			}
		}
		err := a.api.remove(ctx, pods, a.Namespace, pod.Name, pod.UID)
		if apierrors.IsForbidden(err) && !running {
			return abandoned, nil
		}
		return stopped, err
	})
}

// patchPod changes fields of a pod's spec, and never of another pod that has taken its name.
func (a *attempt) patchPod(ctx context.Context, pod *corev1.Pod, fields string) error {
	patch := `{"metadata": {"uid": "` + string(pod.UID) + `"}, "spec": {` + fields + `}}`
	if err := a.api.patch(ctx, pods, a.Namespace, pod.Name, json.RawMessage(patch)); !apierrors.IsNotFound(err) {
		return err
	}
	return nil
}

// each changes several pods at once, and notes the changes that were made.
func (a *attempt) each(pods []*corev1.Pod, do func(*corev1.Pod) (change, error)) error {
	made := make([]change, len(pods))
	var group errgroup.Group
	group.SetLimit(atOnce)
	for i, pod := range pods {
		group.Go(func() error {
			change, err := do(pod)
			if err == nil {
				made[i] = change
			}
			return err
		})
	}
	err := group.Wait()
	for i, pod := range pods {
		a.sent[pod.UID] = max(a.sent[pod.UID], made[i])
	}
	return err
}

// quiet reports whether a pod of an ended attempt can run no more.
func (a *attempt) quiet(m member) bool {
	switch {
	case m.over(), m.stranded(), a.sent[m.uid] == abandoned:
		return true
	case !m.gone:
		return false
	case m.pod.Name != "" && m.pod.Spec.NodeName == "":
		return true
	}
	// A forced deletion removes the pod first, and only then does the node stop the container.
	return a.recorded(m.rank) || time.Since(a.ending.At) > grace
}

// recorded reports whether a rank's exit record is in the folder. Nothing follows it.
func (a *attempt) recorded(rank int) bool {
	_, err := os.Stat(a.folder.File(runfolder.ExitFile(rank)))
	return err == nil
}
