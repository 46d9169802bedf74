package server

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"reflect"

	"github.com/jmoiron/sqlx"
	"go.temporal.io/server/common/config"
	"go.temporal.io/server/common/log"
	"go.temporal.io/server/common/metrics"
	temporalsql "go.temporal.io/server/common/persistence/sql"
	"go.temporal.io/server/common/persistence/sql/sqlplugin"
	sqliteplugin "go.temporal.io/server/common/persistence/sql/sqlplugin/sqlite"
	"go.temporal.io/server/common/resolver"
	"modernc.org/sqlite"
)

// pragmas set up a connection. Exclusive locking comes before WAL so that SQLite needs no shared
// memory, which network disks do not all offer. Rare checkpoints write a busy page fewer times.
const pragmas = `
	PRAGMA busy_timeout = 10000;
	PRAGMA locking_mode = exclusive;
	PRAGMA journal_mode = wal;
	PRAGMA synchronous = full;
	PRAGMA wal_autocheckpoint = 4000;
	PRAGMA cache_size = -16000;
	PRAGMA temp_store = memory`

// A connection is Temporal's one connection to a SQLite file.
type connection struct {
	config *config.SQL
	tables sqlplugin.DB
	pool   *sql.DB
}

// connect opens a file for Temporal. Its SQLite plugin compiles every statement at every use,
// which is a large part of a run's cost, and never closes a file. The plugin keeps one pool for
// each file and has no option for the driver, so that pool is replaced through a private field.
func (d database) connect(ctx context.Context, name string) (*connection, error) {
	c := &connection{config: &config.SQL{
		PluginName: sqliteplugin.PluginName, DatabaseName: d.uri(name), ConnectAttributes: map[string]string{"mode": "rw"},
	}}
	var err error
	c.tables, err = temporalsql.NewSQLDB(sqlplugin.DbKindMain, c.config,
		resolver.NewNoopResolver(), log.NewNoopLogger(), metrics.NoopMetricsHandler)
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", d.path(name), err)
	}
	field := reflect.ValueOf(c.tables).Elem().FieldByName("db")
	if field.Type() != reflect.TypeFor[*sqlx.DB]() {
		return nil, errors.New("the SQLite plugin of this version of Temporal is not supported")
	}
	shared := (*sqlx.DB)(field.UnsafePointer())
	if err := shared.Close(); err != nil {
		return nil, err
	}
	c.pool = sql.OpenDB(connector("file:" + d.uri(name) + "?mode=rw&_time_format=sqlite"))
	c.pool.SetMaxOpenConns(1)
	shared.DB = c.pool
	if err := c.pool.PingContext(ctx); err != nil {
		return nil, fmt.Errorf("open %s: %w", d.path(name), errors.Join(err, c.pool.Close()))
	}
	return c, nil
}

// connector opens a cachingConn to the file at this URI.
type connector string

func (connector) Driver() driver.Driver { return &sqlite.Driver{} }

func (c connector) Connect(ctx context.Context) (driver.Conn, error) {
	opened, err := c.Driver().Open(string(c))
	if err != nil {
		return nil, err
	}
	conn := opened.(sqliteConn)
	if _, err := conn.ExecContext(ctx, pragmas, nil); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return &cachingConn{sqliteConn: conn, compiled: map[string]driver.Stmt{}}, nil
}

type sqliteConn interface {
	driver.Conn
	driver.ConnBeginTx
	driver.ExecerContext
	driver.SessionResetter
	driver.Validator
}

// maxCompiled is well above the number of statements in regular use.
const maxCompiled = 512

// A cachingConn keeps statements compiled. That is safe because Temporal reads each result to its
// end before it makes the next query. Statements are not interrupted, which would cost the connection.
type cachingConn struct {
	sqliteConn
	compiled map[string]driver.Stmt
}

func (c *cachingConn) compile(query string) (driver.Stmt, error) {
	if statement, ok := c.compiled[query]; ok {
		return statement, nil
	}
	if len(c.compiled) == maxCompiled {
		c.forget()
	}
	statement, err := c.Prepare(query)
	if err == nil {
		c.compiled[query] = statement
	}
	return statement, err
}

func (c *cachingConn) forget() {
	for _, statement := range c.compiled {
		_ = statement.Close() // This only repeats the statement's last error.
	}
	clear(c.compiled)
}

func (c *cachingConn) BeginTx(_ context.Context, options driver.TxOptions) (driver.Tx, error) {
	return c.sqliteConn.BeginTx(context.Background(), options)
}

func (c *cachingConn) ExecContext(_ context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	statement, err := c.compile(query)
	if err != nil {
		return nil, err
	}
	return statement.(driver.StmtExecContext).ExecContext(context.Background(), args)
}

func (c *cachingConn) QueryContext(_ context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	statement, err := c.compile(query)
	if err != nil {
		return nil, err
	}
	return statement.(driver.StmtQueryContext).QueryContext(context.Background(), args)
}

func (c *cachingConn) Close() error {
	c.forget()
	return c.sqliteConn.Close()
}
