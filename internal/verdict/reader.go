package verdict

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/trainyard/trainyard/internal/logscan"
	"github.com/trainyard/trainyard/run"
	"github.com/trainyard/trainyard/spec"
)

// Stream is one of a node's logs.
type Stream string

// The streams. Launcher holds the scheduler's own messages; markers and metrics are not read there.
const (
	Stdout   Stream = "stdout"
	Stderr   Stream = "stderr"
	Launcher Stream = "launcher"
)

// Reader reads an attempt's logs once, as they grow. It is not safe for concurrent use.
type Reader struct {
	// own holds the job's patterns, and uses says what to do with a match of each.
	own   *logscan.Set
	uses  []func(*tallies, *file, logscan.Match)
	seen  tallies
	files map[fileKey]*file
}

// tallies is what the job's own patterns have found in all files.
type tallies struct {
	markers  []Marker
	found    []bool
	meters   []meter
	onSample func(run.Sample)

	saved        string
	savedOn      int
	stoppedEarly bool
	stepStopped  bool
}

type fileKey struct {
	stream Stream
	node   int
}

type file struct {
	fileKey
	reader *Reader
	lines  logscan.Stream
	trail  trail
	// user is the first line that matched the earliest of the job's own rules.
	user clue
}

// NewReader prepares to read the logs of one attempt of a job. onSample, unless nil, gets each sample
// of a metric from the lowest node that prints it, so that other nodes' ranks don't multiply the series.
func NewReader(job *spec.Job, onSample func(run.Sample)) (*Reader, error) {
	r := &Reader{files: map[fileKey]*file{}, seen: tallies{onSample: onSample}}
	var patterns []string
	watch := func(pattern string, use func(*tallies, *file, logscan.Match)) {
		if pattern != "" {
			patterns, r.uses = append(patterns, pattern), append(r.uses, use)
		}
	}

	for i, own := range job.Retry.Rules {
		watch(own.Pattern, func(_ *tallies, f *file, m logscan.Match) {
			if f.user.rule == nil || i < f.user.order {
				f.user = clue{rule: userRule(own), order: i, line: string(m.Line), at: m.Start()}
			}
		})
	}
	r.seen.markers = markers(job.Success)
	r.seen.found = make([]bool, len(r.seen.markers))
	for i, marker := range r.seen.markers {
		watch(marker.Pattern, func(t *tallies, f *file, _ logscan.Match) {
			t.found[i] = t.found[i] || f.stream == marker.Stream
		})
	}
	if c := job.Checkpoint; c != nil {
		watch(c.Marker, (*tallies).save)
		watch(c.Stopped, func(t *tallies, f *file, _ logscan.Match) {
			t.stoppedEarly = t.stoppedEarly || f.stream != Launcher
		})
	}
	watch(`\*\*\* STEP \S+ ON \S+ CANCELLED AT `, func(t *tallies, _ *file, _ logscan.Match) { t.stepStopped = true })
	firstMetric := len(patterns)
	for _, name := range slices.Sorted(maps.Keys(job.Metrics)) {
		if metric, i := job.Metrics[name], len(r.seen.meters); metric.Pattern != "" {
			r.seen.meters = append(r.seen.meters, meter{name: name, metric: metric})
			watch(metric.Pattern, func(t *tallies, f *file, m logscan.Match) { t.measure(i, f, m) })
		}
	}

	var err error
	if r.own, err = logscan.Compile(patterns...); err != nil {
		return nil, err
	}
	for i := range r.seen.meters {
		r.seen.meters[i].chooseGroups(r.own.GroupNames(firstMetric + i))
	}
	return r, nil
}

func markers(success spec.Success) []Marker {
	var all []Marker
	for _, pattern := range success.Stdout {
		all = append(all, Marker{Pattern: pattern, Stream: Stdout})
	}
	for _, pattern := range success.Stderr {
		all = append(all, Marker{Pattern: pattern, Stream: Stderr})
	}
	return slices.DeleteFunc(all, func(m Marker) bool { return m.Pattern == "" })
}

func userRule(own spec.Rule) *rule {
	return &rule{
		Name:   "retry.rules",
		Tier:   tierUser,
		Class:  cmp.Or(own.Class, run.Unknown),
		Action: cmp.Or(own.Action, run.Retry),
		Reason: fmt.Sprintf("the log matches the rule `%s`", own.Pattern),
	}
}

// Writer gives the writer for a stream of the node with this rank. Writes never fail.
func (r *Reader) Writer(stream Stream, node int) io.Writer {
	key := fileKey{stream, node}
	if r.files[key] == nil {
		r.files[key] = &file{fileKey: key, reader: r}
	}
	return r.files[key]
}

func (f *file) Write(chunk []byte) (int, error) {
	f.lines.Feed(chunk, func(block logscan.Block) { f.read(block, &f.reader.seen) })
	return len(chunk), nil
}

func (f *file) read(block logscan.Block, seen *tallies) {
	f.trail.read(block)
	f.reader.own.Find(block, func(m logscan.Match) { f.reader.uses[m.Pattern](seen, f, m) })
}

func (t *tallies) save(f *file, m logscan.Match) {
	if f.stream != Launcher && (t.saved == "" || f.node <= t.savedOn) {
		t.saved, t.savedOn = string(m.Line), f.node
	}
}

func (t *tallies) measure(meter int, f *file, m logscan.Match) {
	if f.stream == Launcher {
		return
	}
	if sample, ok := t.meters[meter].read(f.node, m); ok && t.onSample != nil {
		t.onSample(sample)
	}
}

// Metrics gives each pattern metric so far. It leaves out an unterminated line, which may hold half a number.
func (r *Reader) Metrics() run.Metrics { return r.seen.metrics() }

func (t *tallies) metrics() run.Metrics {
	var all run.Metrics
	for i := range t.meters {
		if m := &t.meters[i]; m.count > 0 {
			if all == nil {
				all = run.Metrics{}
			}
			all[m.name] = m.value()
		}
	}
	return all
}

// finish reads the unterminated lines into copies of the tallies and the files, which come in order of node.
func (r *Reader) finish() (tallies, []file) {
	seen := r.seen
	seen.onSample, seen.found, seen.meters = nil, slices.Clone(seen.found), slices.Clone(seen.meters)
	for i := range seen.meters {
		seen.meters[i].kept = slices.Clone(seen.meters[i].kept)
	}
	files := make([]file, 0, len(r.files))
	for _, f := range r.files {
		files = append(files, *f)
	}
	slices.SortFunc(files, func(a, b file) int { return cmp.Or(a.node-b.node, cmp.Compare(b.stream, a.stream)) })
	for i := range files {
		f := &files[i]
		f.lines.Peek(func(block logscan.Block) {
			f.trail.tail = slices.Clone(f.trail.tail)
			f.read(block, &seen)
		})
	}
	return seen, files
}
