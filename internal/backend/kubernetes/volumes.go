package kubernetes

import (
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/trainyard/trainyard/internal/backend/remote"
	"github.com/trainyard/trainyard/spec"
)

// volumesOf gives a pod its shared memory, its claims, and the job's mounts. A mount comes from the claim
// that holds its source, or else from the node.
func volumesOf(job *spec.Job) (volumes []corev1.Volume, mounts []corev1.VolumeMount) {
	k := job.Kubernetes
	add := func(source corev1.VolumeSource) string {
		volumes = append(volumes, corev1.Volume{Name: fmt.Sprint("volume-", len(volumes)), VolumeSource: source})
		return volumes[len(volumes)-1].Name
	}
	shm := &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory}
	if k.Shm > 0 {
		shm.SizeLimit = quantity(k.Shm)
	}
	volumes = []corev1.Volume{{Name: "shm", EmptyDir: shm}}
	byTarget := map[string]corev1.VolumeMount{"/dev/shm": {Name: "shm"}}

	// A pod that names one claim in two volumes never starts.
	byClaim := map[string]string{}
	for _, target := range slices.Sorted(maps.Keys(k.Volumes)) {
		v := k.Volumes[target]
		if byClaim[v.Claim] == "" {
			byClaim[v.Claim] = add(corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: v.Claim}})
		}
		byTarget[path.Clean(target)] = corev1.VolumeMount{Name: byClaim[v.Claim], SubPath: v.SubPath, ReadOnly: v.ReadOnly}
	}
	for _, text := range job.Mounts {
		source, target, readOnly := parseMount(text)
		if v, ok := volumeAt(k, source); ok {
			byTarget[target] = corev1.VolumeMount{Name: byClaim[v.Claim], SubPath: v.SubPath, ReadOnly: readOnly || v.ReadOnly}
		} else {
			// Without a type, a mistyped path would be created empty.
			name := add(corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: source, Type: new(corev1.HostPathDirectory)}})
			byTarget[target] = corev1.VolumeMount{Name: name, ReadOnly: readOnly}
		}
	}
	for _, target := range slices.Sorted(maps.Keys(byTarget)) {
		mount := byTarget[target]
		mount.MountPath = target
		mounts = append(mounts, mount)
	}
	return volumes, mounts
}

func parseMount(text string) (source, target string, readOnly bool) {
	parts := strings.Split(text, ":")
	return path.Clean(parts[0]), path.Clean(parts[1]), len(parts) > 2 && slices.Contains(strings.Split(parts[2], ","), "ro")
}

// volumeAt finds the innermost volume that holds a path. The result's SubPath leads to that path.
func volumeAt(k spec.Kubernetes, name string) (found spec.Volume, ok bool) {
	for _, target := range slices.Sorted(maps.Keys(k.Volumes)) {
		if rest, inside := below(target, name); inside {
			found, ok = k.Volumes[target], true
			found.SubPath = path.Join(found.SubPath, rest)
		}
	}
	return found, ok
}

// below gives a path relative to a folder that holds it. The folder itself gives "".
func below(dir, name string) (rest string, ok bool) {
	rest, err := filepath.Rel(dir, name)
	if rest == "." {
		return "", true
	}
	return rest, err == nil && filepath.IsLocal(rest)
}

// platformOf tells how a job's containers are set up.
func (b *Backend) platformOf(job *spec.Job) remote.Platform {
	root, held := volumeAt(job.Kubernetes, b.cluster.Root)
	p := remote.Platform{Shared: held && !root.ReadOnly, Rank: "$" + rankVariable, Master: "$" + masterVariable, Upload: true}
	_, mounts := volumesOf(job)
	for _, mount := range mounts {
		if mount.Name != "shm" && !mount.ReadOnly {
			p.Lasting = append(p.Lasting, mount.MountPath)
		}
	}
	return p
}

// Keeps implements backend.Container.
func (b *Backend) Keeps(job *spec.Job, dir string) bool { return b.platformOf(job).Keeps(dir) }
