package verdict

import (
	"fmt"
	"hash/fnv"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/trainyard/trainyard/run"
)

// excerptSize is the most that is quoted of a line, in bytes.
const excerptSize = 300

// Findings is what an attempt's logs show, redacted and small enough for a workflow's history.
type Findings struct {
	Metrics run.Metrics `json:"metrics,omitempty"`
	// Markers counts the job's success markers, and Missing lists those not seen.
	Markers  int      `json:"markers,omitempty"`
	Missing  []Marker `json:"missing,omitempty"`
	Progress Progress `json:"progress,omitzero"`
	// StoppedEarly means that checkpoint.stopped was seen.
	StoppedEarly bool `json:"stopped_early,omitempty"`
	// StepStopped means that Slurm stopped a step. Only the scheduler can say whether the job itself asked for that.
	StepStopped bool `json:"-"`
	// Scheduler is the scheduler's own account of the end, if the logs hold one.
	Scheduler *Cause `json:"scheduler,omitempty"`
	// Cause is the best explanation of a failure that the rest of the logs hold, if any.
	Cause *Cause `json:"cause,omitempty"`
	// LastLine is the last line of stderr, or of the launcher's log, that says something.
	LastLine string `json:"last_line,omitempty"`
}

// Marker is a success marker.
type Marker struct {
	Pattern string `json:"pattern"`
	Stream  Stream `json:"stream"`
	// Written is false if no node's stream had a file.
	Written bool `json:"written,omitempty"`
}

// Progress is what the checkpoint marker showed.
type Progress struct {
	Saved bool `json:"saved,omitempty"`
	// Digest stands for the step numbers on the last such line. It is empty if there were none.
	Digest string `json:"digest,omitempty"`
}

// Cause is a rule's diagnosis, with the line that fired it.
type Cause struct {
	Diagnosis
	Line string `json:"line"`
	// Rank is that of the node whose log had the line, or -1 for the launcher's log.
	Rank int `json:"rank"`
	// Node is the node that the line names, if any.
	Node string `json:"node,omitempty"`
	// Stale means that the log went on after the line.
	Stale bool `json:"stale,omitempty"`
}

// Findings sums up the logs so far, unterminated last lines included. Reading can go on afterwards.
// redact, unless nil, sees whole lines, before they are cut to length.
func (r *Reader) Findings(redact func(string) string) Findings {
	if redact == nil {
		redact = func(text string) string { return text }
	}
	seen, files := r.finish()
	found := Findings{Metrics: seen.metrics(), Markers: len(seen.markers), StoppedEarly: seen.stoppedEarly, StepStopped: seen.stepStopped}
	for i, marker := range seen.markers {
		if !seen.found[i] {
			marker.Pattern = excerpt(marker.Pattern, 0, redact)
			marker.Written = slices.ContainsFunc(files, func(f file) bool { return f.stream == marker.Stream })
			found.Missing = append(found.Missing, marker)
		}
	}
	if seen.saved != "" {
		found.Progress = Progress{Saved: true, Digest: stepDigest(seen.saved)}
	}

	last, training := lastWords(files)
	found.LastLine = excerpt(last, 0, redact)
	var account clue
	for i := range files {
		if c := files[i].trail.scheduler; c.rule != nil && (account.rule == nil || c.order < account.order) {
			account = c
		}
	}
	found.Scheduler = account.cause(-1, redact)

	best, where := bestClue(files, training)
	if best.rule == nil {
		return found
	}
	// An error that the program outlived gives way to a later complaint, even one that no rule knows.
	outlived := best.stale || best.doubtful() && best.ordinary > 0
	fallout := slices.ContainsFunc(files, func(f file) bool { return f.trail.fallout.fresh() })
	if outlived && !fallout && last != best.line && isComplaint(last) {
		return found
	}
	if found.Cause = best.cause(where.node, redact); where.stream == Launcher {
		found.Cause.Rank = -1
	}
	// Such an error belongs to start-up. As training began, it may have been caught, so don't give up on its word.
	if d := &found.Cause.Diagnosis; training && d.Final && d.Shared {
		d.Action, d.Allowance, d.Shared = run.Retry, Failures, false
	}
	return found
}

