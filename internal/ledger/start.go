package ledger

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"

	"github.com/trainyard/trainyard/run"
)

// ErrExists means that a run with this id is there already.
var ErrExists = errors.New("the id is taken")

// Start says how a run's workflow is started.
type Start struct {
	// Again allows the id of a run that has ended.
	Again bool
	// Details is Markdown for the top of the run's page in the UI.
	Details string
}

// StartJob starts a Job workflow.
func (b Book) StartJob(ctx context.Context, in JobInput, how Start) error {
	return b.start(ctx, JobWorkflow, &in.Status, in.Job, in, how)
}

// StartCampaign starts a Campaign workflow.
func (b Book) StartCampaign(ctx context.Context, in CampaignInput, how Start) error {
	return b.start(ctx, CampaignWorkflow, &in.Status, in.Campaign, in, how)
}

func (b Book) start(ctx context.Context, workflow string, status *run.Status, memo, input any, how Start) error {
	attributes := []temporal.SearchAttributeUpdate{ClusterKey.ValueSet(status.Cluster), StateKey.ValueSet(string(status.State))}
	if campaign, trial := status.ID.Split(); trial > 0 {
		attributes = append(attributes, CampaignKey.ValueSet(string(campaign)))
	}
	options := client.StartWorkflowOptions{
		ID:                                       string(status.ID),
		TaskQueue:                                TaskQueue(status.Cluster),
		WorkflowIDReusePolicy:                    enumspb.WORKFLOW_ID_REUSE_POLICY_REJECT_DUPLICATE,
		WorkflowExecutionErrorWhenAlreadyStarted: true,
		EnableEagerStart:                         true,
		Memo:                                     map[string]any{MemoKey: memo},
		TypedSearchAttributes:                    temporal.NewSearchAttributes(attributes...),
		StaticSummary:                            summary(status),
		StaticDetails:                            how.Details,
	}
	if how.Again {
		options.WorkflowIDReusePolicy = enumspb.WORKFLOW_ID_REUSE_POLICY_ALLOW_DUPLICATE
	}
	_, err := b.ExecuteWorkflow(ctx, options, workflow, input)
	if _, exists := errors.AsType[*serviceerror.WorkflowExecutionAlreadyStarted](err); exists {
		return fmt.Errorf("%w: %s", ErrExists, status.ID)
	}
	return err
}

// summary is one line, within Temporal's limit of 400 bytes once it is encoded.
func summary(status *run.Status) string {
	text := status.Name + " on " + status.Cluster
	if status.Counts != nil {
		text += fmt.Sprintf(": %d trials", status.Counts.Trials())
	} else if _, trial := status.ID.Split(); trial > 0 {
		var params []string
		for _, name := range slices.Sorted(maps.Keys(status.Params)) {
			if status.Swept(name) {
				params = append(params, name+"="+status.Params[name])
			}
		}
		text += ": " + strings.Join(params, " ")
	}
	return Markdown(text, 300)
}
