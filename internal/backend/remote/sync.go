package remote

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/trainyard/trainyard/internal/backend"
	"github.com/trainyard/trainyard/internal/runfolder"
	"github.com/trainyard/trainyard/internal/store"
)

// confirmEvery is how much of a tape is collected before the node is told to leave it out of its uploads.
const confirmEvery = 64 << 10

// upload is what is known of a node's tape in the store. The object's first line gives the offset of the rest,
// and the node's clock.
type upload struct{ confirmed, clock int64 }

// Sync passes on a withdrawal or revocation, and copies the job's claim and its uploaded tapes from the store.
func (a *Attempt) Sync(ctx context.Context) error {
	a.mu.Lock()
	err, note := a.obey(ctx), a.note
	a.mu.Unlock()
	if err != nil || !note.Store || note.Entered && !note.Upload {
		return err
	}
	objects, err := a.site.store()
	if err != nil {
		return err
	}
	files, err := objects.List(ctx, a.object("."))
	has := func(name string) bool {
		_, found := slices.BinarySearchFunc(files, name, func(f store.File, name string) int { return strings.Compare(f.Name, name) })
		return found
	}
	if err != nil || !has(claimObject) {
		return err
	}
	owner, err := a.owner(ctx, objects)
	if err != nil {
		return err
	}
	entered, confirm := true, false
	for node := range note.Nodes {
		entered = entered && has(ofNode(claimObject, node))
		if has(ofNode(tapeObject, node)) {
			much, err := a.download(ctx, objects, owner, node)
			if err != nil {
				return err
			}
			confirm = confirm || much
		}
	}

	a.mu.Lock()
	defer a.mu.Unlock()
	if a.note.Nodes == 0 {
		return nil // released meanwhile
	}
	if err := a.claim(owner, time.Now()); err != nil {
		return err
	}
	if entered && !a.note.Entered {
		if err := a.remove(ctx, entryObject, secretsObject); err != nil {
			return err
		}
		a.note.Entered = true
		if err := a.save(); err != nil {
			return err
		}
	}
	if confirm && !a.note.Revoked {
		return a.grant(ctx)
	}
	return nil
}

// owner is the job that has the claim in the store.
func (a *Attempt) owner(ctx context.Context, objects *store.S3) (owner backend.Handle, err error) {
	if claim, err := a.dir.Claim(); err != nil {
		return owner, err
	} else if claim != nil {
		return backend.Handle{Batch: claim.Batch, Index: claim.Index, ID: claim.ID}, nil
	}
	r, err := objects.Get(ctx, a.object(claimObject))
	if err != nil {
		return owner, err
	}
	defer func() { _ = r.Close() }()
	if _, err := fmt.Fscan(r, &owner.Batch, &owner.Index, &owner.ID); err != nil {
		return owner, fmt.Errorf("read %s in the store: %w", a.object(claimObject), err)
	}
	if a.site.Identify != nil {
		owner.ID, err = a.site.Identify(ctx, owner.Batch, owner.ID)
	}
	return owner, err
}

// download collects a node's upload, and reports whether enough has come together to confirm it.
func (a *Attempt) download(ctx context.Context, objects *store.S3, owner backend.Handle, node int) (confirm bool, err error) {
	if _, err := os.Stat(a.dir.File(runfolder.ExitFile(node))); err == nil {
		return false, nil
	}
	r, err := objects.Get(ctx, a.object(ofNode(tapeObject, node)))
	if err != nil {
		return false, err
	}
	defer func() { _ = r.Close() }()
	body := bufio.NewReader(r)
	var from, clock int64
	if _, err := fmt.Fscanln(body, &from, &clock); err != nil {
		return false, fmt.Errorf("read %s in the store: %w", a.object(ofNode(tapeObject, node)), err)
	}
	size, err := a.collect(owner, body)
	if err != nil {
		return false, err
	}

	a.mu.Lock()
	defer a.mu.Unlock()
	known, seen := a.uploads[node]
	if confirm = from+size-known.confirmed >= confirmEvery; confirm {
		known.confirmed = from + size
	}
	if seen && known.clock != clock {
		if err = a.dir.Beat(); a.note.Lapsed {
			a.note.Lapsed = false
			err = errors.Join(err, a.save())
		}
	}
	known.clock = clock
	a.uploads[node] = known
	return confirm, err
}
