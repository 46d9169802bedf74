package lepton

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/trainyard/trainyard/internal/backend"
	"github.com/trainyard/trainyard/internal/backend/remote"
	"github.com/trainyard/trainyard/spec"
)

const (
	nodeLocal = "node-local"
	// valuesVariable brings the job's secrets, as bash.
	valuesVariable = "TRAINYARD_SECRETS"

	takeSecrets = `eval "$` + valuesVariable + `" && unset ` + valuesVariable
	// onlyOnce stands in for a claim. The ticket names the one submission that may start, until it has.
	onlyOnce = `[[ $TRAINYARD_TICKET == "$ty_batch" && ${LEPTON_JOB_FAILURE_COUNT:-0} == 0 ]] || ty_refuse "this job has run before" || return` + "\n"
)

func (b *Backend) platform(job *spec.Job) remote.Platform {
	p := remote.Platform{
		Rank: "$LEPTON_JOB_WORKER_INDEX", Master: "127.0.0.1", ID: "$LEPTON_JOB_NAME", Gate: takeSecrets, Upload: true,
	}
	if job.Resources.Nodes > 1 {
		p.Master = "$LEPTON_JOB_WORKER_PREFIX-0.$LEPTON_SUBDOMAIN"
	}
	for _, m := range mountsOf(job) {
		if m.From != nodeLocal && !m.Options.ReadOnly {
			p.Lasting = append(p.Lasting, m.Target)
		}
	}
	if p.Shared = remote.Within(b.cluster.Root, p.Lasting...); !p.Shared && !b.UsesStore(p) {
		p.Gate = onlyOnce + p.Gate
	}
	return p
}

func (b *Backend) order(task backend.Task, name string, where placement, command string) *order {
	job, settings := task.Job, task.Job.Lepton
	o := &order{Metadata: metadata{ID: name, Name: name, Labels: map[string]string{labelKey: b.label()}, Visibility: settings.Visibility}}
	s := &o.Spec
	s.Shape, s.Affinity.Groups, s.Affinity.Nodes = where.shape, []string{where.group}, settings.Nodes
	if where.nodes != nil {
		s.Affinity.Nodes = where.nodes
	}
	s.Completions, s.Parallelism, s.Connected = job.Resources.Nodes, job.Resources.Nodes, job.Resources.Nodes > 1
	s.Container.Image, s.Container.Command, s.PullSecrets = job.Image, []string{"/bin/bash", "-c", command}, settings.PullSecrets
	for _, ports := range settings.Ports {
		for number := ports.First; number <= ports.Last; number++ {
			if p := (port{number, ports.Protocol}); !slices.Contains(s.Container.Ports, p) {
				s.Container.Ports = append(s.Container.Ports, p)
			}
		}
	}
	s.Mounts, s.ShmMiB = mountsOf(job), settings.Shm.MiB()
	if queues(settings) {
		s.Queue.Priority, s.Queue.Preemptible, s.Queue.CanPreempt = cmp.Or(settings.Priority, "mid-4000"), settings.Preemptible, settings.CanPreempt
	}
	s.Reservation.ID, s.Security.Privileged = settings.Reservation, settings.Privileged
	s.KeepSeconds, s.Log.Collect = int(settings.Keep/time.Second), true

	refer := func(variable, secret string) {
		v := envVar{Name: variable}
		v.From.Secret = secret
		s.Envs = append(s.Envs, v)
	}
	for _, variable := range slices.Sorted(maps.Keys(settings.Secrets)) {
		refer(variable, settings.Secrets[variable])
	}
	if len(job.Secrets) > 0 {
		refer(valuesVariable, valuesName(task.Token))
	}
	if !b.platform(job).Shared {
		refer(remote.TicketVariable, ticketName(task.Token))
	}
	return o
}

func queues(settings spec.Lepton) bool {
	return settings.Priority != "" || settings.Preemptible || settings.CanPreempt
}

// mountsOf gives the volumes, and then the job's `mounts`: a source within a volume is that folder of it,
// and any other is the node's own.
func mountsOf(job *spec.Job) (mounts []mount) {
	add := func(target string, volume spec.LeptonVolume) {
		m := mount{From: volume.From, Path: volume.Path, Target: path.Clean(target)}
		m.Options.ReadOnly = volume.ReadOnly
		mounts = append(slices.DeleteFunc(mounts, func(old mount) bool { return old.Target == m.Target }), m)
	}
	targets := slices.Sorted(maps.Keys(job.Lepton.Volumes))
	for _, target := range targets {
		add(target, job.Lepton.Volumes[target])
	}
	for _, text := range job.Mounts {
		parts := strings.Split(text, ":")
		source := path.Clean(parts[0])
		volume := spec.LeptonVolume{From: nodeLocal, Path: source}
		for _, target := range targets {
			if remote.Within(source, target) {
				volume = job.Lepton.Volumes[target]
				volume.Path = path.Join(volume.Path, strings.TrimPrefix(source, path.Clean(target)))
			}
		}
		volume.ReadOnly = volume.ReadOnly || len(parts) > 2 && slices.Contains(strings.Split(parts[2], ","), "ro")
		add(parts[1], volume)
	}
	return mounts
}

func checkMounts(job *spec.Job) error {
	for _, m := range mountsOf(job) {
		if slices.Contains([]string{"/", "/etc", "/opt", "/usr", "/var"}, m.Target) {
			return backend.Reject("mounts: Lepton mounts nothing at %s; use a folder below it", m.Target)
		}
	}
	return nil
}

// Keeps implements backend.Container.
func (b *Backend) Keeps(job *spec.Job, dir string) bool { return b.platform(job).Keeps(dir) }
