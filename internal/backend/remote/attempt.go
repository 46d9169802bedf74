package remote

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"sync"

	"github.com/trainyard/trainyard/internal/backend"
	"github.com/trainyard/trainyard/internal/runfolder"
	"github.com/trainyard/trainyard/internal/store"
	"github.com/trainyard/trainyard/run"
)

const noteFile = "remote.json"

// note is what a restarted worker must know of an attempt. It holds no URL.
type note struct {
	// Nodes is 0 for an attempt that was never prepared, or has been released.
	Nodes  int    `json:"nodes"`
	Inbox  string `json:"inbox,omitempty"`
	Shared bool   `json:"shared,omitempty"`
	// Again means that an earlier submission could have arrived.
	Again bool `json:"again,omitempty"`

	Store   bool `json:"store,omitempty"`
	Upload  bool `json:"upload,omitempty"`
	Secrets bool `json:"secrets,omitempty"`
	// Archive is the code's name in the store, and Sum the SHA-256 of that object.
	Archive string `json:"archive,omitempty"`
	Sum     string `json:"sum,omitempty"`
	// Ticket is the life of the ticket that the platform has, and Grant that of the URLs in the store.
	Ticket Life `json:"ticket,omitzero"`
	Grant  Life `json:"grant,omitzero"`
	// Entered means that every node has made its claim, and Revoked that the grant is gone.
	Entered bool `json:"entered,omitempty"`
	Revoked bool `json:"revoked,omitempty"`
	// Lapsed means that the grant ran out before it was renewed, and that nothing new has been uploaded since.
	Lapsed bool `json:"lapsed,omitempty"`

	// Lost counts, by file name, the bytes of a log that were gone before they could be collected.
	Lost map[string]int64 `json:"lost,omitempty"`
}

// Attempt is the worker's side of one remote attempt. Its methods can be called concurrently, and do nothing
// where they don't apply, such as for a job with a shared volume.
type Attempt struct {
	site  *Site
	token run.Token
	dir   runfolder.Attempt

	mu      sync.Mutex
	note    note
	claimed bool
	// said holds the lines of the launcher's log. It is nil until the file has been read.
	said map[string]bool
	// uploads has an entry for each node whose tape has been seen in the store.
	uploads map[int]upload
}

// Attempt finds a submitted attempt, also after a restart.
func (s *Site) Attempt(handle backend.Handle) (*Attempt, error) {
	a := s.attempt(handle.Token, handle.Folder)
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.note.Nodes > 0 {
		return a, nil
	}
	data, err := os.ReadFile(a.dir.File(noteFile))
	if errors.Is(err, fs.ErrNotExist) {
		s.forget(a)
		return a, nil
	} else if err != nil {
		return nil, err
	}
	return a, json.Unmarshal(data, &a.note)
}

func (s *Site) attempt(token run.Token, dir runfolder.Attempt) *Attempt {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.attempts[token] == nil {
		s.attempts[token] = &Attempt{site: s, token: token, dir: dir, uploads: map[int]upload{}}
	}
	return s.attempts[token]
}

func (s *Site) forget(a *Attempt) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.attempts, a.token)
}

func (a *Attempt) save() error {
	data, err := json.Marshal(a.note)
	if err != nil {
		return err
	}
	return store.WriteFile(a.dir.File(noteFile), data, 0o644)
}

// announce has the poller look at the folder. Its next tick would do so too.
func (a *Attempt) announce() {
	if a.note.Inbox != "" {
		_ = os.WriteFile(a.note.Inbox, nil, 0o644)
	}
}

// Progress is what the run folder shows of an attempt.
type Progress struct {
	Nodes int
	// Shared means that the job writes the folder itself, and Uploads that Sync fills it. With neither, only
	// Collect does.
	Shared, Uploads bool
	// CutOff means that no worker renewed the job's URLs in time, so its uploads may have ended for good.
	CutOff bool
	// Claim is nil until a job has started or the attempt was withdrawn.
	Claim *runfolder.Claim
	// Failed means that some node's commands did not end cleanly, and Complete that every node has left its exit
	// record. Nothing follows a node's record.
	Failed, Complete bool
}

// Started reports whether a job has the claim.
func (p Progress) Started() bool { return p.Claim != nil && !p.Claim.Withdrawn() }

// Progress reads the run folder.
func (a *Attempt) Progress() (Progress, error) {
	a.mu.Lock()
	p := Progress{Nodes: a.note.Nodes, Shared: a.note.Shared, Uploads: a.note.Upload, CutOff: a.note.Lapsed}
	a.mu.Unlock()
	var err error
	if p.Claim, err = a.dir.Claim(); err != nil || p.Claim == nil {
		return p, err
	}
	exit, complete, err := a.dir.Exit(p.Nodes)
	p.Failed, p.Complete = exit != nil && !exit.Clean(), exit != nil && complete
	return p, err
}

// Release deletes the attempt's objects from the store. No container can start the command afterwards.
func (a *Attempt) Release(ctx context.Context) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	// The note can be gone with the run's folder, and the objects still there.
	if a.note.Store || a.note.Nodes == 0 && a.site.cluster.Store.URL != "" {
		if err := a.remove(ctx, entryObject, grantObject, "."); err != nil {
			return err
		}
	}
	a.note = note{}
	a.site.forget(a)
	return os.RemoveAll(a.dir.File(noteFile))
}
