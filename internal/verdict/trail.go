package verdict

import (
	"bytes"
	"regexp"
	"slices"
	"unicode"

	"github.com/trainyard/trainyard/internal/logscan"
	"github.com/trainyard/trainyard/run"
)

const (
	// After this many ordinary lines, or this many lines of any kind, the program has outlived an error.
	ordinaryLines = 50
	anyLines      = 2000
	// tailSize is how much of a log's end is searched for its last words.
	tailSize = 8 << 10
	// dumpSize is the length from which a line is data, not a message.
	dumpSize = 4 << 10
)

// clue is a line on which a rule fired. The zero clue is none.
type clue struct {
	rule *rule
	// order is the rule's place in its list.
	order int
	line  string
	// at is where the match starts in line.
	at         int
	rank       string
	node, what string
	// raised means that the line ends a traceback.
	raised bool
	// stale means that the program went on afterwards, and excused that it said it would.
	stale, excused  bool
	ordinary, lines int
}

func (c *clue) fresh() bool { return c.rule != nil && !c.stale }

// vague reports whether the line shows where the program died, but no cause that a rule knows.
func (c *clue) vague() bool { return c.rule.Class == run.Unknown }

// doubtful reports whether the error may just have been printed in passing.
func (c *clue) doubtful() bool { return c.rule.Final && !c.raised }

// outlive records that the program went on. An error that it might have caught is then forgotten.
// Any other is kept as a last resort: the lines may have come from other ranks.
func (c *clue) outlive() {
	c.stale = true
	if c.rule.Final || c.excused && !c.rule.hardware() {
		*c = clue{}
	}
}

// trail follows one log file, and holds its best clue of each kind. A copy can go on by itself.
// Order is known only within a file, so this is where caught errors are told from final ones.
type trail struct {
	scheduler, cause, fallout clue
	coming                    omen
	// tail holds at least the last tailSize bytes.
	tail []byte
}

// omen is what the lines since the last clue say of the next exception. A greater one overrides a lesser.
type omen int

const (
	noTraceback omen = iota
	newTraceback
	chainedTraceback
	asideTraceback
)

func (t *trail) read(block logscan.Block) {
	rules, done := builtin(), 0
	rules.causes.Find(block, func(m logscan.Match) {
		if m.Offset < done {
			return // an earlier rule has taken this line
		}
		t.follow(block.Text[done:m.Offset])
		done = m.Offset + len(m.Line) + 1
		t.note(m, block.Text[:m.Offset])
	})
	t.follow(block.Text[done:])
	if len(t.tail)+len(block.Text) > 2*tailSize {
		t.tail = append(t.tail[:0], suffix(t.tail, max(tailSize-len(block.Text), 0))...)
	}
	t.tail = append(t.tail, suffix(block.Text, tailSize)...)
}

func suffix(text []byte, n int) []byte { return text[max(len(text)-n, 0):] }

// lastLines gives the whole lines among the last n bytes of text.
func lastLines(text []byte, n int) []byte {
	if len(text) >= n {
		_, text, _ = bytes.Cut(suffix(text, n), []byte{'\n'})
	}
	return text
}

// endsTraceback reports whether a line stands at the margin below an indented one, as an exception does.
// before is the text ahead of it in its block.
func (t *trail) endsTraceback(line, before []byte) bool {
	const reach = 1 << 10
	if len(before) < reach {
		before = slices.Concat(suffix(t.tail, reach), before)
	}
	before = bytes.TrimRight(lastLines(before, reach), "\n")
	_, previous := logscan.CutRank(before[bytes.LastIndexByte(before, '\n')+1:])
	return indented(previous) && !indented(line)
}

func indented(text []byte) bool {
	return bytes.HasPrefix(text, []byte("  ")) || bytes.HasPrefix(text, []byte("\t"))
}

var exceptionLine = regexp.MustCompile(`^[\w.]+Error: `)

// note weighs a line on which a rule fired against the clues so far.
func (t *trail) note(m logscan.Match, before []byte) {
	rules := builtin()
	order := rules.ruleOf[m.Pattern]
	r := &rules.rules[order]
	rank, text := logscan.CutRank(m.Line)
	if r.Name == "exception" && rules.aftermath.Matches(text) {
		return
	}
	raised, excused := t.endsTraceback(text, before), false
	if !raised && r.Tier != tierScheduler && !r.hardware() && (r.Final || r.Tier != tierFallout) {
		// An exception's own message may give advice in the same words, so a root cause must also be outlived.
		if excused = rules.warning.Matches(text) || rules.recovery.Matches(text); excused && (r.Final || !exceptionLine.Match(text)) {
			return
		}
	}
	names := rules.causes.GroupNames(m.Pattern)
	next := clue{
		rule: r, order: order, line: string(m.Line), at: m.Start(), rank: string(rank), raised: raised, excused: excused,
		node: string(m.Group(slices.Index(names, "node"))),
		what: string(bytes.TrimRight(m.Group(slices.Index(names, "what")), ": ")),
	}
	switch r.Tier {
	case tierScheduler:
		if t.scheduler.rule == nil || order < t.scheduler.order {
			t.scheduler = next
		}
	case tierFallout:
		if !t.fallout.fresh() || order < t.fallout.order {
			t.fallout = next
		}
	default:
		if t.replaces(&next) {
			t.cause = next
		} else if r == t.cause.rule {
			t.cause.ordinary, t.cause.lines = 0, 0
		}
	}
	t.coming = noTraceback
}

