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
	Name      string              `yaml:"name" help:"The job's name, and the start of the run's id; by default the file's"`
	Cluster   string              `yaml:"cluster" help:"The cluster to run on; by default the config's choice"`
	Image     string              `yaml:"image" help:"A container image, or none"`
	Mounts    []string            `yaml:"mounts" help:"Folders for the container: /PATH or /SOURCE:/TARGET, with :ro for read-only"`
	Code      Code                `yaml:"code" help:"What is frozen for the job: a folder, none, or a git commit"`
	Links     []string            `yaml:"links" help:"Paths within the code's folder that are linked, not frozen"`
	Output    string              `yaml:"output" path:"true" help:"The folder that $TRAINYARD_OUTPUT names"`
	Resources Resources           `yaml:"resources" help:"What the job asks for; a list sweeps a resource"`
	Env       map[string]EnvValue `yaml:"env" help:"Environment variables, with literal values"`
	PassEnv   []string            `yaml:"pass_env" help:"Variables copied from your shell, and recorded with the run"`
	Secrets   []string            `yaml:"secrets" help:"Names of variables whose values are never recorded"`
	// Setup, Wrap and Run are bash, with each expression's value already quoted for its place.
	Setup string `yaml:"setup" help:"Bash that runs once on each node, before run"`
	Wrap  string `yaml:"wrap" help:"A command put in front of each task, such as numactl"`
	Run   string `yaml:"run" help:"The bash that each task runs; it stops at the first failure"`
	// Params holds each param as typed, by dotted name.
	Params     map[string]string `yaml:"-"`
	Success    Success           `yaml:"success" help:"What a successful attempt must print"`
	Metrics    map[string]Metric `yaml:"metrics" help:"Numbers read from the logs, by name"`
	Retry      Retry             `yaml:"retry" help:"When to make further attempts"`
	Checkpoint *Checkpoint       `yaml:"checkpoint" help:"Lets the job go on past its time limit, in further attempts"`
	Hang       time.Duration     `yaml:"hang" help:"An attempt that prints nothing for this long is taken to hang"`
	Sweep      Sweep             `yaml:"sweep" help:"How the trials are chosen, ranked and stopped"`
	Notify     []string          `yaml:"notify" help:"The config's channels to tell"`

	// Each backend's section holds the cluster's settings, overridden by the job's.
	Slurm      Slurm      `yaml:"slurm" help:"Settings that count on a Slurm cluster"`
	Kubernetes Kubernetes `yaml:"kubernetes" help:"Settings that count on a Kubernetes cluster"`
	Lepton     Lepton     `yaml:"lepton" help:"Settings that count on a Lepton cluster"`
	KAG        KAG        `yaml:"kag" help:"Settings that count on a KAG cluster"`
}

// Code says what is frozen for the job. With neither Dir nor Git there is no code.
type Code struct {
	// Dir is an absolute path on the machine where the job file was loaded.
	Dir    string `yaml:"-"`
	Git    string `yaml:"git" help:"The repository's URL or folder"`
	Commit string `yaml:"commit" help:"The commit to run"`
}

// Resources is what a job asks for. All but Nodes and Time are per node, and 0 leaves the choice to the cluster.
type Resources struct {
	Nodes   int           `yaml:"nodes" default:"1" min:"1" max:"1000000" help:"The number of nodes"`
	GPUs    int           `yaml:"gpus" max:"1000000" help:"GPUs on each node"`
	GPUType string        `yaml:"gpu_type" help:"The GPUs' model, such as h100"`
	CPUs    int           `yaml:"cpus" help:"CPUs on each node"`
	Memory  Size          `yaml:"memory" help:"Memory on each node"`
	Storage Size          `yaml:"storage" help:"Scratch disk on each node"`
	Tasks   int           `yaml:"tasks" default:"1" min:"1" max:"1000000" help:"Copies of run on each node"`
	Time    time.Duration `yaml:"time" help:"The time limit of each attempt"`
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
	Text   string `yaml:"expand" help:"Text in which the job's shell expands $VARIABLES"`
	Expand bool   `yaml:"-"`
}

