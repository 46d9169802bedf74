package watch

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/trainyard/trainyard/internal/backend"
	"github.com/trainyard/trainyard/internal/store"
	"github.com/trainyard/trainyard/internal/verdict"
	"github.com/trainyard/trainyard/run"
)

// entry is what must survive a restart. The rest can be read from the scheduler and the run's folder.
type entry struct {
	Order
	// Handle is set from just before the submission. Its Batch is empty while the attempt is held.
	Handle    backend.Handle `json:"handle,omitzero"`
	Submitted time.Time      `json:"submitted,omitzero"`
	Stop      verdict.Stop   `json:"stop,omitempty"`
}

func (e entry) sent() bool { return e.Handle.Batch != "" }

func entriesOf(orders []Order, stop verdict.Stop) []entry {
	entries := make([]entry, len(orders))
	for i, order := range orders {
		entries[i] = entry{Order: order, Stop: stop}
	}
	return entries
}

// index is a journal of entries, one JSON line for each change. One file costs a shared disk far less than
// a file for each attempt.
type index struct {
	path string
	file *os.File
	live map[run.Token][]byte
	// lines counts those in the file, live or not.
	lines int
}

type indexLine struct {
	Put    *entry    `json:"put,omitempty"`
	Remove run.Token `json:"remove,omitempty"`
}

func openIndex(path string) (*index, []entry, error) {
	data, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, nil, err
	}
	x := &index{path: path, live: map[run.Token][]byte{}}
	entries := map[run.Token]entry{}
	for text := range bytes.Lines(data) {
		var line indexLine
		switch err := json.Unmarshal(text, &line); {
		case err != nil: // torn by a crash or a full disk
		case line.Put != nil:
			entries[line.Put.Token()], x.live[line.Put.Token()] = *line.Put, bytes.Clone(bytes.TrimSpace(text))
		default:
			delete(entries, line.Remove)
			delete(x.live, line.Remove)
		}
		x.lines++
	}
	return x, slices.SortedFunc(maps.Values(entries), func(a, b entry) int { return cmp.Compare(a.Trial(), b.Trial()) }), nil
}

const indexFile = "index.jsonl"

// LiveOrders reads the attempts that the poller of a Dir has not seen to their end. It changes nothing.
func LiveOrders(dir string) ([]Order, error) {
	_, entries, err := openIndex(filepath.Join(dir, indexFile))
	orders := make([]Order, len(entries))
	for i, e := range entries {
		orders[i] = e.Order
	}
	return orders, err
}

func (x *index) put(e entry) error {
	text, err := json.Marshal(indexLine{Put: &e})
	if err != nil {
		return err
	}
	x.live[e.Token()] = text
	return x.append(text)
}

func (x *index) remove(token run.Token) error {
	delete(x.live, token)
	text, err := json.Marshal(indexLine{Remove: token})
	if err != nil {
		return err
	}
	return x.append(text)
}

// append adds a line. After a failure the file is written afresh, so that a torn line spoils no other.
func (x *index) append(text []byte) error {
	if x.file == nil || x.lines > 4*len(x.live)+1000 {
		return x.rewrite()
	}
	x.lines++
	if _, err := x.file.Write(append(slices.Clip(text), '\n')); err != nil {
		return errors.Join(err, x.close())
	}
	return nil
}

func (x *index) rewrite() (err error) {
	_ = x.close()
	var all []byte
	for _, text := range x.live {
		all = append(append(all, text...), '\n')
	}
	if err := store.WriteFile(x.path, all, 0o644); err != nil {
		return err
	}
	x.lines = len(x.live)
	x.file, err = os.OpenFile(x.path, os.O_WRONLY|os.O_APPEND, 0)
	return err
}

// sync reports whether everything put so far is on disk.
func (x *index) sync() error {
	if x.file == nil {
		return x.rewrite()
	}
	return x.file.Sync()
}

func (x *index) close() error {
	if x.file == nil {
		return nil
	}
	defer func() { x.file = nil }()
	return x.file.Close()
}
