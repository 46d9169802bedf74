package starter

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"

	"github.com/trainyard/trainyard/internal/doctor"
	"github.com/trainyard/trainyard/internal/ledger"
	"github.com/trainyard/trainyard/run"
	"github.com/trainyard/trainyard/spec"
	"github.com/trainyard/trainyard/worker"
)

// Doctor checks the config, Temporal, and each cluster or only the one named. On a team the workers check their
// own side. With send, each channel gets a notice. The error is for an unknown cluster alone.
func (c *Client) Doctor(ctx context.Context, only string, send bool) ([]doctor.Finding, error) {
	config, err := c.Config()
	found := doctor.Finding{Subject: "config", Detail: spec.ConfigPath()}
	if _, err := os.Stat(spec.ConfigPath()); err != nil {
		found.Detail = "there is none, which is fine; `trainyard init` writes one"
	}
	findings := []doctor.Finding{found.Unless(err, doctor.Mistake, "correct the file; `trainyard schema config` lets an editor check it")}
	if err != nil {
		return findings, nil
	}
	temporal := c.checkTemporal(ctx)
	findings = append(findings, temporal)
	if !c.Embedded() && temporal.Fix != "" && temporal.Health != doctor.Warning {
		return findings, nil
	}
	clusters, err := c.survey(ctx, only)
	if Unreachable(err) {
		return append(findings, doctor.Finding{Subject: "workers"}.Unless(err, doctor.Unreachable, "check Temporal and its database")), nil
	} else if err != nil {
		return nil, err
	}
	each := make([][]doctor.Finding, len(clusters))
	var checks sync.WaitGroup
	for i, cluster := range clusters {
		checks.Go(func() {
			switch {
			case !c.Embedded():
				each[i] = c.checkTeam(ctx, cluster, send)
			case temporal.Health == doctor.OK:
				each[i] = append(worker.Examine(ctx, cluster.settings, c.Log), workerFinding(cluster))
			default:
				each[i] = worker.Examine(ctx, cluster.settings, c.Log)
			}
		})
	}
	if c.Embedded() {
		findings = append(findings, doctor.Channels(ctx, "", config.Notify, os.LookupEnv, send)...)
	}
	checks.Wait()
	return append(findings, slices.Concat(each...)...), nil
}

func (c *Client) checkTemporal(ctx context.Context) doctor.Finding {
	if c.Embedded() {
		_, err := c.Book(ctx)
		return doctor.Finding{Subject: "Temporal", Detail: "embedded, in " + c.home}.
			Unless(err, doctor.Unreachable, "read "+c.file("server/server.log")+"; `trainyard server stop` ends a server that hangs")
	}
	ctx, cancel := context.WithTimeout(ctx, doctor.Patience)
	defer cancel()
	finding := doctor.Finding{Subject: "Temporal", Detail: c.team.HostPort + ", namespace " + c.team.Namespace}
	book, err := c.Book(ctx)
	var namespace *workflowservice.DescribeNamespaceResponse
	if err == nil {
		namespace, err = book.WorkflowService().DescribeNamespace(ctx, &workflowservice.DescribeNamespaceRequest{Namespace: book.Namespace})
	}
	if _, missing := errors.AsType[*serviceerror.NamespaceNotFound](err); missing {
		return finding.Unless(err, doctor.Mistake,
			"correct TEMPORAL_NAMESPACE, or run `temporal operator namespace create --retention 3650d --namespace "+book.Namespace+"`")
	}
	// A campaign's results are read from its trials, so the first must still be there when the last ends.
	if kept := namespace.GetConfig().GetWorkflowExecutionRetentionTtl().AsDuration(); err == nil && kept < 30*24*time.Hour {
		return finding.Unless(fmt.Errorf("the namespace %s forgets a run or a trial %s after its end", book.Namespace, spec.FormatDuration(kept)),
			doctor.Warning, "run `temporal operator namespace update --retention 3650d --namespace "+book.Namespace+"`")
	}
	return finding.Unless(err, doctor.Unreachable, "check TEMPORAL_ADDRESS or the profile, its TLS files or API key, and any tunnel")
}

func workerFinding(cluster ClusterStatus) doctor.Finding {
	finding := doctor.Finding{Cluster: cluster.Name, Subject: "worker", Health: doctor.OK, Detail: cluster.Worker}
	switch {
	case cluster.Worker == "":
		return finding.Unless(errors.New(cluster.Trouble), doctor.Unreachable, "if one should be running, its log says why it is not serving")
	case cluster.Trouble != "":
		return finding.Unless(errors.New(cluster.Trouble), doctor.Mistake, "correct the worker's config; it goes on with the last sound one")
	}
	return finding
}

// checkTeam asks a cluster's worker to check its side. One that has never had a worker is checked from here,
// where its first may be about to start.
func (c *Client) checkTeam(ctx context.Context, cluster ClusterStatus, send bool) []doctor.Finding {
	findings := []doctor.Finding{workerFinding(cluster)}
	if cluster.Version == "" {
		config, _ := c.Config() // Doctor has read it
		return slices.Concat(findings, worker.Examine(ctx, cluster.settings, c.Log), doctor.Channels(ctx, cluster.Name, config.Notify, os.LookupEnv, send))
	}
	if cluster.Worker != "" {
		findings = append(findings, c.checkup(ctx, cluster.Name, send)...)
	}
	const subject = "store, from here"
	if cluster.settings.Store.URL != "" {
		return append(findings, doctor.Store(ctx, cluster.settings, subject))
	}
	if _, err := os.Stat(cluster.settings.Root); err != nil {
		findings = append(findings, doctor.Finding{Cluster: cluster.Name, Subject: subject}.Unless(
			errors.New("there is none, and this machine does not see the worker's disk, so local edits and logs can't cross"),
			doctor.Warning, fmt.Sprintf("set clusters.%s.store in the worker's config", cluster.Name)))
	}
	return findings
}

func (c *Client) checkup(ctx context.Context, cluster string, send bool) (findings []doctor.Finding) {
	book, err := c.Book(ctx)
	var started client.WorkflowRun
	if err == nil {
		started, err = book.ExecuteWorkflow(ctx, client.StartWorkflowOptions{
			ID: "doctor:" + run.Nonce(), TaskQueue: ledger.LeaseQueue(cluster), WorkflowExecutionTimeout: 3 * doctor.Patience,
		}, ledger.CheckupWorkflow, send)
	}
	if err == nil {
		err = started.Get(ctx, &findings)
	}
	if err != nil {
		return []doctor.Finding{doctor.Finding{Cluster: cluster, Subject: "worker's checks"}.Unless(err, doctor.Unreachable, "read the worker's log")}
	}
	return findings
}
