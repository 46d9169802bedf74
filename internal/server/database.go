package server

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"go.temporal.io/server/common/persistence"
	"go.temporal.io/server/schema"
	sqliteschema "go.temporal.io/server/schema/sqlite"
	"go.uber.org/zap"

	"github.com/trainyard/trainyard/internal/store"
)

// database is the folder of Temporal's SQLite files and their schema's version. It changes only
// by being replaced with a finished folder, so no crash leaves it half made or half migrated.
type database string

const (
	historyFile    = "temporal.db"
	visibilityFile = "visibility.db"
	versionFile    = "schema.json"

	historySchema    = "sqlite/v3/temporal/schema.sql"
	historySteps     = "sqlite/v3/temporal/versioned"
	visibilitySchema = "sqlite/v3/visibility/schema.sql"
)

// version is the content of versionFile.
type version struct {
	Temporal   string `json:"temporal"`
	Visibility string `json:"visibility"`
}

var currentVersion = version{Temporal: sqliteschema.Version, Visibility: sqliteschema.VisibilityVersion}

func (d database) path(name string) string { return filepath.Join(string(d), name) }

// uri names a file for SQLite, which gives a meaning to ?, # and %.
func (d database) uri(name string) string { return (&url.URL{Path: d.path(name)}).EscapedPath() }

// prepare creates or migrates the database.
func (d database) prepare(ctx context.Context, log *zap.Logger) error {
	draft, finished := d+".draft", d+".finished"
	if err := d.adopt(finished, log); err != nil {
		return err
	}
	if err := os.RemoveAll(string(draft)); err != nil {
		return err
	}
	var err error
	if _, missing := os.Stat(string(d)); errors.Is(missing, fs.ErrNotExist) {
		err = draft.create(ctx)
	} else {
		var steps []string
		if steps, err = d.pendingSteps(); err != nil || len(steps) == 0 {
			return err
		}
		err = draft.migrate(ctx, d, steps)
	}
	if err == nil {
		err = folder(draft).write(versionFile, currentVersion)
	}
	if err == nil {
		err = os.Rename(string(draft), string(finished))
	}
	if err != nil {
		return fmt.Errorf("prepare the database %s: %w", d, errors.Join(err, os.RemoveAll(string(draft))))
	}
	return d.adopt(finished, log)
}

// adopt puts a finished folder, if there is one, in the database's place. The old one is the backup.
func (d database) adopt(finished database, log *zap.Logger) error {
	if _, err := os.Stat(string(finished)); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	backup := string(d) + ".backup-" + time.Now().UTC().Format("20060102T150405")
	if err := os.Rename(string(d), backup); err == nil {
		log.Info("migrated the database", zap.String("schema", currentVersion.Temporal), zap.String("backup", backup))
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return os.Rename(string(finished), string(d))
}

func (d database) create(ctx context.Context) error {
	history, historyErr := statements(historySchema)
	visibility, visibilityErr := leanVisibility()
	if err := errors.Join(historyErr, visibilityErr, os.Mkdir(string(d), 0o700)); err != nil {
		return err
	}
	return errors.Join(d.exec(ctx, historyFile, history), d.exec(ctx, visibilityFile, visibility))
}

// pendingSteps returns the statements that bring the database up to date. It refuses one that it does not know.
func (d database) pendingSteps() ([]string, error) {
	const advice = "It has not been touched: use the Trainyard that wrote it or a newer one, or another TRAINYARD_HOME"
	var found version
	if err := folder(d).read(versionFile, &found); err != nil {
		return nil, fmt.Errorf("the database's version is unknown: %w. %s", err, advice)
	}
	for _, name := range []string{historyFile, visibilityFile} {
		if _, err := os.Stat(d.path(name)); err != nil {
			return nil, fmt.Errorf("the database is incomplete: %w. Restore it, or move %s away to start afresh", err, d)
		}
	}
	// Temporal numbers its steps 0.2, 0.3 and so on.
	var steps []string
	known := false
	for n, at := 1, ""; at != currentVersion.Temporal; n++ {
		at = fmt.Sprintf("0.%d", n)
		if known {
			step, err := stepTo(at)
			if err != nil {
				return nil, err
			}
			steps = append(steps, step...)
		}
		known = known || at == found.Temporal
	}
	if !known || found.Visibility != currentVersion.Visibility {
		return nil, fmt.Errorf("the database in %s has schema %q (visibility %q), and this Trainyard knows up to %s (%s). %s",
			d, found.Temporal, found.Visibility, currentVersion.Temporal, currentVersion.Visibility, advice)
	}
	return steps, nil
}

func stepTo(version string) ([]string, error) {
	dir := path.Join(historySteps, "v"+version)
	data, err := fs.ReadFile(schema.Assets(), path.Join(dir, "manifest.json"))
	if err != nil {
		return nil, err
	}
	var manifest struct{ SchemaUpdateCqlFiles []string }
	if err := json.Unmarshal(data, &manifest); err != nil {
		return nil, err
	}
	var all []string
	for _, name := range manifest.SchemaUpdateCqlFiles {
		some, err := statements(path.Join(dir, name))
		if err != nil {
			return nil, err
		}
		all = append(all, some...)
	}
	return all, nil
}

// migrate fills d with a copy of old, write-ahead logs included, and applies steps to the copy.
func (d database) migrate(ctx context.Context, old database, steps []string) error {
	if err := os.Mkdir(string(d), 0o700); err != nil {
		return err
	}
	for _, name := range []string{historyFile, historyFile + "-wal", visibilityFile, visibilityFile + "-wal"} {
		if err := copyFile(old.path(name), d.path(name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return d.exec(ctx, historyFile, steps)
}

func copyFile(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer func() { _ = source.Close() }()
	return store.WriteWith(to, 0o600, func(w io.Writer) error {
		_, err := io.Copy(w, source)
		return err
	})
}

// exec runs statements on one of the files, in one transaction.
func (d database) exec(ctx context.Context, name string, statements []string) error {
	db, err := sql.Open("sqlite", "file:"+d.uri(name)+"?_pragma=busy_timeout=10000")
	if err != nil {
		return err
	}
	_, err = db.ExecContext(ctx, "BEGIN;\n"+strings.Join(statements, ";\n")+";\nCOMMIT")
	return errors.Join(err, db.Close())
}

// statements splits one of Temporal's schema files.
func statements(name string) ([]string, error) {
	file, err := schema.Assets().Open(name)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return persistence.LoadAndSplitQueryFromReaders([]io.Reader{file})
}