// replaces reports whether a later cause is a better one than the cause so far. As a rule the first is the root.
func (t *trail) replaces(next *clue) bool {
	first := &t.cause
	sameProcess, sameRule := next.rank == first.rank, next.rule == first.rule
	switch {
	case !first.fresh():
		return true
	case first.rule.hardware() || next.rule.hardware():
		return !first.rule.hardware()
	case next.rule.Name == "killed":
		return first.doubtful() // launchers kill the ranks that are left
	case first.excused:
		return true
	case next.vague() && (!sameProcess || t.coming == asideTraceback):
		return first.doubtful() && next.raised && !sameProcess
	case t.coming >= chainedTraceback:
		// The last exception of a chain is the one that got out, but the first may say more.
		return first.vague() || first.rule.Final && !next.rule.Final
	case t.coming == newTraceback && next.raised && sameProcess:
		return true // the process lived to fail again
	case first.doubtful():
		return !sameRule || sameProcess
	}
	// Of two deaths, prefer the one that says why.
	return next.rule.Tier == tierRoot && (first.rule.Tier == tierSuspect || first.rule.Final) && !next.rule.Final
}

// follow reads the lines after a clue for signs that the program went on. It costs nothing while no clue is fresh.
func (t *trail) follow(text []byte) {
	rules := builtin()
	for len(text) > 0 && (t.cause.fresh() || t.fallout.fresh()) {
		var line []byte
		if line, text, _ = bytes.Cut(text, []byte{'\n'}); len(line) == 0 {
			continue
		}
		rank, own := logscan.CutRank(line[:min(len(line), dumpSize)])
		t.coming = max(t.coming, omenOf(own))
		progress := isProgress(own)
		ordinary := progress || isMessage(own)
		excuse := ordinary && rules.recovery.Matches(own)
		for _, c := range []*clue{&t.cause, &t.fallout} {
			if !c.fresh() {
				continue
			}
			c.lines++
			if ordinary {
				c.ordinary++
			}
			// PyTorch labels only an uncaught exception with its rank, so lines of other ranks prove little.
			itself := c.rank == "" || c.rank == string(rank)
			c.excused = c.excused || excuse && itself && c.lines == 1
			if progress && itself || c.excused && c.rule.Final || c.ordinary > ordinaryLines || c.lines > anyLines {
				c.outlive()
			}
		}
	}
	if !t.cause.fresh() && !t.fallout.fresh() {
		t.coming = noTraceback
	}
}

func omenOf(text []byte) omen {
	switch rules := builtin(); {
	case rules.aside.Matches(text):
		return asideTraceback
	case rules.chained.Matches(text):
		return chainedTraceback
	case bytes.Contains(text, []byte("Traceback (most recent")):
		return newTraceback
	}
	return noTraceback
}

// isBar spots progress bars, which are drawn once more as a program dies.
func isBar(text []byte) bool {
	return bytes.Contains(text, []byte("it/s")) || bytes.Contains(text, []byte("s/it"))
}

func isProgress(text []byte) bool {
	rules := builtin()
	return !bytes.HasPrefix(text, []byte("    ")) && rules.progress.Matches(text) && !isBar(text) && !rules.aftermath.Matches(text)
}

// isMessage reports whether a line says something of its own, unlike a traceback's frames or a launcher's summary.
func isMessage(text []byte) bool {
	return !indented(text) && bytes.ContainsFunc(text, unicode.IsLetter) && !builtin().aftermath.Matches(text) && omenOf(text) == noTraceback
}

// isComplaint reports whether a line reads like an error, though no rule may know it.
func isComplaint(line string) bool {
	_, text := logscan.CutRank([]byte(line))
	return builtin().complaint.Matches(text) && !isProgress(text) && !builtin().warning.Matches(text)
}

// lastWords gives the last line that says something, and whether the log's end shows training at work.
func (t *trail) lastWords() (last string, training bool) {
	for line := range bytes.SplitSeq(lastLines(t.tail, tailSize), []byte{'\n'}) {
		_, text := logscan.CutRank(line)
		if len(text) == 0 || len(line) >= dumpSize {
			continue
		}
		training = training || isBar(text) || isProgress(text)
		if isMessage(text) && !isBar(text) {
			last = string(line)
		}
	}
	return last, training
}
