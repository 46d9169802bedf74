package lepton

import (
	"cmp"
	"context"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/trainyard/trainyard/internal/backend"
	"github.com/trainyard/trainyard/spec"
)

// placement is where a job runs, in Lepton's ids. Nodes is nil unless some are to be avoided.
type placement struct {
	group, shape string
	nodes        []string
}

// catalog remembers the workspace's node groups and their shapes for a little while.
type catalog struct {
	mu     sync.Mutex
	read   time.Time
	groups []nodeGroup
	shapes map[string][]shape
}

// place resolves the job's node group and shape.
func (c *catalog) place(ctx context.Context, api *client, job *spec.Job) (placement, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.read) > time.Minute {
		if err := api.get(ctx, "/dedicated-node-groups", nil, &c.groups); err != nil {
			return placement{}, err
		}
		c.read, c.shapes = time.Now(), map[string][]shape{}
	}
	wanted := job.Lepton.NodeGroup
	i := slices.IndexFunc(c.groups, func(g nodeGroup) bool { return g.Metadata.is(wanted) })
	if i < 0 {
		return placement{}, backend.Reject("lepton.node_group: the workspace has no %q; choose from %s",
			wanted, names(c.groups, func(g nodeGroup) string { return g.Metadata.Name }))
	}
	group := c.groups[i].Metadata.ID
	if queues(job.Lepton) && !c.groups[i].Status.Quota {
		return placement{}, backend.Reject("lepton: node group %s has no queue; remove priority, preemptible and can_preempt", wanted)
	}
	shapes, known := c.shapes[group]
	if !known {
		if err := api.get(ctx, "/shapes", url.Values{"node_groups": {group}, "purpose": {"job"}}, &shapes); err != nil {
			return placement{}, err
		}
		c.shapes[group] = shapes
	}
	shape, err := chooseShape(shapes, job)
	return placement{group: group, shape: shape}, err
}

func (m metadata) is(name string) bool { return strings.EqualFold(m.Name, name) || m.ID == name }

func (s shape) name() string { return cmp.Or(s.Metadata.Name, s.Metadata.ID) }

func names[T any](items []T, name func(T) string) string {
	var all []string
	for _, item := range items {
		all = append(all, name(item))
	}
	return cmp.Or(strings.Join(all, ", "), "none")
}

func chooseShape(shapes []shape, job *spec.Job) (string, error) {
	r, wanted := job.Resources, job.Lepton.Shape
	if wanted != "" {
		i := slices.IndexFunc(shapes, func(s shape) bool { return s.Metadata.is(wanted) })
		switch {
		case i < 0:
			return "", backend.Reject("lepton.shape: node group %s has no %q; choose from %s", job.Lepton.NodeGroup, wanted, names(shapes, shape.name))
		case r.GPUs > 0 && shapes[i].Spec.GPUs != float64(r.GPUs):
			return "", backend.Reject("lepton.shape: %s has %g GPUs, but resources.gpus is %d; make them agree, or leave the shape out", wanted, shapes[i].Spec.GPUs, r.GPUs)
		}
		return shapes[i].name(), nil
	}
	fitting := slices.DeleteFunc(slices.Clone(shapes), func(s shape) bool {
		return s.Spec.GPUs != float64(r.GPUs) || s.Spec.CPUs < float64(r.CPUs) || s.Spec.MemoryMiB*(1<<20) < float64(r.Memory) ||
			r.GPUs > 0 && !hasType(s.name(), r.GPUType)
	})
	if len(fitting) == 0 {
		return "", backend.Reject("resources: no shape of node group %s has exactly %d GPUs, with the type, CPUs and memory asked for; change them, or set lepton.shape to one of %s",
			job.Lepton.NodeGroup, r.GPUs, names(shapes, shape.name))
	}
	return slices.MinFunc(fitting, func(a, b shape) int {
		return cmp.Or(cmp.Compare(a.Spec.CPUs, b.Spec.CPUs), cmp.Compare(a.Spec.MemoryMiB, b.Spec.MemoryMiB))
	}).name(), nil
}

// hasType finds h100 in gpu.8xh100-80gb, but not a10 in gpu.a100.
func hasType(shape, gpuType string) bool {
	return gpuType == "" || regexp.MustCompile(`(?i)(\.|\dx)`+regexp.QuoteMeta(gpuType)+`($|[.-])`).MatchString(shape)
}

// nodesBut lists the nodes that the job may use, as Lepton has no list of nodes to avoid. It is nil if too few are left.
func (b *Backend) nodesBut(ctx context.Context, group string, job *spec.Job, avoid []string) (ids []string, err error) {
	var nodes []struct{ Metadata metadata }
	if err := b.client.get(ctx, "/dedicated-node-groups/"+url.PathEscape(group)+"/nodes", nil, &nodes); err != nil {
		return nil, err
	}
	for _, node := range nodes {
		if only := job.Lepton.Nodes; !slices.ContainsFunc(avoid, node.Metadata.is) && (len(only) == 0 || slices.Contains(only, node.Metadata.ID)) {
			ids = append(ids, node.Metadata.ID)
		}
	}
	if len(ids) < job.Resources.Nodes {
		return nil, nil
	}
	return ids, nil
}
