package watch

import (
	"bytes"
	"context"
	"errors"
	"io"
	"time"

	"go.uber.org/zap"

	"github.com/trainyard/trainyard/internal/runfolder"
	"github.com/trainyard/trainyard/internal/secret"
	"github.com/trainyard/trainyard/internal/store"
)

const mirrorChunk = 8 << 20

// mirror copies an attempt's logs and series to the cluster's store, with secrets masked.
type mirror struct {
	disk, store store.Store
	dir         runfolder.Attempt
	redactor    *secret.Redactor
	log         *zap.Logger
	// sent holds each file's length in the store. It is nil until the store has been asked.
	sent        map[string]int64
	began, last time.Time
}

func newMirror(to store.Store, order Order, redactor *secret.Redactor, log *zap.Logger) *mirror {
	return &mirror{
		disk: store.Disk(string(order.dir())), store: to, redactor: redactor, log: log,
		dir:   order.Folder.InStore().Job(order.Trial()).Attempt(order.Attempt),
		began: time.Now(), last: time.Now(),
	}
}

// keepUp copies now and then. Each copy is an object, so a long job's copies come further apart.
func (m *mirror) keepUp(ctx context.Context) {
	if time.Since(m.last) < min(tick+time.Since(m.began)/30, time.Minute) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	if err := m.copy(ctx, false); err != nil {
		m.log.Debug("could not mirror logs", zap.Error(err))
	}
	m.last = time.Now()
}

// finish copies the rest. A store that is down delays the verdict only a little: the logs are still on disk.
func (m *mirror) finish(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	if err := m.copy(ctx, true); err != nil {
		m.log.Warn("could not mirror logs", zap.String("folder", string(m.dir)), zap.Error(err))
	}
}

func (m *mirror) copy(ctx context.Context, final bool) error {
	if m.sent == nil {
		there, err := m.store.List(ctx, string(m.dir))
		if err != nil {
			return err
		}
		m.sent = map[string]int64{}
		for _, file := range there {
			m.sent[file.Name] = file.Size
		}
	}
	files, err := m.disk.List(ctx, ".")
	for _, file := range files {
		if _, isLog := runfolder.ParseLog(file.Name); isLog || file.Name == runfolder.SeriesFile {
			err = errors.Join(err, m.copyFile(ctx, file, final))
		}
	}
	return err
}

func (m *mirror) copyFile(ctx context.Context, file store.File, final bool) error {
	for offset := m.sent[file.Name]; offset < file.Size; offset = m.sent[file.Name] {
		r, err := m.disk.Open(ctx, file.Name, offset)
		if err != nil {
			return err
		}
		data := make([]byte, min(file.Size-offset, mirrorChunk))
		_, err = io.ReadFull(r, data)
		if err = errors.Join(err, r.Close()); err != nil {
			return err
		}
		m.redactor.Bytes(data)
		// A secret could straddle the end, so keep back an unfinished line.
		if !final || offset+int64(len(data)) < file.Size {
			end := bytes.LastIndexAny(data, "\r\n") + 1
			if end == 0 && len(data) == mirrorChunk {
				end = mirrorChunk / 2
			}
			if data = data[:end]; end == 0 {
				return nil
			}
		}
		if err := m.store.Append(ctx, m.dir.File(file.Name), offset, data); err != nil {
			return err
		}
		m.sent[file.Name] += int64(len(data))
	}
	return nil
}