func (c *clue) cause(rank int, redact func(string) string) *Cause {
	if c.rule == nil {
		return nil
	}
	d := c.rule.Diagnosis
	if c.what != "" {
		d.Reason = fmt.Sprintf(d.Reason, c.what)
	}
	d.Reason = excerpt(d.Reason, 0, redact)
	return &Cause{Diagnosis: d, Line: excerpt(c.line, c.at, redact), Rank: rank, Node: excerpt(c.node, 0, redact), Stale: c.stale}
}

// lastWords prefers a complaint to any other line, then stderr to the launcher's log, then the lowest node.
func lastWords(files []file) (last string, training bool) {
	best := 0
	for i := range files {
		line, busy := files[i].trail.lastWords()
		training = training || busy
		if line == "" {
			continue
		}
		weight := map[Stream]int{Stderr: 3, Launcher: 2}[files[i].stream]
		if isComplaint(line) {
			weight = 2*weight + 1
		}
		if weight > best {
			last, best = line, weight
		}
	}
	return last, training
}

// bestClue picks the clue that explains the most, over all nodes and streams.
func bestClue(files []file, training bool) (best clue, where *file) {
	var bestPlace []int
	for i := range files {
		f := &files[i]
		for _, c := range []clue{f.user, f.trail.cause, f.trail.fallout} {
			if c.rule == nil {
				continue
			}
			// With stderr quiet, only stdout shows that training began after an import error was printed.
			if training && c.rule.Final && c.rule.Shared && f.trail.fallout.fresh() && (c.rank == "" || !c.raised) {
				continue
			}
			if place := c.place(f.stream); best.rule == nil || slices.Compare(place, bestPlace) < 0 {
				best, where, bestPlace = c, f, place
			}
		}
	}
	return best, where
}

// place orders clues from different files: the least comes first.
func (c *clue) place(stream Stream) []int {
	r := c.rule
	first := func(conditions ...bool) int { return slices.Index(append(conditions, true), true) }
	return []int{
		first(
			r.Tier == tierUser,
			!c.stale && r.hardware(),
			!c.stale && r.Tier == tierRoot && !r.Final,
			!c.stale && r.Tier != tierFallout && r.Name != "killed",
			r.Tier != tierFallout,
			!c.stale,
		),
		first(c.stale && r.hardware()),
		first(!r.Final || stream != Stdout),
		first(!r.Final || c.raised),
		c.order,
	}
}

// excerpt redacts a line, and then cuts it to the part around a position.
func excerpt(line string, at int, redact func(string) string) string {
	if line == "" {
		return ""
	}
	text := redact(line)
	if len(text) > excerptSize {
		if len(line) >= dumpSize && at > 0 {
			// This may be a piece of an endless line, which can start in the middle of a secret.
			text = "…" + redact(line[at:])
		} else if at = min(len(redact(line[:at])), len(text)); at > excerptSize/2 {
			text = "…" + text[at-excerptSize/4:]
		}
		if len(text) > excerptSize {
			text = text[:excerptSize] + "…"
		}
	}
	return strings.TrimSpace(strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, strings.ToValidUTF8(text, "")))
}

var (
	// stamp finds dates, times and ids, which differ between two attempts that save the same step.
	stamp = regexp.MustCompile(`(?i)\d{4}[-/]\d\d[-/]\d\d|\d+:\d\d(:\d\d)?([.,]\d+)?|\b(attempt|pid|rank)\W*\d+`)
	// counter finds a number that is labelled as a step, or that ends the line.
	counter = regexp.MustCompile(`(?i)(?:steps?|iter|iteration|epoch|checkpoint|ckpt|update)[-_=:#/ "']*\d[\d,]*| \d[\d,]*\W*$`)
	// numberedFile may count steps, or may be a model's name, so it only tells apart lines that have a counter.
	numberedFile = regexp.MustCompile(`\d+\.[a-z]{2,}\b`)
)

// stepDigest tells checkpoints apart by the counters on their line.
func stepDigest(line string) string {
	line = stamp.ReplaceAllString(line, "")
	steps := counter.FindAllString(line, -1)
	if len(steps) == 0 {
		return ""
	}
	return digest(append(steps, numberedFile.FindAllString(line, -1)...)...)
}

func digest(parts ...string) string {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(strings.Join(parts, "\x00"))) // hashes never fail
	return fmt.Sprintf("%016x", hash.Sum64())
}
