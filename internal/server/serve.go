package server

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"runtime/debug"
	"time"

	"go.uber.org/zap"
)

// Work is what runs beside Temporal until ctx ends. It answers each request on reload. The
// first request is Serve's own, which takes any answer to mean that the work has started.
type Work = func(ctx context.Context, self Info, reload <-chan chan<- error) error

const (
	// workLimit is how long work is given to stop before Temporal is stopped under it.
	workLimit = 10 * time.Second
	// maxLog is the size at which the log is moved aside.
	maxLog = 32 << 20
	// gcPercent trades some memory for much of the collector's time.
	gcPercent = 200
)

// errStop ends a server that was asked to stop.
var errStop = errors.New("asked to stop")

// Serve runs a home's server in the foreground, until ctx ends, Stop is called or work returns.
func Serve(ctx context.Context, o Options, log *zap.Logger, work Work) error {
	f, err := folderOf(o.Home)
	if err != nil {
		return err
	}
	self, release, err := f.take(ctx)
	if err != nil {
		return err
	}
	defer release()
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}

	db := database(f.path("db"))
	if err := db.prepare(ctx, log); err != nil {
		return err
	}
	history, err := db.connect(ctx, historyFile)
	if err != nil {
		return err
	}
	defer func() { _ = history.pool.Close() }()
	visibility, err := db.connect(ctx, visibilityFile)
	if err != nil {
		return err
	}
	defer func() { _ = visibility.pool.Close() }()
	if err := registerNamespace(ctx, history, o.Attributes); err != nil {
		return fmt.Errorf("register the namespace: %w", err)
	}

	keys, err := f.ensureTLS()
	if err != nil {
		return err
	}
	p, releasePorts, err := f.choosePorts()
	defer releasePorts()
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", address(p.UI))
	if err != nil {
		return err
	}
	defer func() { _ = listener.Close() }()
	stopTemporal, err := startTemporal(history.config, visibility.config, p, keys, log)
	if err != nil {
		return fmt.Errorf("start Temporal: %w", err)
	}
	defer stopTemporal()
	releasePorts()

	s := session{self: self, log: log, reload: make(chan chan<- error), info: Info{
		PID: self.PID, Host: self.Host, Ports: []int{p.Frontend, p.History, p.Matching, p.UI},
		Address: address(p.Frontend), UI: "http://" + address(p.UI),
		Version: o.Version, Built: o.Built, Started: time.Now(),
		folder: f, token: rand.Text(),
	}}
	return s.run(ctx, listener, work)
}

// take makes this process the home's only server.
func (f folder) take(ctx context.Context) (self owner, release func(), err error) {
	if err := f.create(); err != nil {
		return self, nil, err
	}
	if _, err := f.owner(); err != nil {
		return self, nil, err
	}
	// A command that looks at the lock holds it for an instant.
	ctx, cancel := context.WithTimeoutCause(ctx, time.Second,
		fmt.Errorf("a server is already running for %s: end it with `trainyard server stop`", f.home()))
	defer cancel()
	lock, err := f.lock(ctx, lockFile)
	if err != nil {
		return self, nil, err
	}
	if self, err = f.claim(); err != nil {
		return self, nil, errors.Join(err, lock.Close())
	}
	_ = os.Remove(f.path(infoFile)) // A crash leaves it behind.
	return self, func() {
		if !f.lost(self) {
			_ = os.Remove(f.path(ownerFile))
		}
		_ = lock.Close()
	}, nil
}

// A session is the time for which Temporal is up.
type session struct {
	self   owner
	info   Info
	log    *zap.Logger
	reload chan chan<- error
	// ctx ends when the server begins to stop, and stop gives the reason.
	ctx  context.Context
	stop context.CancelCauseFunc
}

func (s *session) run(parent context.Context, listener net.Listener, work Work) error {
	f := s.info.folder
	s.ctx, s.stop = context.WithCancelCause(parent)
	defer s.stop(nil)

	web := &http.Server{Handler: s.handler(), ReadHeaderTimeout: 10 * time.Second, ErrorLog: zap.NewStdLog(s.log)}
	defer func() { _ = web.Close() }()
	go func() { s.stop(web.Serve(listener)) }()

	ended := make(chan struct{})
	go func() {
		defer close(ended)
		s.stop(work(s.ctx, s.info, s.reload))
	}()
	if err := s.askReload(s.ctx); s.ctx.Err() == nil {
		if err := f.write(infoFile, record{Info: s.info, Token: s.info.token}); err != nil {
			s.stop(err)
		}
		s.log.Info("server ready", zap.String("version", s.info.Version), zap.Ints("ports", s.info.Ports), zap.Error(err))
	}
	s.watch()

	if !f.lost(s.self) {
		_ = os.Remove(f.path(infoFile))
	}
	select {
	case <-ended:
	case <-time.After(workLimit):
		s.log.Warn("stopping without the workers, which are still busy")
	}
	cause := context.Cause(s.ctx)
	if parent.Err() != nil || errors.Is(cause, errStop) || errors.Is(cause, context.Canceled) {
		return nil
	}
	return cause
}

func (s *session) askReload(ctx context.Context) error {
	answer := make(chan error, 1)
	for requests := s.reload; ; requests = nil {
		select {
		case requests <- answer:
		case err := <-answer:
			return err
		case <-ctx.Done():
			return ctx.Err()
		case <-s.ctx.Done():
			return errors.New("the server is stopping")
		}
	}
}

// watch looks after the folder until the session ends.
func (s *session) watch() {
	f := s.info.folder
	for tick := time.Tick(2 * time.Second); ; {
		select {
		case <-s.ctx.Done():
			return
		case <-tick:
		}
		if f.lost(s.self) {
			s.stop(fmt.Errorf("%s was deleted, or taken over by another host", f.home()))
		} else if err := trimLog(f.path(logFile), maxLog); err != nil && !errors.Is(err, fs.ErrNotExist) {
			s.log.Warn("cannot rotate the log", zap.Error(err))
		}
	}
}

// trimLog copies and truncates, because the log is this process's standard error.
func trimLog(path string, limit int64) error {
	if info, err := os.Stat(path); err != nil || info.Size() < limit {
		return err
	}
	return errors.Join(copyFile(path, path+".1"), os.Truncate(path, 0))
}
