package runfolder

import (
	"cmp"
	"context"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/trainyard/trainyard/internal/store"
)

// Stream is a kind of log.
type Stream string

// The streams. Launcher holds what the scheduler and the job script themselves say.
const (
	Stdout   Stream = "stdout"
	Stderr   Stream = "stderr"
	Launcher Stream = "launcher"
)

// Log is one stream of one node. Nodes have files of their own, because appends from several hosts
// to one file are not safe on NFS, and so that a fault can be traced to its node.
type Log struct {
	Node   int
	Stream Stream
}

// Name is the log's file name.
func (l Log) Name() string {
	if l.Stream == Launcher {
		return LauncherLog
	}
	return "node-" + strconv.Itoa(l.Node) + "." + string(l.Stream)
}

// ParseLog is the reverse of Name. ok is false for any other file.
func ParseLog(name string) (log Log, ok bool) {
	if name == LauncherLog {
		return Log{Stream: Launcher}, true
	}
	node, stream, _ := strings.Cut(strings.TrimPrefix(name, "node-"), ".")
	rank, err := strconv.Atoi(node)
	log = Log{Node: rank, Stream: Stream(stream)}
	return log, err == nil && rank >= 0 && (log.Stream == Stdout || log.Stream == Stderr) && log.Name() == name
}

// Tail reads an attempt's logs as they grow, each byte once, from a disk or an object store.
type Tail struct {
	files   store.Store
	attempt Attempt
	read    map[string]int64
	// Thorough opens even the logs that seem not to have grown. NFS can give a stale length for a minute,
	// but not once the file has been opened.
	Thorough bool
}

// NewTail starts at the beginning of every log.
func NewTail(files store.Store, attempt Attempt) *Tail {
	return &Tail{files: files, attempt: attempt, read: map[string]int64{}}
}

// Tail reads the attempt's logs from this machine's disk.
func (a Attempt) Tail() *Tail { return NewTail(store.Disk(string(a)), ".") }

// Sized is a log and its present length.
type Sized struct {
	Log
	Size int64
}

// List gives the logs that exist: by node with stdout first, and the launcher's last.
func (t *Tail) List(ctx context.Context) ([]Sized, error) {
	files, err := t.files.List(ctx, string(t.attempt))
	var logs []Sized
	for _, file := range files {
		if log, ok := ParseLog(file.Name); ok {
			logs = append(logs, Sized{log, file.Size})
		}
	}
	slices.SortFunc(logs, func(a, b Sized) int {
		if (a.Stream == Launcher) != (b.Stream == Launcher) {
			return cmp.Compare(b.Stream, a.Stream)
		}
		return cmp.Or(a.Node-b.Node, cmp.Compare(b.Stream, a.Stream))
	})
	return logs, err
}

// Seek makes the next Copy of a log start at offset.
func (t *Tail) Seek(log Log, offset int64) { t.read[log.Name()] = offset }

// Copy writes each log's new bytes to the writer that `to` gives for it, and returns how many there were.
// It asks for a writer even when a log has nothing new. A nil writer skips the log.
func (t *Tail) Copy(ctx context.Context, to func(Log) io.Writer) (int64, error) {
	logs, err := t.List(ctx)
	if err != nil {
		return 0, err
	}
	var total int64
	for _, log := range logs {
		name, w := log.Name(), to(log.Log)
		if w == nil || log.Size <= t.read[name] && !t.Thorough {
			continue
		}
		r, err := t.Open(ctx, log.Log, t.read[name])
		if err != nil {
			return total, err
		}
		// A log that grows faster than it is read must not hold up the others.
		n, err := io.Copy(w, io.LimitReader(r, max(log.Size-t.read[name], t.slack())))
		_ = r.Close()
		t.read[name] += n
		total += n
		if err != nil {
			return total, err
		}
	}
	return total, nil
}

func (t *Tail) slack() int64 {
	if t.Thorough {
		return 64 << 20
	}
	return 0
}

// Open reads one log from offset, whatever Copy has read.
func (t *Tail) Open(ctx context.Context, log Log, offset int64) (io.ReadCloser, error) {
	return t.files.Open(ctx, t.attempt.File(log.Name()), offset)
}

// Reached reports whether Copy has read as much of each log as an exit record says there is.
func (t *Tail) Reached(lengths map[string]int64) bool {
	for name, length := range lengths {
		if t.read[name] < length {
			return false
		}
	}
	return true
}
