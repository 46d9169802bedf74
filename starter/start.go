package starter

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/trainyard/trainyard/internal/ledger"
	"github.com/trainyard/trainyard/internal/runfolder"
	"github.com/trainyard/trainyard/internal/snapshot"
	"github.com/trainyard/trainyard/internal/verdict"
	"github.com/trainyard/trainyard/run"
	"github.com/trainyard/trainyard/spec"
)

// Started tells of a run that Start has begun or found.
type Started struct {
	ID run.ID
	// Attached means that the same run was there already.
	Attached bool
	Code     snapshot.Snapshot
}

// Start freezes the code and starts the run. If the draft's id is taken by the same job file, it attaches instead.
// from, unless empty, is an ended job in whose output this one goes on.
func (c *Client) Start(ctx context.Context, draft Draft, from run.ID) (started Started, err error) {
	template := draft.Template
	started.ID = template.ID
	if err := c.Runnable(draft); err != nil {
		return started, err
	}
	secrets, err := c.secretsToHand(template)
	if err != nil {
		return started, err
	}
	// A new server takes a second to start, and the code is frozen meanwhile.
	var book ledger.Book
	ready := make(chan error, 1)
	go func() {
		var err error
		book, err = c.ready(ctx, template.Cluster)
		ready <- err
	}()
	started.Code, err = c.freeze(ctx, template.Base())
	if readyErr := <-ready; err != nil {
		return started, err
	} else if readyErr != nil {
		return started, readyErr
	}
	digest := template.Digest() + string(from)
	if started.Attached, err = attach(ctx, book, template.ID, digest); started.Attached || err != nil {
		return started, err
	}
	manifest := c.manifest(draft, started.Code)
	if from != "" {
		if manifest.Output, err = outputToContinue(ctx, book, from, template); err != nil {
			return started, err
		}
	}
	if err := c.upload(ctx, template.Cluster, started.Code); err != nil {
		return started, err
	}
	state := newRun(manifest, digest)
	err = c.withSecrets(manifest, secrets, &state, started.Code.Archive, func(source ledger.Source) error {
		return startWorkflow(ctx, book, draft, manifest, state, source)
	})
	if errors.Is(err, ledger.ErrExists) {
		started.Attached, err = attach(ctx, book, template.ID, digest)
	}
	return started, err
}

func attach(ctx context.Context, book ledger.Book, id run.ID, digest string) (bool, error) {
	record, err := book.Get(ctx, id)
	switch {
	case errors.Is(err, ErrNotFound):
		return false, nil
	case err != nil:
		return false, err
	case record.Digest != digest:
		return false, fmt.Errorf("the id %s belongs to a run of another job file or other flags: choose another id", id)
	}
	return true, nil
}

// outputToContinue finds the output of an ended job. The worker checks again that nothing else writes there.
func outputToContinue(ctx context.Context, book ledger.Book, from run.ID, template *spec.Template) (string, error) {
	record, err := book.Get(ctx, from)
	switch {
	case err != nil:
		return "", err
	case record.Job == nil || template.IsCampaign():
		return "", fmt.Errorf("--from continues one job in one job: name a trial, as in %s, and sweep nothing", from.Trial(1))
	case !record.Report().State.Ended():
		return "", fmt.Errorf("%s still writes to its output: wait for it to end, or cancel it", from)
	case record.Status.Output == "":
		return "", fmt.Errorf("%s has no output to go on from: it never started, or its output ended with its containers", from)
	case record.Status.Cluster != template.Cluster:
		return "", fmt.Errorf("the output of %s is on %s: add --cluster %[2]s", from, record.Status.Cluster)
	}
	for other, err := range book.List(ctx, "ExecutionStatus = 'Running' AND "+TopLevel, ledger.Page) {
		if err != nil {
			return "", err
		}
		if other.Status.Output == record.Status.Output && !other.Status.State.Ended() {
			return "", fmt.Errorf("%s still writes to that output: wait for it to end, or cancel it", other.Status.ID)
		}
	}
	return record.Status.Output, nil
}

// withSecrets hands secrets to the embedded worker, calls start, and takes them back if nothing was started.
func (c *Client) withSecrets(manifest *runfolder.Manifest, secrets map[string]string, state *ledger.Run, archive string, start func(ledger.Source) error) error {
	if manifest.Handover = ""; len(secrets) > 0 {
		manifest.Handover = run.Nonce()
		if err := c.handover().Put(manifest.Handover, secrets); err != nil {
			return err
		}
	}
	state.Handover = manifest.Handover
	data, err := json.Marshal(manifest)
	if err == nil {
		err = start(ledger.Source{Manifest: data, Archive: archive})
	}
	if err != nil && len(secrets) > 0 && !Unreachable(err) && !errors.Is(err, context.Canceled) {
		return errors.Join(err, c.handover().Remove(manifest.Handover))
	}
	return err
}

func newRun(manifest *runfolder.Manifest, digest string) ledger.Run {
	template := manifest.Template
	return ledger.Run{Nonce: manifest.Nonce, Digest: digest, Notify: template.Base().Notify, Status: run.Status{
		ID: template.ID, Name: template.Name, Cluster: template.Cluster, User: template.User,
		State: run.Pending, Started: template.Started, Output: manifest.Output,
	}}
}

func startWorkflow(ctx context.Context, book ledger.Book, draft Draft, manifest *runfolder.Manifest, state ledger.Run, source ledger.Source) error {
	job, how := draft.Template.Base(), ledger.Start{Details: details(book, manifest)}
	if !draft.Template.IsCampaign() {
		state.Status.Kind, state.Status.Params = run.KindJob, job.Params
		return book.StartJob(ctx, ledger.JobInput{
			Run: state, Policy: verdict.PolicyOf(job), Continues: manifest.Output != "", Source: &source,
		}, how)
	}
	status := &state.Status
	status.Kind, status.Counts = run.KindCampaign, &run.Counts{Total: draft.Plan.Points, Rejected: draft.Plan.Rejected}
	status.Goal, status.Parallel, status.Budget = job.Sweep.Goal(), job.Sweep.Parallel, job.Sweep.Budget.GPUHours
	status.Axes = draft.Template.AxisNames()
	return book.StartCampaign(ctx, ledger.CampaignInput{
		Run: state, Target: job.Sweep.Target, MaxFailures: job.Sweep.MaxFailures, Source: source,
	}, how)
}

// details is the Markdown at the top of a run's page in the UI.
func details(book ledger.Book, manifest *runfolder.Manifest) string {
	template, job := manifest.Template, manifest.Template.Base()
	facts := []string{"Started by " + template.User, job.Resources.String()}
	if job.Image != "" {
		facts = append(facts, "Image "+job.Image)
	}
	if code := manifest.Code; code.Commit != "" {
		facts = append(facts, fmt.Sprintf("Commit %.12s", code.Commit))
		if code.Dirty {
			facts[len(facts)-1] += ", with uncommitted changes"
		}
	}
	var text strings.Builder
	for _, fact := range facts {
		text.WriteString("- " + ledger.Markdown(fact, 500) + "\n")
	}
	if template.IsCampaign() {
		query := url.Values{"query": {ledger.Is(ledger.CampaignKey, template.ID)}}
		fmt.Fprintf(&text, "- [The trials](/namespaces/%s/workflows?%s), which each run a command like this:\n", url.PathEscape(book.Namespace), query.Encode())
	}
	return text.String() + "\n" + ledger.CodeBlock(job.Run, 2000)
}
