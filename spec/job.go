// Package spec reads job files and the config, and resolves a job file into the job that each trial runs.
package spec

import (
	"fmt"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/trainyard/trainyard/run"
)

// Job is a job file with its layers merged, its expressions filled in and its defaults applied.
type Job struct {
	Name      string              `yaml:"name"`
	Cluster   string              `yaml:"cluster"`
	Image     string              `yaml:"image"`
	Mounts    []string            `yaml:"mounts"`
	Code      Code                `yaml:"code"`
	Links     []string            `yaml:"links"`
	Output    string              `yaml:"output" path:"true"`
	Resources Resources           `yaml:"resources"`
	Env       map[string]EnvValue `yaml:"env"`
	PassEnv   []string            `yaml:"pass_env"`
	Secrets   []string            `yaml:"secrets"`
	// Setup, Wrap and Run are bash, with each expression's value already quoted for its place.
	Setup string `yaml:"setup"`
	Wrap  string `yaml:"wrap"`
	Run   string `yaml:"run"`
	// Params holds each param as typed, by dotted name.
	Params     map[string]string `yaml:"-"`
	Success    Success           `yaml:"success"`
	Metrics    map[string]Metric `yaml:"metrics"`
	Retry      Retry             `yaml:"retry"`
	Checkpoint *Checkpoint       `yaml:"checkpoint"`
	Hang       time.Duration     `yaml:"hang"`
	Sweep      Sweep             `yaml:"sweep"`
	Notify     []string          `yaml:"notify"`

	// Each backend's section holds the cluster's settings, overridden by the job's.
	Slurm      Slurm      `yaml:"slurm"`
	Kubernetes Kubernetes `yaml:"kubernetes"`
	Lepton     Lepton     `yaml:"lepton"`
	KAG        KAG        `yaml:"kag"`
}

// Code says what is frozen for the job. With neither Dir nor Git there is no code.
type Code struct {
	// Dir is an absolute path on the machine where the job file was loaded.
	Dir    string `yaml:"-"`
	Git    string `yaml:"git"`
	Commit string `yaml:"commit"`
}

// Resources is what a job asks for. All but Nodes and Time are per node, and 0 leaves the choice to the cluster.
type Resources struct {
	Nodes   int           `yaml:"nodes" default:"1" min:"1" max:"1000000"`
	GPUs    int           `yaml:"gpus" max:"1000000"`
	GPUType string        `yaml:"gpu_type"`
	CPUs    int           `yaml:"cpus"`
	Memory  Size          `yaml:"memory"`
	Storage Size          `yaml:"storage"`
	Tasks   int           `yaml:"tasks" default:"1" min:"1" max:"1000000"`
	Time    time.Duration `yaml:"time"`
}

// GPUHours is what these resources cost when held for d.
func (r Resources) GPUHours(d time.Duration) float64 {
	return float64(r.Nodes*r.GPUs) * d.Hours()
}

// String describes the resources in a few words, as in "2 nodes × 8 h100, 2h".
func (r Resources) String() string {
	text := english.Plural(r.Nodes, "node", "")
	if r.GPUs > 0 && r.GPUType != "" {
		text += fmt.Sprintf(" × %d %s", r.GPUs, r.GPUType)
	} else if r.GPUs > 0 {
		text += " × " + english.Plural(r.GPUs, "GPU", "GPUs")
	}
	if r.Tasks > 1 {
		text += fmt.Sprintf(", %d tasks a node", r.Tasks)
	}
	if r.Time > 0 {
		text += ", " + FormatDuration(r.Time)
	}
	return text
}

// Size is a number of bytes.
type Size int64

// EnvValue is literal text, unless Expand asks the job's shell to expand it as it would a here-document.
type EnvValue struct {
	Text   string `yaml:"expand"`
	Expand bool   `yaml:"-"`
}

