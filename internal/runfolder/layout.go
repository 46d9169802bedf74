// Package runfolder knows the layout of a run's folder and the formats of the files in it.
//
//	runs/ID.NONCE/run.json          the manifest
//	runs/ID.NONCE/trials/N/         a trial's job folder; a lone job uses the run's own folder
//	    work/  output/              the job's copy of the code, and its default output
//	    attempt-N/                  script, claim, logs, exit records, series
//
// Paths are absolute on disk, and relative to the store's prefix in an object store.
package runfolder

import (
	"path"
	"strconv"

	"github.com/trainyard/trainyard/run"
)

// Format is the version of the layout and of its files. Queued scripts outlive upgrades, so they record it.
const Format = 1

// Run is the folder of a lone job or a campaign.
type Run string

// Of gives the folder of a run under root. The nonce keeps apart runs that share an id and a root.
func Of(root string, id run.ID, nonce string) Run {
	return Run(path.Join(root, "runs", string(id)+"."+nonce))
}

// InStore gives the same folder relative to the root, which is also its name in a store.
func (r Run) InStore() Run { return Run(path.Join("runs", path.Base(string(r)))) }

// Root gives the cluster root that holds the run.
func (r Run) Root() string { return path.Dir(path.Dir(string(r))) }

// File is a file directly in the run's folder.
func (r Run) File(name string) string { return path.Join(string(r), name) }

// Batch is a folder for what a backend writes about one submission.
func (r Run) Batch(name string) string { return path.Join(string(r), "batches", name) }

// Job gives the folder of a trial, or of the lone job when trial is 0.
func (r Run) Job(trial int) Job {
	if trial == 0 {
		return Job(r)
	}
	return Job(path.Join(string(r), "trials", strconv.Itoa(trial)))
}

// Job is the folder that a job's attempts share.
type Job string

// Work is the job's own copy of the code.
func (j Job) Work() string { return path.Join(string(j), "work") }

// Output is the job's output folder, unless the job file names another.
func (j Job) Output() string { return path.Join(string(j), "output") }

// Attempt gives the folder of an attempt, counted from 1.
func (j Job) Attempt(number int) Attempt {
	return Attempt(path.Join(string(j), "attempt-"+strconv.Itoa(number)))
}

// Attempt is the folder of one attempt.
type Attempt string

// The files of an attempt that have fixed names. The job script knows them too.
const (
	ScriptFile  = "job.sh"
	SecretsFile = "secrets"
	LauncherLog = "launcher.log"
	SeriesFile  = "series.tsv"
	OutcomeFile = "outcome.json"
	claimFile   = "claim"
	revokedFile = "revoked"
	pulseFile   = "pulse"
)

// File is a file in the attempt's folder.
func (a Attempt) File(name string) string { return path.Join(string(a), name) }
