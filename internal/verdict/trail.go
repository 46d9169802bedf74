package verdict

import (
	"bytes"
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
	// inTraceback and chained describe the exception that comes next.
	inTraceback, chained bool
	tail                 []byte
}

func (t *trail) read(block logscan.Block) {
	rules, done := builtin(), 0
	rules.causes.Find(block, func(m logscan.Match) {
		if m.Offset < done {
			return // an earlier rule has taken this line
		}
		t.follow(block.Text[done:m.Offset])
		done = m.Offset + len(m.Line) + 1
		t.note(m, endsTraceback(m, block.Text[:m.Offset], t.tail))
	})
	t.follow(block.Text[done:])
	if len(block.Text) >= tailSize {
		t.tail = t.tail[:0]
	}
	if t.tail = append(t.tail, lastLines(block.Text)...); len(t.tail) > 2*tailSize {
		t.tail = append(t.tail[:0], lastLines(t.tail)...)
	}
}

// lastLines gives the lines that reach into the last tailSize bytes.
func lastLines(text []byte) []byte {
	return text[bytes.LastIndexByte(text[:max(len(text)-tailSize, 0)], '\n')+1:]
}

// endsTraceback reports whether a line stands at the margin below an indented one, as an exception does.
func endsTraceback(m logscan.Match, before, earlier []byte) bool {
	if before = bytes.TrimRight(before, "\n"); len(before) == 0 {
		before = bytes.TrimRight(lastLines(earlier), "\n")
	}
	_, previous := logscan.CutRank(before[bytes.LastIndexByte(before, '\n')+1:])
	_, text := logscan.CutRank(m.Line)
	return indented(previous) && !indented(text)
}

func indented(text []byte) bool {
	return bytes.HasPrefix(text, []byte("  ")) || bytes.HasPrefix(text, []byte("\t"))
}

// note weighs a line on which a rule fired against the clues so far.
func (t *trail) note(m logscan.Match, raised bool) {
	rules := builtin()
	order := rules.ruleOf[m.Pattern]
	r := &rules.rules[order]
	rank, text := logscan.CutRank(m.Line)
	if r.Name == "exception" && rules.aftermath.Matches(text) {
		return
	}
	catchable := r.Tier != tierScheduler && !r.hardware() && !raised && (r.Final || r.Tier != tierFallout)
	if catchable && rules.recovery.Matches(text) {
		return
	}
	names := rules.causes.GroupNames(m.Pattern)
	next := clue{
		rule: r, order: order, line: string(m.Line), at: m.Start(), rank: string(rank), raised: raised,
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
	t.inTraceback, t.chained = false, false
}

// replaces reports whether a later cause is a better one than the cause so far. As a rule the first is the root.
func (t *trail) replaces(next *clue) bool {
	first := &t.cause
	vague := next.rule.Class == run.Unknown
	sameRank := next.rank == first.rank
	switch {
	case next.rule.Name == "killed" && first.fresh() && (first.raised || !first.rule.Final):
		return false // launchers kill the ranks that are left
	case !first.fresh():
		return true
	case first.rule.hardware():
		return false
	case next.rule.hardware(), first.excused:
		return true
	case t.chained:
		// The last exception of a chain is the one that got out, but the first may say more.
		return first.rule.Class == run.Unknown && (!vague || sameRank) || first.rule.Final && !next.rule.Final
	case t.inTraceback && next.raised && sameRank && next.rule != first.rule:
		return true // the process lived to fail again
	case first.rule.Final:
		return next.rule != first.rule && (!vague || sameRank) && (next.rule.Tier == tierRoot || !first.raised) || vague && first.rule == next.rule && sameRank
	}
	return first.rule.Tier == tierSuspect && next.rule.Tier == tierRoot && !next.rule.Final
}

// follow reads the lines after a clue for signs that the program went on. It costs nothing while no clue is fresh.
func (t *trail) follow(text []byte) {
	rules := builtin()
	for len(text) > 0 && (t.cause.fresh() || t.fallout.fresh()) {
		var line []byte
		if line, text, _ = bytes.Cut(text, []byte{'\n'}); len(line) == 0 {
			continue
		}
		rank, own := logscan.CutRank(line)
		t.inTraceback = t.inTraceback || bytes.Contains(own, []byte("Traceback (most recent"))
		t.chained = t.chained || rules.chained.Matches(own)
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
		t.inTraceback, t.chained = false, false
	}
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
	rules := builtin()
	return !indented(text) && bytes.ContainsFunc(text, unicode.IsLetter) && !rules.aftermath.Matches(text) && !rules.chained.Matches(text)
}

// lastWords gives the last line that says something, and whether the log's end shows training at work.
func (t *trail) lastWords() (last string, training bool) {
	for line := range bytes.SplitSeq(lastLines(t.tail), []byte{'\n'}) {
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
