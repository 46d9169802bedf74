package ledger

import (
	"context"
	"fmt"
	"time"

	enumspb "go.temporal.io/api/enums/v1"

	"github.com/trainyard/trainyard/spec"
)

// LeaseTimeout is how long a team's active worker may be silent before another takes over.
const LeaseTimeout = 8 * time.Second

// Lease is what a team's active worker says of itself and its cluster, in the heartbeats that keep it active.
type Lease struct {
	// Cluster lacks the sources of secrets, and the store's credentials.
	Cluster *spec.Cluster `json:"cluster"`
	Worker  string        `json:"worker"`
	Version string        `json:"version"`
	// Trouble is why the worker can't take up its config. Unless Idle, it serves with the last one that it could.
	Trouble string `json:"trouble,omitempty"`
	Idle    bool   `json:"idle,omitempty"`
	// Held is false once the worker has stopped or fallen silent, and while it is idle.
	Held bool `json:"-"`
}

// Lease reads the last that a cluster's workers said. It is ErrNotFound if there has never been one.
func (b Book) Lease(ctx context.Context, cluster string) (*Lease, error) {
	described, err := b.DescribeWorkflowExecution(ctx, ClusterID(cluster), "")
	if err != nil && !Gone(err) {
		return nil, err
	}
	for _, step := range described.GetPendingActivities() {
		if lease := new(Lease); Decode(step.GetHeartbeatDetails(), lease) {
			lease.Held = !lease.Idle && step.GetState() == enumspb.PENDING_ACTIVITY_STATE_STARTED
			return lease, nil
		}
	}
	return nil, fmt.Errorf("%w: no worker has served the cluster %q", ErrNotFound, cluster)
}
