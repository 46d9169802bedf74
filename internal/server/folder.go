package server

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"github.com/gofrs/flock"

	"github.com/trainyard/trainyard/internal/store"
)

// The files of HOME/server.
const (
	// lockFile is held by the server while it lives, and startLockFile by a command that starts one.
	lockFile      = "server.lock"
	startLockFile = "start.lock"
	// ownerFile says which host has the home. Shared disks do not all carry locks between hosts.
	ownerFile = "owner.json"
	// infoFile exists while the server is ready, or after it has crashed.
	infoFile  = "server.json"
	portsFile = "ports.json"
	keyFile   = "tls.pem"
	logFile   = "server.log"
)

// poll is the pause between looks at a server that is starting or stopping.
const poll = 10 * time.Millisecond

// folder is the absolute path of HOME/server.
type folder string

func folderOf(home string) (folder, error) {
	if home == "" {
		return "", errors.New("the server has no home: set TRAINYARD_HOME")
	}
	home, err := filepath.Abs(home)
	return folder(filepath.Join(home, "server")), err
}

func (f folder) home() string { return filepath.Dir(string(f)) }

func (f folder) path(name string) string { return filepath.Join(string(f), name) }

func (f folder) create() error {
	if err := os.MkdirAll(string(f), 0o700); err != nil {
		return fmt.Errorf("create the server's home: %w", err)
	}
	return os.Chmod(string(f), 0o700)
}

func (f folder) read(name string, value any) error {
	data, err := os.ReadFile(f.path(name))
	if err != nil {
		return err
	}
	if err := json.Unmarshal(data, value); err != nil {
		return fmt.Errorf("%s: %w", f.path(name), err)
	}
	return nil
}

func (f folder) write(name string, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return store.WriteFile(f.path(name), append(data, '\n'), 0o600)
}

// record is the content of infoFile.
type record struct {
	Info
	Token string `json:"token"`
}

func (f folder) info() (Info, error) {
	var r record
	err := f.read(infoFile, &r)
	r.folder, r.token = f, r.Token
	return r.Info, err
}

// locked reports whether a server process is alive. Unlike a pid, a lock cannot be stale.
func (f folder) locked() (bool, error) {
	probe := flock.New(f.path(lockFile), flock.SetFlag(os.O_RDONLY))
	free, err := probe.TryRLock()
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, f.lockError(err)
	}
	return !free, probe.Close()
}

// lock waits for one of the folder's locks until ctx ends.
func (f folder) lock(ctx context.Context, name string) (*flock.Flock, error) {
	lock := flock.New(f.path(name), flock.SetFlag(os.O_CREATE|os.O_RDWR))
	if _, err := lock.TryLockContext(ctx, poll); err != nil {
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		return nil, f.lockError(err)
	}
	return lock, nil
}

func (f folder) lockError(err error) error {
	return fmt.Errorf("lock %s: %w: set TRAINYARD_HOME to a folder of yours on a disk that has file locks", f, err)
}

// owner is the content of ownerFile.
type owner struct {
	Host string `json:"host"`
	PID  int    `json:"pid"`
}

// owner returns the process that last took the home, if any, and fails if that is on another host.
func (f folder) owner() (owner, error) {
	var o owner
	if err := f.read(ownerFile, &o); errors.Is(err, fs.ErrNotExist) {
		return o, nil
	} else if err != nil {
		return o, err
	}
	host, err := os.Hostname()
	// A Mac's name changes with its network.
	if err != nil || o.Host == host || runtime.GOOS == "darwin" {
		return o, err
	}
	return o, fmt.Errorf("the server for %s is on %s, and this is %s: run the command there (ssh %[2]s), or `trainyard server stop` there to move it.\n"+
		"If %[2]s is gone for good, take over with: rm %[4]q", f.home(), o.Host, host, f.path(ownerFile))
}

// claim makes this process the owner. The caller holds the lock, which settles it within one host.
func (f folder) claim() (owner, error) {
	host, err := os.Hostname()
	if err != nil {
		return owner{}, err
	}
	self := owner{Host: host, PID: os.Getpid()}
	draft := fmt.Sprintf(".%s-%s", host, ownerFile)
	if err := f.write(draft, self); err != nil {
		return self, err
	}
	defer func() { _ = os.Remove(f.path(draft)) }()
	// Of two hosts only one can make the link. Reading back tells which, even over NFS.
	_ = os.Link(f.path(draft), f.path(ownerFile))
	if found, err := f.owner(); err != nil || found == self {
		return self, err
	}
	return self, os.Rename(f.path(draft), f.path(ownerFile))
}

// lost reports whether the home has been deleted or taken over. A disk that fails to answer is neither.
func (f folder) lost(self owner) bool {
	var found owner
	err := f.read(ownerFile, &found)
	return errors.Is(err, fs.ErrNotExist) || err == nil && found != self
}