// Success lists the regular expressions that a successful attempt prints, each on one line.
type Success struct {
	Stderr         []string `yaml:"stderr" help:"Patterns that must each match a line of standard error"`
	Stdout         []string `yaml:"stdout" help:"Patterns that must each match a line of standard output"`
	IgnoreExitCode bool     `yaml:"ignore_exit_code" help:"Judge by the patterns alone"`
}

// Metric is read from the logs by Pattern, or derived from other metrics by Expr.
// The value is the group named "value", or else the first group not named "step".
type Metric struct {
	Pattern string `yaml:"pattern" help:"A regular expression with a group for the number"`
	Reduce  Reduce `yaml:"reduce" default:"last" oneof:"last first min max mean median sum" help:"How the samples become one number"`
	Skip    int    `yaml:"skip" help:"How many samples to leave out at the start"`
	Expr    string `yaml:"expr" help:"An expression over other metrics, params and vars"`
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
	Failures      int           `yaml:"failures" help:"Further attempts after a failure of unknown cause"`
	Interruptions int           `yaml:"interruptions" default:"10" help:"Further attempts after preemption, a hang or a hardware fault"`
	Backoff       time.Duration `yaml:"backoff" default:"5s" help:"The first pause before another attempt; it doubles without progress"`
	Rules         []Rule        `yaml:"rules" help:"Your own diagnoses, tried before the built-in ones"`
}

// Rule gives a class and an action to failures whose log matches Pattern.
type Rule struct {
	Pattern string     `yaml:"pattern" help:"A regular expression to look for in a failed attempt's logs"`
	Class   run.Class  `yaml:"class" default:"user-rule" help:"The name for such a failure"`
	Action  run.Action `yaml:"action" default:"retry" oneof:"retry stop exclude resume" help:"What to do about it"`
}

// Checkpoint lets a job go on past its time limit, in further attempts.
type Checkpoint struct {
	Marker  string        `yaml:"marker" help:"A pattern that shows progress"`
	Stopped string        `yaml:"stopped" help:"A pattern that shows an early end on purpose, to be resumed"`
	MaxTime time.Duration `yaml:"max_time" help:"The time limit over all attempts"`
	// Signal is a name without "SIG", such as USR1, or empty for none.
	Signal string        `yaml:"signal" help:"A signal to send before the time limit, such as USR1"`
	Before time.Duration `yaml:"before" help:"How long before the time limit to send it; by default 2m"`
}

// Sweep steers a campaign.
type Sweep struct {
	Parallel    int        `yaml:"parallel" default:"256" min:"1" help:"The most trials submitted and not yet ended"`
	Minimize    string     `yaml:"minimize" help:"The metric that ranks the trials, lowest first"`
	Maximize    string     `yaml:"maximize" help:"The metric that ranks the trials, highest first"`
	Search      Search     `yaml:"search" default:"grid" oneof:"grid random tpe" help:"How points are chosen"`
	Trials      int        `yaml:"trials" min:"1" max:"100000" help:"How many trials to run"`
	Seed        int64      `yaml:"seed" min:"-Inf" help:"The same seed gives the same random points"`
	EarlyStop   *EarlyStop `yaml:"early_stop" help:"Stops trials that fall behind the others"`
	Target      *float64   `yaml:"target" min:"-Inf" help:"Stop when the goal reaches this value"`
	Budget      Budget     `yaml:"budget" help:"The most that the campaign may spend"`
	MaxFailures *int       `yaml:"max_failures" help:"The allowance of failed trials"`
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
	Metric   string  `yaml:"metric" help:"The curve on which trials are compared; by default the goal"`
	Maximize bool    `yaml:"maximize" help:"Whether higher is better; for the goal, by default its direction"`
	Grace    float64 `yaml:"grace" help:"The step of the first comparison; by default chosen from the trials"`
	Factor   int     `yaml:"factor" default:"3" min:"2" help:"Spaces the comparisons; one trial in this many passes each"`
}

// Budget caps what a campaign may spend. 0 is no cap.
type Budget struct {
	GPUHours float64 `yaml:"gpu_hours" help:"GPU-hours, of which each trial reserves GPUs × resources.time"`
}
