// Package starter is the Go API that starts, follows and steers runs. The CLI is a thin layer over it.
package starter

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/contrib/envconfig"
	"go.uber.org/zap"

	"github.com/trainyard/trainyard/internal/backend"
	"github.com/trainyard/trainyard/internal/ledger"
	"github.com/trainyard/trainyard/internal/logging"
	"github.com/trainyard/trainyard/internal/server"
	"github.com/trainyard/trainyard/run"
	"github.com/trainyard/trainyard/spec"
)

var (
	// ErrUnreachable means that Temporal, or a cluster's worker, could not be reached.
	ErrUnreachable = errors.New("can't be reached")
	// ErrNotFound means that there is no run with an id.
	ErrNotFound = ledger.ErrNotFound
)

// Unreachable reports whether an error means that Temporal or a cluster could not be reached.
func Unreachable(err error) bool {
	_, unavailable := errors.AsType[*serviceerror.Unavailable](err)
	_, late := errors.AsType[*serviceerror.DeadlineExceeded](err)
	return unavailable || late || errors.Is(err, ErrUnreachable) || errors.Is(err, context.DeadlineExceeded)
}

// Program describes the binary that can run the embedded server.
type Program struct {
	Version string
	// Built orders binaries, so that a newer one replaces the server of an older.
	Built time.Time
	// Serve is the command line that calls Client.Serve.
	Serve []string
}

// Client works with the Temporal that the environment names, or else with this user's embedded server,
// which it starts when it first needs it.
type Client struct {
	// Log gets the SDK's messages. It discards them by default.
	Log *zap.Logger
	// NewBackend, if set, replaces worker.NewBackend in the embedded server.
	NewBackend func(*spec.Cluster, *zap.Logger) (backend.Backend, error)

	program Program
	home    string
	// team is nil for the embedded server.
	team   *client.Options
	config func() (*spec.Config, error)

	mu     sync.Mutex
	book   ledger.Book
	server server.Info
}

// New reads the environment. It connects to nothing yet.
func New(program Program) (*Client, error) {
	c := &Client{Log: zap.NewNop(), program: program, home: spec.Home()}
	c.config = sync.OnceValues(func() (*spec.Config, error) { return spec.LoadConfig(spec.ConfigPath()) })
	options, err := envconfig.LoadDefaultClientOptions()
	if err != nil {
		return nil, fmt.Errorf("the Temporal profile: %w", err)
	}
	// After `eval "$(trainyard server env)"` the environment names this home's own server, whose keys are in the home.
	own := strings.HasPrefix(os.Getenv("TEMPORAL_TLS_CLIENT_KEY_PATH"), c.home+string(filepath.Separator))
	if options.HostPort != "" && !own {
		if c.team = &options; options.Namespace == "" {
			options.Namespace = client.DefaultNamespace
		}
	}
	return c, nil
}

// Embedded reports whether runs go to this user's own server.
func (c *Client) Embedded() bool { return c.team == nil }

// Config is the user's config.
func (c *Client) Config() (*spec.Config, error) { return c.config() }

// Close drops the connection.
func (c *Client) Close() {
	if c.mu.TryLock() { // a connection that is still being made goes with the process
		defer c.mu.Unlock()
		if c.book.Client != nil {
			c.book.Close()
		}
	}
}

// Book connects to Temporal, and starts the embedded server if need be.
func (c *Client) Book(ctx context.Context) (ledger.Book, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.book.Client != nil {
		return c.book, nil
	}
	err := c.connect(ctx)
	return c.book, err
}

func (c *Client) connect(ctx context.Context) (err error) {
	if !c.Embedded() {
		c.book, err = dial(ctx, *c.team, c.Log)
		return err
	}
	info, err := c.ensureServer(ctx)
	if err != nil {
		return fmt.Errorf("the embedded server %w: %w", ErrUnreachable, err)
	}
	if c.book.Client != nil && info.PID == c.server.PID {
		return nil
	}
	book, err := dialServer(ctx, info, c.Log)
	if err == nil {
		c.book, c.server = book, info
	}
	return err
}

// reconnect restarts an embedded server that has died under a command that waits. A team's connection mends itself.
func (c *Client) reconnect(ctx context.Context) error {
	if !c.Embedded() {
		return nil
	}
	if c.stoppedOnPurpose() {
		return fmt.Errorf("the embedded server %w: it was stopped; jobs go on, and the next command starts it again", ErrUnreachable)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.connect(ctx)
}

func withOurSettings(options client.Options, log *zap.Logger) client.Options {
	// A run's state is its memo, which is often past the 2 KiB at which the SDK warns.
	options.Logger, options.PayloadLimits.MemoSizeWarning = logging.ForSDK(log), 512<<10
	return options
}

func dial(ctx context.Context, options client.Options, log *zap.Logger) (ledger.Book, error) {
	options = withOurSettings(options, log)
	connection, err := client.DialContext(ctx, options)
	if err != nil {
		return ledger.Book{}, fmt.Errorf("the Temporal at %s %w: %w", options.HostPort, ErrUnreachable, err)
	}
	return ledger.Book{Client: connection, Namespace: options.Namespace}, nil
}

func dialServer(ctx context.Context, info server.Info, log *zap.Logger) (ledger.Book, error) {
	tls, err := info.TLS()
	if err != nil {
		return ledger.Book{}, err
	}
	return dial(ctx, client.Options{
		HostPort: info.Address, Namespace: server.Namespace,
		ConnectionOptions: client.ConnectionOptions{TLS: tls, GrpcCompression: &client.GrpcCompressionNone{}},
	}, log)
}

// Link is a run's page in the Temporal UI, or for "" the list of runs. For a team it is empty unless the config has `ui`.
// With the embedded server it holds the token that opens the UI, and needs a connection first.
func (c *Client) Link(id run.ID) string {
	if c.Embedded() {
		c.mu.Lock()
		defer c.mu.Unlock()
		return c.server.Link(string(id))
	}
	config, err := c.Config()
	if err != nil || config.UI == "" {
		return ""
	}
	link := strings.TrimRight(config.UI, "/") + "/namespaces/" + url.PathEscape(c.team.Namespace) + "/workflows"
	if id != "" {
		link += "/" + url.PathEscape(string(id))
	}
	return link
}