// Success lists the regular expressions that a successful attempt prints, each on one line.
type Success struct {
	Stderr         []string `yaml:"stderr"`
	Stdout         []string `yaml:"stdout"`
	IgnoreExitCode bool     `yaml:"ignore_exit_code"`
}

// Metric is read from the logs by Pattern, or derived from other metrics by Expr.
// The value is the group named "value", or else the first group not named "step".
type Metric struct {
	Pattern string `yaml:"pattern"`
	Reduce  Reduce `yaml:"reduce" default:"last" oneof:"last first min max mean median sum"`
	Skip    int    `yaml:"skip"`
	Expr    string `yaml:"expr"`
	// Inputs holds the params and vars that Expr reads, by dotted name.
	Inputs map[string]any `yaml:"-" json:",omitempty"`
}

// Reduce says how a metric's samples become one number.
type Reduce string

// The reductions.
const (
	Last   Reduce = "last"
	First  Reduce = "first"
	Min    Reduce = "min"
	Max    Reduce = "max"
	Mean   Reduce = "mean"
	Median Reduce = "median"
	Sum    Reduce = "sum"
)

// Retry holds the allowances for further attempts, and the user's own diagnosis rules.
type Retry struct {
	Failures      int `yaml:"failures"`
	Interruptions int `yaml:"interruptions" default:"10"`
	// Backoff is the first pause before another attempt. It doubles while attempts make no progress.
	Backoff time.Duration `yaml:"backoff" default:"5s"`
	Rules   []Rule        `yaml:"rules"`
}

// Rule gives a class and an action to failures whose log matches Pattern.
type Rule struct {
	Pattern string     `yaml:"pattern"`
	Class   run.Class  `yaml:"class" default:"user-rule"`
	Action  run.Action `yaml:"action" default:"retry" oneof:"retry stop exclude resume"`
}

// Checkpoint lets a job go on past its time limit, in further attempts.
type Checkpoint struct {
	Marker  string        `yaml:"marker"`
	Stopped string        `yaml:"stopped"`
	MaxTime time.Duration `yaml:"max_time"`
	// Signal is a name without "SIG", such as USR1, or empty for none.
	Signal string        `yaml:"signal"`
	Before time.Duration `yaml:"before"`
}

// Sweep steers a campaign.
type Sweep struct {
	Parallel    int        `yaml:"parallel" default:"256" min:"1"`
	Minimize    string     `yaml:"minimize"`
	Maximize    string     `yaml:"maximize"`
	Search      Search     `yaml:"search" default:"grid" oneof:"grid random tpe"`
	Trials      int        `yaml:"trials" min:"1" max:"100000"`
	Seed        int64      `yaml:"seed" min:"-Inf"`
	EarlyStop   *EarlyStop `yaml:"early_stop"`
	Target      *float64   `yaml:"target" min:"-Inf"`
	Budget      Budget     `yaml:"budget"`
	MaxFailures *int       `yaml:"max_failures"`
}

// Goal is the metric that ranks the trials.
func (s Sweep) Goal() run.Goal {
	if s.Maximize != "" {
		return run.Goal{Metric: s.Maximize, Maximize: true}
	}
	return run.Goal{Metric: s.Minimize}
}

// Search says how points are chosen.
type Search string

// The searches.
const (
	Grid   Search = "grid"
	Random Search = "random"
	TPE    Search = "tpe"
)

// EarlyStop configures asynchronous successive halving.
type EarlyStop struct {
	Metric string `yaml:"metric"`
	// Maximize defaults to the goal's direction if Metric is the goal, and otherwise to false.
	Maximize bool `yaml:"maximize"`
	// Grace is the step of the first comparison, or 0 to choose it from the trials.
	Grace float64 `yaml:"grace"`
	// Factor spaces the comparisons, and one trial in Factor passes each.
	Factor int `yaml:"factor" default:"3" min:"2"`
}

// Budget caps what a campaign may spend. 0 is no cap.
type Budget struct {
	GPUHours float64 `yaml:"gpu_hours"`
}
