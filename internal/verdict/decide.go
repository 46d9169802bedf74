package verdict

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/trainyard/trainyard/run"
	"github.com/trainyard/trainyard/spec"
)

const (
	maxBackoff = 10 * time.Minute
	// remembered is how many checkpoints a job must not come back to. More than one catches
	// a program that starts afresh in each attempt and gets about as far.
	remembered = 8
	// Where progress can't be checked, a chain ends after this many attempts: maxBlind
	// with no sign of progress and no max_time, and otherwise maxUnproven.
	maxBlind    = 20
	maxUnproven = 1000

	maxExcluded  = 16
	exclusionTTL = 6 * time.Hour
)

// Policy is the part of a job that limits its attempts.
type Policy struct {
	Failures      int           `json:"failures,omitempty"`
	Interruptions int           `json:"interruptions,omitempty"`
	Backoff       time.Duration `json:"backoff,omitempty"`
	// MaxTime, unless 0, limits the running time of all attempts together.
	MaxTime    time.Duration `json:"max_time,omitempty"`
	Checkpoint bool          `json:"checkpoint,omitempty"`
	// Marker means that the job has checkpoint.marker, so that progress can be seen.
	Marker bool `json:"marker,omitempty"`
}

// PolicyOf gives a job's policy.
func PolicyOf(job *spec.Job) Policy {
	p := Policy{Failures: job.Retry.Failures, Interruptions: job.Retry.Interruptions, Backoff: job.Retry.Backoff}
	if c := job.Checkpoint; c != nil {
		p.Checkpoint, p.Marker, p.MaxTime = true, c.Marker != "", c.MaxTime
	}
	return p
}

// Tally is what a job has used up. It starts as the zero value, and is carried from each Decision to the next.
type Tally struct {
	// Failures and Interruptions count retries since the last progress.
	Failures      int `json:"failures,omitempty"`
	Interruptions int `json:"interruptions,omitempty"`
	// Doubted means that the one retry of a cause with the allowance Once is spent.
	Doubted bool          `json:"doubted,omitempty"`
	Ran     time.Duration `json:"ran,omitempty"`
	// Checkpoints holds the digests of the latest attempts' last checkpoints.
	Checkpoints []string `json:"checkpoints,omitempty"`
	// Unproven counts the attempts in a row whose progress was taken on trust.
	Unproven int `json:"unproven,omitempty"`
}

// Decision says whether there is another attempt.
type Decision struct {
	Again bool          `json:"again,omitempty"`
	Delay time.Duration `json:"delay,omitempty"`
	Tally Tally         `json:"tally,omitzero"`
	// Reason, unless empty, says why there is not. It is meant to follow the verdict's reason.
	Reason string `json:"reason,omitempty"`
}

// Decide holds the verdict of an attempt, and how long it ran, against what the job has left.
func Decide(p Policy, t Tally, v Verdict, ran time.Duration) Decision {
	t.Ran += ran
	if v.State != run.Failed || v.Action == run.Stop {
		return Decision{Tally: t}
	}
	if p.MaxTime > 0 && t.Ran >= p.MaxTime {
		return t.refuse("its attempts have used up `checkpoint.max_time` (%s)", spec.FormatDuration(p.MaxTime))
	}
	progressed := t.advance(v.Progress)
	if v.Class == run.TimeLimit && v.Action == run.Resume {
		return t.goOn(p, v, progressed)
	}

	if v.Allowance == Failures || v.Allowance == Once && t.Doubted {
		if t.Failures >= p.Failures {
			return t.spent("retry.failures", p.Failures)
		}
		t.Failures++
	} else {
		if t.Interruptions >= p.Interruptions {
			return t.spent("retry.interruptions", p.Interruptions)
		}
		t.Interruptions++
		t.Doubted = t.Doubted || v.Allowance == Once
	}
	if progressed && v.Action == run.Resume {
		return Decision{Again: true, Tally: t}
	}
	delay := p.Backoff
	for i := 1; i < t.Failures+t.Interruptions && 0 < delay && delay < maxBackoff; i++ {
		delay = min(2*delay, maxBackoff)
	}
	return Decision{Again: true, Delay: delay, Tally: t}
}

// advance starts the allowances afresh if a checkpoint is a new one, and reports whether it is.
func (t *Tally) advance(progress Progress) bool {
	switch {
	case !progress.Saved, slices.Contains(t.Checkpoints, progress.Digest):
		return false
	case progress.Digest != "":
		t.Checkpoints = append(slices.Clone(t.Checkpoints[max(len(t.Checkpoints)-remembered+1, 0):]), progress.Digest)
		t.Unproven = 0
	case t.Unproven >= maxUnproven:
		return false
	default:
		t.Unproven++
	}
	t.Failures, t.Interruptions, t.Doubted = 0, 0, false
	return true
}

// goOn decides after a time limit, which uses neither allowance.
func (t Tally) goOn(p Policy, v Verdict, progressed bool) Decision {
	switch {
	case !p.Checkpoint:
		return Decision{Tally: t}
	case progressed:
		return Decision{Again: true, Tally: t}
	case v.Progress.Saved && v.Progress.Digest != "":
		return t.refuse("it made no progress: an earlier attempt ended with the same checkpoint")
	case v.Progress.Saved:
		return t.refuse("%d attempts in a row gave no step number on the line of `checkpoint.marker`, so progress can't be seen", t.Unproven)
	case p.Marker:
		return t.refuse("it made no progress: no line matched `checkpoint.marker`")
	}
	if t.Unproven++; t.Unproven >= maxUnproven || p.MaxTime == 0 && t.Unproven >= maxBlind {
		return t.refuse("progress can't be seen without `checkpoint.marker`, so it ends after %d attempts", t.Unproven)
	}
	return Decision{Again: true, Tally: t}
}

func (t Tally) spent(key string, allowed int) Decision {
	if allowed == 0 {
		return Decision{Tally: t}
	}
	return t.refuse("`%s` (%d) is used up", key, allowed)
}

func (t Tally) refuse(format string, args ...any) Decision {
	return Decision{Tally: t, Reason: fmt.Sprintf(format, args...)}
}

// Exclude gives a new list with node on it, unless node is empty. Entries expire, and the oldest make room,
// so that a fault which follows the job can't shut it out of the whole cluster.
func Exclude(list []run.Exclusion, node string, class run.Class, now time.Time) []run.Exclusion {
	list = Excluded(list, now)
	if node == "" {
		return list
	}
	list = slices.DeleteFunc(list, func(e run.Exclusion) bool { return e.Node == node })
	list = append(list, run.Exclusion{Node: node, Class: cmp.Or(class, run.Unknown), Until: now.Add(exclusionTTL)})
	return list[max(len(list)-maxExcluded, 0):]
}

// Excluded gives a new list of the entries that have not expired.
func Excluded(list []run.Exclusion, now time.Time) []run.Exclusion {
	return slices.DeleteFunc(slices.Clone(list), func(e run.Exclusion) bool { return !e.Until.After(now) })
}
