package slurm

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/trainyard/trainyard/spec"
)

var typedGPU = regexp.MustCompile(`\bgpu:([^:(,\s]+):\d`)

// gpuTypes lists the types in the cluster's GRES. Many sites give their GPUs none.
func (b *Backend) gpuTypes(ctx context.Context) ([]string, error) {
	b.mu.Lock()
	known := b.site.gpuTypes
	b.mu.Unlock()
	if known != nil {
		return known, nil
	}
	out, err := call(ctx, "", "sinfo", "--all", "--noheader", "--format=%G")
	if err != nil {
		return nil, err
	}
	types := []string{}
	for _, match := range typedGPU.FindAllStringSubmatch(out, -1) {
		types = append(types, match[1])
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.site.gpuTypes = types
	return types, nil
}

// fit spells the job's GPU type as the site does, as in "H100" or "nvidia_h100_80gb". It drops the type where
// GPUs have none, since Slurm would refuse it. A type that matches nothing is left for Slurm to refuse.
func (s site) fit(job *spec.Job) *spec.Job {
	wanted := job.Resources.GPUType
	if wanted == "" || s.gpuTypes == nil {
		return job
	}
	fitted := *job
	exact := slices.IndexFunc(s.gpuTypes, func(name string) bool { return strings.EqualFold(name, wanted) })
	partial := slices.IndexFunc(s.gpuTypes, func(name string) bool {
		return slices.Contains(strings.FieldsFunc(strings.ToLower(name), func(r rune) bool { return r == '_' || r == '-' }), wanted)
	})
	switch {
	case len(s.gpuTypes) == 0:
		fitted.Resources.GPUType = ""
	case exact >= 0:
		fitted.Resources.GPUType = s.gpuTypes[exact]
	case partial >= 0:
		fitted.Resources.GPUType = s.gpuTypes[partial]
	}
	return &fitted
}
