// Package ledger is what Trainyard keeps in Temporal: the names that workers and clients agree on, the state of
// each run, and the way to read it back.
//
// A run's state is its workflow's input and also its memo. So it can be read, and listed in pages, with no worker
// and no replay, and a run continues as new or is retried by starting from it.
package ledger

import (
	"strings"

	"go.temporal.io/sdk/temporal"

	"github.com/trainyard/trainyard/run"
)

// The workflow types.
const (
	JobWorkflow      = "Job"
	CampaignWorkflow = "Campaign"
	NoticeWorkflow   = "Notice"
	ClusterWorkflow  = "Cluster"
	CheckupWorkflow  = "Checkup"
)

// The signals, each with the type that it carries.
const (
	// ProgressSignal gives a job a watch.Progress.
	ProgressSignal = "progress"
	// GrantSignal answers a trial's Request with a bool.
	GrantSignal = "grant"
	// CommandSignal gives a campaign a Command.
	CommandSignal = "command"
	// RequestSignal gives a campaign a Request.
	RequestSignal = "request"
	// SuspectSignal gives a campaign a run.Exclusion.
	SuspectSignal = "suspect"
)

// The search attributes.
var (
	ClusterKey  = temporal.NewSearchAttributeKeyKeyword("TrainyardCluster")
	CampaignKey = temporal.NewSearchAttributeKeyKeyword("TrainyardCampaign")
	StateKey    = temporal.NewSearchAttributeKeyKeyword("TrainyardState")
	ClassKey    = temporal.NewSearchAttributeKeyKeyword("TrainyardClass")
)

// Attributes names the search attributes, which a namespace must have.
func Attributes() []string {
	return []string{ClusterKey.GetName(), CampaignKey.GetName(), StateKey.GetName(), ClassKey.GetName()}
}

// MemoKey is the memo field that holds a Job or a Campaign.
const MemoKey = "trainyard"

// TaskQueue is where a cluster's active worker takes work from.
func TaskQueue(cluster string) string { return "trainyard/" + cluster }

// LeaseQueue is where a cluster's workers wait for their turn to be the active one.
func LeaseQueue(cluster string) string { return "trainyard-lease/" + cluster }

// ClusterID is the id of the workflow that holds a cluster's lease. No run's id has a colon.
func ClusterID(cluster string) string { return "cluster:" + cluster }

// WatchID is the id of the activity that waits for an attempt, by which the poller completes it.
func WatchID(token run.Token) string { return "watch-" + string(token) }

// Is makes the part of a visibility query that compares a search attribute with any text.
func Is[T ~string](key temporal.SearchAttributeKeyKeyword, value T) string {
	return key.GetName() + " = '" + strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(string(value)) + "'"
}
