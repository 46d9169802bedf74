package verdict

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/trainyard/trainyard/run"
	"github.com/trainyard/trainyard/spec"
)

// chainOf runs hour-long attempts until Decide refuses, or until there have been 2000.
func chainOf(p Policy, verdictOf func(attempt int) Verdict) (attempts int, delays []time.Duration, reason string) {
	d := Decision{Again: true}
	for ; d.Again && attempts < 2000; attempts++ {
		if d = Decide(p, d.Tally, verdictOf(attempts), time.Hour); d.Again {
			delays = append(delays, d.Delay)
		}
	}
	return attempts, delays, d.Reason
}

func cycle(verdicts ...Verdict) func(int) Verdict {
	return func(attempt int) Verdict { return verdicts[attempt%len(verdicts)] }
}

func saved(v Verdict, digest string) Verdict {
	v.Progress = Progress{Saved: true, Digest: digest}
	return v
}

func advancing(v Verdict) func(int) Verdict {
	return func(attempt int) Verdict { return saved(v, fmt.Sprint(attempt)) }
}

func TestAllowances(t *testing.T) {
	preempted, limit := Judge(Evidence{End: Preempted}), Judge(Evidence{End: TimeLimit, Checkpoint: true})
	unmarked := Judge(Evidence{End: Exited, ExitCode: new(0), Findings: Findings{Missing: []Marker{{}}}})
	ruled := &spec.Job{Retry: spec.Retry{Rules: []spec.Rule{{Pattern: "flaky", Action: run.Retry}}}}
	own := Judge(Evidence{End: Exited, ExitCode: new(1), Findings: read(t, ruled, logs{{Stderr, 0, "flaky\n"}})})
	illegal := failure(t, "CUDA error: an illegal memory access was encountered\n")
	both, resuming := Policy{Failures: 2, Interruptions: 5}, Policy{Checkpoint: true, Marker: true}

	for name, c := range map[string]struct {
		policy   Policy
		verdicts func(int) Verdict
		attempts int
		reason   string
	}{
		"success":               {both, cycle(Verdict{State: run.Succeeded}), 1, ""},
		"a person's cancel":     {both, cycle(Judge(Evidence{End: Cancelled})), 1, ""},
		"permanent":             {both, advancing(failure(t, oom)), 1, ""},
		"exit 1 by default":     {Policy{Interruptions: 5}, advancing(failure(t, "")), 1, ""},
		"exit 1":                {both, cycle(failure(t, "")), 3, "retry.failures"},
		"exception":             {both, cycle(failure(t, badValue)), 3, "retry.failures"},
		"missing marker":        {both, cycle(unmarked), 3, "retry.failures"},
		"preempted":             {Policy{Interruptions: 5}, cycle(preempted), 6, "retry.interruptions"},
		"lost":                  {both, cycle(Judge(Evidence{End: Lost})), 6, "retry.interruptions"},
		"own rule":              {Policy{Interruptions: 5}, cycle(own), 6, "retry.interruptions"},
		"separate":              {both, cycle(preempted, preempted, unmarked), 8, "retry.interruptions"},
		"once":                  {Policy{Interruptions: 5}, cycle(illegal), 2, ""},
		"progress renews":       {both, advancing(preempted), 2000, ""},
		"a repeat does not":     {both, cycle(saved(preempted, "a")), 6, "retry.interruptions"},
		"limit, no checkpoint":  {both, cycle(Judge(Evidence{End: TimeLimit})), 1, ""},
		"limit with progress":   {resuming, advancing(limit), 2000, ""},
		"limit, nothing saved":  {resuming, cycle(limit), 1, "no progress"},
		"limit, going round":    {resuming, cycle(saved(limit, "a"), saved(limit, "b")), 3, "no progress"},
		"limit, no step number": {resuming, cycle(saved(limit, "")), maxUnproven + 1, "step number"},
		"limit, no marker":      {Policy{Checkpoint: true}, cycle(limit), maxBlind, "checkpoint.marker"},
		"max_time":              {Policy{Checkpoint: true, MaxTime: 30 * time.Hour}, cycle(limit), 30, "max_time` (1d6h)"},
	} {
		attempts, _, reason := chainOf(c.policy, c.verdicts)
		if attempts != c.attempts || !strings.Contains(reason, c.reason) || c.reason == "" && reason != "" {
			t.Errorf("%s: got %d attempts and %q", name, attempts, reason)
		}
	}
}

func TestBackoff(t *testing.T) {
	p, preempted := Policy{Interruptions: 100, Backoff: 2 * time.Minute}, Judge(Evidence{End: Preempted})
	_, delays, _ := chainOf(p, cycle(preempted))
	if want := []time.Duration{2 * time.Minute, 4 * time.Minute, 8 * time.Minute, maxBackoff}; !slices.Equal(delays[:4], want) || delays[99] != maxBackoff {
		t.Errorf("got %v", delays)
	}
	if _, delays, _ = chainOf(p, advancing(preempted)); slices.Max(delays) != 0 {
		t.Errorf("a resume after progress waited %v", slices.Max(delays))
	}
}

func TestExclusions(t *testing.T) {
	now := time.Unix(0, 0)
	var list []run.Exclusion
	for i := range 40 {
		before := slices.Clone(list)
		next := Exclude(list, fmt.Sprint("n", i/2), run.GPUFault, now.Add(time.Duration(i)*time.Minute))
		if !slices.Equal(list, before) {
			t.Fatal("the argument was changed")
		}
		list = next
	}
	if len(list) != maxExcluded || list[0].Node != "n4" || len(Exclude(list, "", run.GPUFault, now)) != maxExcluded {
		t.Errorf("got %v", list)
	}
	if left := Excluded(list, now.Add(exclusionTTL+38*time.Minute)); len(left) != 1 || left[0].Node != "n19" {
		t.Errorf("got %v", left)
	}
}
