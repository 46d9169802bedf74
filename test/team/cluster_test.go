//go:build linux

package team

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/trainyard/trainyard/internal/testlab"
	"github.com/trainyard/trainyard/internal/testlab/user"
	"github.com/trainyard/trainyard/run"
)

// clusterRow is a part of what `clusters --json` prints.
type clusterRow struct {
	Name, Worker, Trouble    string
	Standby                  []string
	Running, Queued, Pending int
}

func TestCampaignsOutliveEveryPart(t *testing.T) {
	t.Parallel()
	const trials, atOnce = 10, 2
	slurmConf, lab := testlab.Slurm(t, false), testlab.Kubernetes(t)
	database, databaseAddress, databaseReady := postgres(t)
	temporal, address := temporalOn(t, databaseAddress)

	// The store is slow to start, so the workers come up meanwhile, and get it through a change of their config.
	disk := t.TempDir()
	volume, claim := lab.Volume(t)
	operator := member(t, address)
	operator.Env = append(operator.Env, "SLURM_CONF="+slurmConf, "KUBECONFIG="+lab.Kubeconfig)
	configure := func(store string) {
		operator.Write(operator.Config, fmt.Sprintf(`clusters:
  hpc: {backend: slurm, root: %[1]s/root, max_jobs: %[2]d, %[3]s}
  cloud: {backend: kubernetes, root: %[4]s/root, max_jobs: %[2]d, kubernetes: {volumes: {%[4]s: %[5]s}}, defaults: {image: '%[6]s'}, %[3]s}
`, disk, atOnce, store, volume, claim, lab.Image))
	}
	configure("")
	first, cloud := startWorker(t, operator, "--cluster", "hpc"), startWorker(t, operator, "--cluster", "cloud")
	store := testlab.S3(t)
	configure(fmt.Sprintf("store: {url: '%s', endpoint: '%s', region: %s, credentials: %s}", store.URL, store.Endpoint, store.Region, store.Credentials))
	first.await("/readyz", "active")
	cloud.await("/readyz", "active")
	second := startWorker(t, operator, "--cluster", "hpc")
	second.await("/readyz", "standing by")

	// The laptop has no config, and no way to either cluster.
	me := laptop(t, address, disk, volume)
	var keys map[string]string
	testlab.Must(t, json.Unmarshal([]byte(read(store.Credentials)), &keys))
	for name, value := range keys {
		me.Env = append(me.Env, strings.ToUpper(name)+"="+value)
	}
	testlab.Eventually(t, "both workers to have the store", user.Patience, func() bool {
		checked := me.Try("doctor")
		return checked.Code == 0 && strings.Count(checked.Stdout, "✓ store, from here") == 2
	})
	gates, ids := map[string]gate{"hpc": {t, disk}, "cloud": {t, volume}}, map[string]string{}
	for cluster, g := range gates {
		ids[cluster] = me.Start(g.sweep(me, cluster, trials), "--cluster", cluster)
	}

	// Each part is killed with trials running, and those end while it is down.
	for round, part := range []struct {
		name    string
		victim  *process
		restore func()
	}{
		{"Temporal", temporal, temporal.start},
		{"PostgreSQL", database, func() { database.startUntil(databaseReady) }},
		{"the active Slurm worker", nil, nil},
		{"the Kubernetes worker", cloud.process, cloud.start},
	} {
		for _, g := range gates {
			g.awaitStarts((round + 1) * atOnce)
		}
		if part.victim == nil {
			if !strings.Contains(first.get("/metrics"), `trainyard_worker_active{cluster="hpc"} 1`) {
				first, second = second, first
			}
			part.victim, part.restore = first.process, func() {
				second.await("/readyz", "active")
				first.start()
			}
		}
		t.Log("killing", part.name)
		part.victim.signal(syscall.SIGKILL)
		for _, g := range gates {
			g.open(g.started()...)
		}
		for _, g := range gates {
			testlab.Eventually(t, "the trials to end", user.Patience, func() bool {
				return strings.Count(read(filepath.Join(g.dir, "tally")), "end") >= (round+1)*atOnce
			})
		}
		part.restore()
	}
	for cluster, g := range gates {
		g.awaitStarts(trials)
		last := g.started()[trials-1]
		seen, err := os.Create(filepath.Join(t.TempDir(), "log"))
		testlab.Must(t, err)
		follow := me.Command(t.Context(), "logs", "--follow", ids[cluster]+"/"+last)
		follow.Stdout, follow.Stderr = seen, seen
		testlab.Must(t, follow.Start())
		testlab.Eventually(t, "a running trial's log to reach the laptop", user.Patience, func() bool { return read(seen.Name()) != "" })
		g.open(g.started()...)
		testlab.Must(t, follow.Wait())
		testlab.Must(t, seen.Close())
		if got, want := read(seen.Name()), fmt.Sprintf("working on %s\nloss %[1]s\n", last); got != want {
			t.Errorf("logs --follow on %s printed %q, want %q", cluster, got, want)
		}
	}
	for cluster, g := range gates {
		g.check(me, ids[cluster], trials, atOnce)
	}
	// The Kubernetes worker has only the rights in deploy/kubernetes/rbac.yaml.
	if log := read(cloud.log); strings.Contains(log, "forbidden") {
		t.Errorf("the worker lacked a right:\n%s", log)
	}

	me.Run("report", ids["hpc"], "-o", "report.html")
	contains(t, read(filepath.Join(me.Dir, "report.html")), ids["hpc"], "loss")

	id := me.Start("--cluster", "hpc", "--", "sleep", "600")
	job := me.Await(id, "the job to run", func(s run.Status) bool { return s.State == run.Running })
	var clusters []clusterRow
	if me.JSON(&clusters, "clusters", "--json"); len(clusters) != 2 || clusters[1].Name != "hpc" || clusters[1].Running != 1 ||
		clusters[1].Worker == "" || len(clusters[1].Standby) == 0 || clusters[0].Running != 0 {
		t.Errorf("clusters: %+v", clusters)
	}
	me.Run("cancel", id)
	if left := testlab.SlurmCommand(t, slurmConf, "squeue", "--noheader", "--states=RUNNING,PENDING", "--format=<%i>"); strings.Contains(left, "<"+job.Last().BackendID+">") {
		t.Errorf("the cancelled job %s is still in the queue", job.Last().BackendID)
	}
}
