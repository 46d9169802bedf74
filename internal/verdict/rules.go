// Package verdict says why an attempt ended and what to do next.
//
// A Reader streams an attempt's logs into Findings. Judge weighs those against the scheduler's word,
// and Decide holds the Verdict against the job's allowances. Judge, Decide and Exclude are pure.
package verdict

import (
	_ "embed"
	"slices"
	"sync"

	"go.yaml.in/yaml/v4"

	"github.com/trainyard/trainyard/internal/logscan"
	"github.com/trainyard/trainyard/run"
)

// Tier says how much a line of the log proves.
type Tier string

// The tiers, from the strongest. rules.yaml explains the built-in ones.
const (
	tierUser      Tier = "user"
	tierScheduler Tier = "scheduler"
	tierRoot      Tier = ""
	tierSuspect   Tier = "suspect"
	tierFallout   Tier = "fallout"
)

// Allowance says what another attempt uses up.
type Allowance string

// The allowances.
const (
	// Interruptions is retry.interruptions.
	Interruptions Allowance = ""
	// Failures is retry.failures.
	Failures Allowance = "failures"
	// Once counts as an interruption the first time, and as a failure after that.
	Once Allowance = "once"
)

// Diagnosis is what a rule concludes.
type Diagnosis struct {
	Name      string     `json:"name"`
	Tier      Tier       `json:"tier,omitempty"`
	Class     run.Class  `json:"class"`
	Action    run.Action `json:"action"`
	Allowance Allowance  `json:"allowance,omitempty"`
	Final     bool       `json:"final,omitempty"`
	Shared    bool       `json:"shared,omitempty"`
	Reason    string     `json:"reason"`
	Advice    string     `json:"advice,omitempty"`
}

// hardware reports whether the line shows a broken node, which no program can catch and mend.
func (d *Diagnosis) hardware() bool { return d.Class == run.GPUFault && d.Action == run.Exclude }

type rule struct {
	Diagnosis `yaml:",inline"`
	Match     []string
	Samples   []string
}

// table holds the built-in rules, and the patterns that tell how a program went on after an error.
type table struct {
	rules []rule
	// causes holds the patterns of all rules, and ruleOf gives each one's index in rules.
	causes *logscan.Set
	ruleOf []int

	aftermath, chained, aside, progress, warning, recovery, complaint *logscan.Set
}

//go:embed rules.yaml
var rulesYAML []byte

// builtin is compiled on first use, so that commands which judge nothing start sooner.
var builtin = sync.OnceValue(func() *table {
	t := &table{
		// What launchers, runtimes and tracebacks print around a failure, and never the cause itself.
		aftermath: mustCompile(
			`^(srun|slurmstepd)[\w.-]*: .*(tasks? [\d,-]+: |[Tt]erminat|Job step aborted|\*\*\* STEP|forcing job|got SIG)`,
			`^wandb: |NCCL INFO |^frame #\d|^(Exception raised from|terminate called|Last error:)`,
			`ChildFailedError|CalledProcessError: |Process(Raised|Exited)Exception|SignalException`,
			`BrokenPipeError: \[Errno 32|^EOFError|closing signal SIG|elastic[./]|destroy_process_group|resource_tracker`,
			`^(Root Cause \(first|Failures:|\S+ FAILED$|Terminated$)|CUDA_LAUNCH_BLOCKING|TORCH_USE_CUDA_DSA|HYDRA_FULL_ERROR`,
			`CUDA kernel errors might be`,
		),
		// What announces an exception that wraps an earlier one, and one that does not end the program.
		chained: mustCompile(`During handling of the above|was the direct cause of`),
		aside:   mustCompile(`Exception ignored (in|on)|Error in atexit|Exception in thread`),
		progress: mustCompile(
			`(?i)(\b|_)(step|iter|iteration|epoch|loss)["':= \[]+\d`,
			`(?i)training (is )?(done|complete|finished)|saved checkpoint|checkpoint saved|fit. stopped`,
		),
		// What plays an error down on its own line, and what says that the program goes on.
		warning: mustCompile(
			`(?i)(^|[ (\[])(warning|optional)\b`, `[a-z]Warning: |^\[NeMo W `,
			`\((caught|ignored|handled)\b|\b[Cc]aught (an? )?(ImportError|ModuleNotFoundError)`,
		),
		recovery:  mustCompile(`(?i)(^|[ (\[])(retrying|fall(ing)? back|skipping|recovered|recovering|continuing|ignoring|reducing|halving)\b`),
		complaint: mustCompile(`(?i)\b(error|fatal|failed|panic|abort(ed|ing)|no such|not found|cannot|could not|unable to|invalid|corrupt(ed)?|denied)\b`),
	}
	if err := yaml.Load(rulesYAML, &t.rules, yaml.WithKnownFields()); err != nil {
		panic(err)
	}
	var patterns []string
	for i, r := range t.rules {
		patterns = append(patterns, r.Match...)
		t.ruleOf = append(t.ruleOf, slices.Repeat([]int{i}, len(r.Match))...)
	}
	t.causes = mustCompile(patterns...)
	return t
})

func mustCompile(patterns ...string) *logscan.Set {
	set, err := logscan.Compile(patterns...)
	if err != nil {
		panic(err)
	}
	return set
}

// diagnosis gives the conclusion of the built-in rule with this name, for causes that the scheduler reports.
func diagnosis(name string) Diagnosis {
	rules := builtin().rules
	return rules[slices.IndexFunc(rules, func(r rule) bool { return r.Name == name })].Diagnosis
}
