package remote

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/trainyard/trainyard/internal/backend"
	"github.com/trainyard/trainyard/internal/runfolder"
	"github.com/trainyard/trainyard/run"
)

// frame is a line of a tape: TAG|NODE|KIND|NUMBER|END$'TEXT\n'. For a log, the number is the offset of the text,
// so frames can be read again, from any source and any point. For "start" and "exit" it is a time.
type frame struct {
	node   int
	kind   string
	number int64
	text   []byte
}

// tagOf starts each frame of an attempt, and gives the version of the format.
func tagOf(token run.Token) string {
	return fmt.Sprintf("ty1.%04x", crc32.ChecksumIEEE([]byte(token))&0xffff)
}

// parseFrame reads what follows the tag.
func parseFrame(line string) (f frame, ok bool) {
	fields := strings.SplitN(line, "|", 4)
	if len(fields) < 4 || fields[3] == "" {
		return f, false
	}
	node, nodeErr := strconv.Atoi(fields[0])
	number, numberErr := strconv.ParseInt(fields[2], 10, 64)
	quoted, opened := strings.CutPrefix(fields[3][1:], "$'")
	quoted, closed := strings.CutSuffix(quoted, `\n'`)
	if nodeErr != nil || numberErr != nil || node < 0 || number < 0 || !opened || !closed {
		return f, false
	}
	f = frame{node: node, kind: fields[1], number: number, text: make([]byte, 0, len(quoted)+1)}
	for quoted != "" {
		if rest, isEscape := strings.CutPrefix(quoted, `\E`); isEscape {
			f.text, quoted = append(f.text, '\x1b'), rest
			continue
		}
		c, _, rest, err := strconv.UnquoteChar(quoted, '\'')
		if err != nil {
			return f, false
		}
		f.text, quoted = append(f.text, byte(c)), rest
	}
	switch fields[3][0] {
	case ' ':
		f.text = append(f.text, '\n')
	case '0':
		f.text = append(f.text, 0)
	}
	return f, true
}

// Collect fills the run folder from a container's log, until r ends: the claim, the logs byte for byte, and
// then the exit record. Lines that were collected before are skipped, so r can start anywhere before the first new
// one. Lines that are no part of a tape go to the launcher's log. An unfinished last line is ignored.
//
// The handle is of the job whose log this is. It gets the claim: only a job that has it makes a tape.
func (a *Attempt) Collect(handle backend.Handle, r io.Reader) error {
	_, err := a.collect(handle, r)
	return err
}

// collect returns how many bytes it has dealt with.
func (a *Attempt) collect(owner backend.Handle, r io.Reader) (done int64, err error) {
	const mostAtOnce = 4096
	lines := bufio.NewReaderSize(r, 256<<10)
	var batch []string
	var size int64
	for {
		line, readErr := lines.ReadString('\n')
		if readErr == nil {
			batch, size = append(batch, strings.TrimRight(line, "\r\n")), size+int64(len(line))
		}
		// What has arrived is written before waiting for more.
		if ahead, _ := lines.Peek(lines.Buffered()); len(batch) == mostAtOnce || !hasLine(ahead) {
			if err := a.take(owner, batch); err != nil {
				return done, err
			}
			batch, done = batch[:0], size
		}
		if errors.Is(readErr, io.EOF) {
			return done, nil
		} else if readErr != nil {
			return done, readErr
		}
	}
}

func hasLine(data []byte) bool { return bytes.IndexByte(data, '\n') >= 0 }

func (a *Attempt) take(owner backend.Handle, lines []string) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.note.Nodes == 0 {
		return nil
	}
	tag, logs := tagOf(a.token)+"|", logWriter{Attempt: a, owner: owner, open: map[string]*openLog{}}
	var err error
	for _, line := range lines {
		before, after, _ := strings.Cut(line, tag)
		f, ok := parseFrame(after)
		if !ok || f.node >= a.note.Nodes {
			err = a.say(line)
		} else if err = a.say(before); err == nil {
			err = logs.apply(f)
		}
		if err != nil {
			break
		}
	}
	return cmp.Or(err, logs.close())
}

// say adds a line to the launcher's log. Such lines have no offsets, so each is kept once.
func (a *Attempt) say(line string) error {
	const mostLines = 10000
	if line == "" {
		return nil
	}
	name := a.dir.File(runfolder.LauncherLog)
	if a.said == nil {
		data, err := os.ReadFile(name)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		a.said = map[string]bool{}
		for old := range strings.SplitSeq(string(data), "\n") {
			a.said[old] = true
		}
	}
	if a.said[line] || len(a.said) > mostLines {
		return nil
	}
	a.said[line] = true
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	_, err = file.WriteString(line + "\n")
	return errors.Join(err, file.Close())
}

// logWriter applies frames. A log's own length says where to go on, so a crash leaves nothing to repair.
type logWriter struct {
	*Attempt
	owner backend.Handle
	open  map[string]*openLog
}

type openLog struct {
	file    *os.File
	size    int64
	pending []byte
}

func (w logWriter) apply(f frame) error {
	began := time.Now()
	if f.kind == "start" {
		began = time.UnixMicro(f.number)
	}
	if err := w.claim(w.owner, began); err != nil {
		return err
	}
	switch f.kind {
	case "exit":
		if err := w.close(); err != nil {
			return err
		}
		defer w.announce()
		return w.dir.CopyExit(f.node, string(f.text), time.UnixMicro(f.number))
	case string(runfolder.Stdout), string(runfolder.Stderr):
		return w.write(runfolder.Log{Node: f.node, Stream: runfolder.Stream(f.kind)}.Name(), f)
	}
	return nil
}

func (a *Attempt) claim(owner backend.Handle, at time.Time) error {
	if a.claimed {
		return nil
	}
	if _, err := a.dir.ClaimFor(owner.Batch, owner.Index, cmp.Or(owner.ID, owner.Batch), at); err != nil {
		return err
	}
	a.claimed = true
	a.announce()
	return nil
}

func (w logWriter) write(name string, f frame) error {
	log := w.open[name]
	if log == nil {
		file, err := os.OpenFile(w.dir.File(name), os.O_WRONLY|os.O_CREATE, 0o644)
		if err != nil {
			return err
		}
		log = &openLog{file: file}
		w.open[name] = log
		if log.size, err = file.Seek(0, io.SeekEnd); err != nil {
			return err
		}
	}
	known := log.size + int64(len(log.pending)) + w.note.Lost[name] - f.number
	if known < 0 {
		if err := cmp.Or(log.flush(), w.lose(name, -known)); err != nil {
			return err
		}
	}
	log.pending = append(log.pending, f.text[min(max(known, 0), int64(len(f.text))):]...)
	return nil
}

func (a *Attempt) lose(name string, count int64) error {
	if a.note.Lost == nil {
		a.note.Lost = map[string]int64{}
	}
	a.note.Lost[name] += count
	return cmp.Or(a.save(), a.say(fmt.Sprintf("trainyard: the cluster dropped %d bytes of %s before they were collected", count, name)))
}

func (l *openLog) flush() error {
	n, err := l.file.Write(l.pending)
	l.size, l.pending = l.size+int64(n), l.pending[n:]
	return err
}

func (w logWriter) close() (err error) {
	for _, log := range w.open {
		err = errors.Join(err, log.flush(), log.file.Close())
	}
	clear(w.open)
	return err
}
