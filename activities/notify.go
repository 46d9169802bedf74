package activities

import (
	"context"
	"errors"
	"fmt"
	"slices"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"

	"github.com/trainyard/trainyard/internal/ledger"
	"github.com/trainyard/trainyard/internal/notify"
	"github.com/trainyard/trainyard/spec"
)

// Notices is a notice and the channels that may want it.
type Notices struct {
	notify.Notice
	Channels []string `json:"channels,omitempty"`
	Handover string   `json:"handover,omitempty"`
}

// Notify leaves the notice to a workflow of its own, so that a dead channel can't delay the run.
func (a *Activities) Notify(ctx context.Context, in Notices) error {
	in.Link = a.Link(in.Status.ID)
	in.Channels = slices.DeleteFunc(in.Channels, func(name string) bool { return !slices.Contains(a.Channels[name].On, in.Event) })
	if len(in.Channels) == 0 {
		return a.Forget(ctx, in)
	}
	info := activity.GetInfo(ctx)
	_, err := a.Book.ExecuteWorkflow(ctx, client.StartWorkflowOptions{
		ID:                    fmt.Sprintf("notice:%s:%s:%s", in.Status.ID, info.WorkflowExecution.RunID, info.ActivityID),
		TaskQueue:             info.TaskQueue,
		WorkflowIDReusePolicy: enumspb.WORKFLOW_ID_REUSE_POLICY_REJECT_DUPLICATE,
		StaticSummary:         ledger.Markdown(fmt.Sprintf("%s of %s", in.Event, in.Status.ID), 300),
	}, ledger.NoticeWorkflow, in)
	return err
}

// Deliver tries one channel once.
func (a *Activities) Deliver(ctx context.Context, channel string, in Notices) error {
	ctx, stop := a.keepAlive(ctx, nil)
	defer stop()
	config, known := a.Channels[channel]
	if !known {
		return refuse(fmt.Sprintf("the channel %q is no longer in the config", channel))
	}
	err := notify.Send(ctx, config, a.Handover.Getenv(in.Handover), in.Notice)
	if errors.Is(err, notify.ErrPermanent) {
		return refuse(err.Error())
	}
	return err
}

// Forget removes the secrets that the CLI handed over, once a run's last notice has gone.
func (a *Activities) Forget(_ context.Context, in Notices) error {
	if in.Event != spec.EventEnd || in.Handover == "" {
		return nil
	}
	return a.Handover.Remove(in.Handover)
}
