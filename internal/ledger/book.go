package ledger

import (
	"context"
	"errors"
	"fmt"
	"iter"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"

	"github.com/trainyard/trainyard/run"
)

// ErrNotFound means that Temporal has no such run.
var ErrNotFound = errors.New("no such run")

// Book reads runs from one Temporal namespace.
type Book struct {
	client.Client
	Namespace string
}

// Get reads a run as it is now.
func (b Book) Get(ctx context.Context, id run.ID) (*Record, error) {
	described, err := b.DescribeWorkflowExecution(ctx, string(id), "")
	if Gone(err) {
		return nil, fmt.Errorf("%w: %s", ErrNotFound, id)
	} else if err != nil {
		return nil, err
	}
	record, err := newRecord(described.GetWorkflowExecutionInfo())
	if err != nil || !record.Open {
		return record, err
	}
	for _, step := range described.GetPendingActivities() {
		record.observe(step)
	}
	if task := described.GetPendingWorkflowTask(); task.GetState() == enumspb.PENDING_WORKFLOW_TASK_STATE_SCHEDULED {
		record.Stalled = task.GetOriginalScheduledTime().AsTime()
	}
	return record, nil
}

// Gone reports whether Temporal said that a workflow or an activity does not exist, or has ended.
func Gone(err error) bool {
	_, gone := errors.AsType[*serviceerror.NotFound](err)
	return gone
}

// List yields the latest record of each run that matches a visibility query: the open ones first, then by the time
// that they ended. A listing can lag a moment behind Get. After an error it yields nothing more.
func (b Book) List(ctx context.Context, query string, firstPage int) iter.Seq2[*Record, error] {
	type page struct {
		*workflowservice.ListWorkflowExecutionsResponse
		err error
	}
	return func(yield func(*Record, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		// The next page is fetched while this one is decoded.
		fetch := func(token []byte, size int) <-chan page {
			fetched := make(chan page, 1)
			go func() {
				response, err := b.ListWorkflow(ctx, &workflowservice.ListWorkflowExecutionsRequest{
					Namespace: b.Namespace, PageSize: int32(size), NextPageToken: token,
					Query: "ExecutionStatus != 'ContinuedAsNew' AND " + query,
				})
				fetched <- page{response, err}
			}()
			return fetched
		}
		seen := map[string]bool{}
		for next := fetch(nil, firstPage); next != nil; {
			current := <-next
			if current.err != nil {
				yield(nil, current.err)
				return
			}
			if next = nil; len(current.NextPageToken) > 0 {
				next = fetch(current.NextPageToken, nextPage(current.ListWorkflowExecutionsResponse))
			}
			for _, info := range current.Executions {
				id := info.GetExecution().GetWorkflowId()
				if seen[id] {
					continue
				}
				seen[id] = true
				record, err := newRecord(info)
				if !errors.Is(err, ErrNotFound) && (!yield(record, err) || err != nil) {
					return
				}
			}
		}
	}
}

// Page is the size of a first page, for a caller that wants the whole listing.
const Page = 500

// nextPage doubles the size of a page until a reply nears gRPC's usual limit. Pages should be few,
// because Temporal's SQL stores find each one by walking past all those before it.
func nextPage(last *workflowservice.ListWorkflowExecutionsResponse) int {
	const limit = 4 << 20
	n := max(1, len(last.Executions))
	return max(1, min(2*n, n*limit/last.Size()))
}

// Trials yields every trial that a campaign has launched, in no order. It looks up the few that the listing lags on.
func (b Book) Trials(ctx context.Context, campaign *Campaign) iter.Seq2[*Record, error] {
	return func(yield func(*Record, error) bool) {
		id := campaign.Status.ID
		listed := make([]bool, campaign.Cursor.Drawn+1)
		for record, err := range b.List(ctx, Is(CampaignKey, id), Page) {
			if err != nil {
				yield(nil, err)
				return
			}
			_, n := record.Status.ID.Split()
			if record.Nonce != campaign.Nonce || n < len(listed) && record.Open && !campaign.InFlight.Has(n) {
				continue
			}
			if n < len(listed) {
				listed[n] = true
			}
			if !yield(record, nil) {
				return
			}
		}
		for n := 1; n < len(listed); n++ {
			if listed[n] {
				continue
			}
			record, err := b.Get(ctx, id.Trial(n))
			if !errors.Is(err, ErrNotFound) && (!yield(record, err) || err != nil) {
				return
			}
		}
	}
}

// Input reads what the workflow of a record was started with.
func (b Book) Input(ctx context.Context, record *Record, into any) error {
	first, err := b.GetWorkflowHistory(ctx, string(record.Status.ID), record.RunID, false, enumspb.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT).Next()
	if err != nil {
		return err
	}
	if !Decode(first.GetWorkflowExecutionStartedEventAttributes().GetInput(), into) {
		return fmt.Errorf("the history of %s has no input that this release can read", record.Status.ID)
	}
	return nil
}
