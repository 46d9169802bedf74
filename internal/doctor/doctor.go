// Package doctor checks what jobs will need, from the process that would need it, and says how to fix each fault.
package doctor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/trainyard/trainyard/internal/backend"
	"github.com/trainyard/trainyard/internal/notify"
	"github.com/trainyard/trainyard/internal/secret"
	"github.com/trainyard/trainyard/internal/store"
	"github.com/trainyard/trainyard/run"
	"github.com/trainyard/trainyard/spec"
)

// Patience is how long anything is given to answer.
const Patience = 15 * time.Second

// Health is how a check came out.
type Health string

// The ways that a check comes out.
const (
	OK          Health = "ok"
	Warning     Health = "warning"
	Mistake     Health = "mistake"
	Unreachable Health = "unreachable"
)

// Finding is the result of one check. It holds no secret.
type Finding struct {
	// Cluster is empty for what all clusters share.
	Cluster string `json:"cluster,omitempty"`
	Subject string `json:"subject"`
	Health  Health `json:"health"`
	Detail  string `json:"detail"`
	Fix     string `json:"fix,omitempty"`
}

// Unless gives the finding as sound, unless err says what is wrong.
func (f Finding) Unless(err error, health Health, fix string) Finding {
	if f.Health = OK; err == nil {
		return f
	}
	if f.Health, f.Detail, f.Fix = health, err.Error(), fix; errors.Is(err, context.DeadlineExceeded) {
		f.Detail = "no answer in time: " + f.Detail
	}
	return f
}

// Getenv looks up an environment variable.
type Getenv = func(string) (string, bool)

// Cluster checks a cluster's scheduler, root, store and secrets.
func Cluster(ctx context.Context, cluster *spec.Cluster, open func() (backend.Backend, error), getenv Getenv) []Finding {
	var stored []Finding
	var storing sync.WaitGroup
	if cluster.Store.URL != "" {
		storing.Go(func() { stored = []Finding{Store(ctx, cluster, "store")} })
	}
	findings := []Finding{
		Finding{Cluster: cluster.Name, Subject: "scheduler", Detail: string(cluster.Backend) + " answers"}.
			Unless(ping(ctx, open), Unreachable, schedulerFix(cluster)),
		Finding{Cluster: cluster.Name, Subject: "root", Detail: cluster.Root}.
			Unless(writable(cluster.Root), Mistake, fmt.Sprintf("set clusters.%s.root to a folder that the worker may write to", cluster.Name)),
	}
	storing.Wait()
	findings = append(findings, stored...)
	for _, name := range slices.Sorted(maps.Keys(cluster.Secrets)) {
		_, err := secret.Resolve(cluster.Secrets[name], getenv)
		findings = append(findings, Finding{Cluster: cluster.Name, Subject: "secret " + name, Detail: "found"}.
			Unless(err, Mistake, sourceFix(cluster.Secrets[name], "clusters."+cluster.Name+".secrets."+name)))
	}
	return findings
}

func ping(ctx context.Context, open func() (backend.Backend, error)) error {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	target, err := open()
	if closer, ok := target.(io.Closer); ok {
		defer func() { _ = closer.Close() }()
	}
	if pinger, ok := target.(backend.Pinger); ok && err == nil {
		return pinger.Ping(ctx)
	}
	return err
}

func schedulerFix(cluster *spec.Cluster) string {
	switch cluster.Backend {
	case spec.BackendSlurm:
		return "make `sinfo` work where the worker runs: load Slurm's module, set SLURM_CONF, or ask whether the controller is up"
	case spec.BackendKubernetes:
		return fmt.Sprintf("check the context and namespace in clusters.%s.kubernetes, renew the login, and grant the rights in deploy/kubernetes/rbac.yaml", cluster.Name)
	}
	return fmt.Sprintf("check the address and the login in clusters.%s.%s", cluster.Name, cluster.Backend)
}

func writable(dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	file, err := os.CreateTemp(dir, ".doctor-")
	if err != nil {
		return err
	}
	_, err = file.WriteString("A full disk refuses this.\n")
	return errors.Join(err, file.Close(), os.Remove(file.Name()))
}

// Store writes, reads and removes one object in a cluster's store.
func Store(ctx context.Context, cluster *spec.Cluster, subject string) Finding {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	finding := Finding{Cluster: cluster.Name, Subject: subject, Detail: cluster.Store.URL}
	fix := fmt.Sprintf("check the url, endpoint and credentials in clusters.%s.store, or the AWS variables", cluster.Name)
	objects, err := store.OpenS3(cluster.Store)
	if err != nil {
		return finding.Unless(err, Mistake, fix)
	}
	return finding.Unless(objects.Check(ctx), Unreachable, fix)
}

// Channels checks that each channel's address or password can be found. With send, each also gets a notice.
// cluster names the worker whose channels they are, or is empty.
func Channels(ctx context.Context, cluster string, channels map[string]spec.Channel, getenv Getenv, send bool) []Finding {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	findings := make([]Finding, len(channels))
	var checks sync.WaitGroup
	for i, name := range slices.Sorted(maps.Keys(channels)) {
		checks.Go(func() {
			findings[i] = channel(ctx, name, channels[name], getenv, send)
			findings[i].Cluster = cluster
		})
	}
	checks.Wait()
	return findings
}

func channel(ctx context.Context, name string, to spec.Channel, getenv Getenv, send bool) Finding {
	finding := Finding{Subject: "channel " + name, Health: OK, Detail: "set up; --notify sends it a notice"}
	sources := []*spec.Source{to.Slack, to.Webhook}
	if to.Email != nil {
		sources = append(sources, to.Email.Password)
	}
	for _, source := range sources {
		if source == nil {
			continue
		}
		if _, err := secret.Resolve(*source, getenv); err != nil {
			return finding.Unless(err, Mistake, sourceFix(*source, "notify."+name))
		}
	}
	if !send {
		return finding
	}
	finding.Detail = "took a notice"
	return finding.Unless(notify.Send(ctx, to, getenv, notify.Notice{
		Event: spec.EventEnd, Detail: "This is a test from `trainyard doctor`.",
		Status: run.Status{ID: "doctor", Name: "doctor", Kind: run.KindJob, State: run.Succeeded},
	}), Mistake, "correct notify."+name+" in the config")
}

func sourceFix(source spec.Source, key string) string {
	if source.Env != "" {
		return fmt.Sprintf("export %s, or change %s", source.Env, key)
	}
	return fmt.Sprintf("put the value in %s, or change %s", source.File, key)
}
