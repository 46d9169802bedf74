package server

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"testing"

	"go.temporal.io/server/schema"
	"go.uber.org/zap"
)

func checksums(t *testing.T, d database) map[string][sha256.Size]byte {
	t.Helper()
	entries, err := os.ReadDir(string(d))
	check(t, err)
	sums := map[string][sha256.Size]byte{}
	for _, entry := range entries {
		data, err := os.ReadFile(d.path(entry.Name()))
		check(t, err)
		sums[entry.Name()] = sha256.Sum256(data)
	}
	return sums
}

func TestMigration(t *testing.T) {
	t.Parallel()
	home := newHome(t)
	info, c := ensure(t, options(home, "1"))
	begin(t, c, "a")
	kill(t, info) // This leaves the list of runs in its write-ahead log.

	db := database(info.folder.path("db"))
	check(t, db.exec(t.Context(), historyFile, []string{
		"DROP TABLE current_chasm_executions", "DROP TABLE tasks_v2", "DROP TABLE task_queues_v2", "DROP TABLE chasm_node_maps",
	}))
	check(t, folder(db).write(versionFile, version{Temporal: "0.8", Visibility: "0.1"}))
	before := checksums(t, db)

	_, c = ensure(t, options(home, "2"))
	awaitListed(t, c, "WorkflowId = 'a'")
	finish(t, c, "a")
	check(t, Stop(t.Context(), home))
	check(t, db.exec(t.Context(), historyFile, []string{"SELECT * FROM current_chasm_executions, tasks_v2, chasm_node_maps"}))
	check(t, db.prepare(t.Context(), zap.NewNop()))
	backups, err := fs.Glob(os.DirFS(string(info.folder)), "db.*")
	if err != nil || len(backups) != 1 || !maps.Equal(checksums(t, database(info.folder.path(backups[0]))), before) {
		t.Errorf("want one backup, as the database was; got %v, %v", backups, err)
	}
}

func TestDatabaseIsRefusedUntouched(t *testing.T) {
	db := database(filepath.Join(t.TempDir(), "db"))
	check(t, db.prepare(t.Context(), zap.NewNop()))
	for content, want := range map[string]string{
		`{"temporal": "0.99", "visibility": "0.1"}`: `"0.99"`,
		`{"temporal": "0.10", "visibility": "0.2"}`: `"0.2"`,
		`{"temporal": "0.10", "visibility": "0.1"}`: "already exists", // The step fails.
		``: "version is unknown",
	} {
		leave(t, string(db), versionFile, content)
		before := checksums(t, db)
		wantError(t, db.prepare(t.Context(), zap.NewNop()), want)
		if left, _ := filepath.Glob(string(db) + ".*"); len(left) != 0 || !maps.Equal(checksums(t, db), before) {
			t.Errorf("%s: the database has changed, or left %v", content, left)
		}
	}
}

func TestCrashWhilePreparing(t *testing.T) {
	dir := t.TempDir()
	db := database(filepath.Join(dir, "db"))
	leave(t, dir, "db.draft/"+historyFile, "half made")
	check(t, db.prepare(t.Context(), zap.NewNop()))
	check(t, db.exec(t.Context(), historyFile, []string{"SELECT * FROM executions"}))

	// The old folder has been moved aside, and the migrated one not yet put in its place.
	leave(t, string(db), "mark", "")
	before := checksums(t, db)
	check(t, os.Rename(string(db), string(db)+".finished"))
	check(t, db.prepare(t.Context(), zap.NewNop()))
	if !maps.Equal(checksums(t, db), before) {
		t.Error("the migrated database was not taken up")
	}
}

// Temporal changes this schema without a new version or a step.
func TestVisibilitySchemaIsTheOneInUsersHomes(t *testing.T) {
	data, err := fs.ReadFile(schema.Assets(), visibilitySchema)
	check(t, err)
	if got := fmt.Sprintf("%.8x", sha256.Sum256(data)); got != "d0044d38916c1733" {
		t.Errorf("the schema's checksum is now %s: give it a version and a migration in database.go", got)
	}
}

func TestTooManyAttributes(t *testing.T) {
	_, err := assignColumns(nil, []string{"a", "b", "c", "d", "e", "a", "f", "g", "h", "i", "j", "k"})
	wantError(t, err, "no room for the search attribute k")
}
