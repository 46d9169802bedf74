package remote

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"path"
	"strconv"
	"time"

	"github.com/trainyard/trainyard/internal/backend"
	"github.com/trainyard/trainyard/internal/script"
	"github.com/trainyard/trainyard/internal/store"
)

// The objects of an attempt, under jobs/TOKEN. Claims and tapes end in a node's rank.
const (
	entryObject   = "entry"
	grantObject   = "grant"
	secretsObject = "secrets"
	claimObject   = "claim"
	tapeObject    = "tape"
)

func ofNode(object string, node int) string { return object + "." + strconv.Itoa(node) }

func (a *Attempt) object(name string) string { return path.Join("jobs", string(a.token), name) }

// Life is the time in which signed URLs work.
type Life struct{ From, Until time.Time }

func (l Life) halfOver() bool { return time.Since(l.From) >= l.Until.Sub(l.From)/2 }

// Ticket is all that a container needs to reach its objects. The zero Ticket means that none is needed.
type Ticket struct {
	// URL is a secret. It leads nowhere once every node has started.
	URL string
	Life
}

// stock uploads the code, the secrets and the first grant.
func (a *Attempt) stock(ctx context.Context, task backend.Task, p Platform) (ticket Ticket, err error) {
	objects, err := a.site.store()
	if err != nil {
		return ticket, err
	}
	a.note.Upload, a.note.Secrets = p.Upload, p.StoreSecrets && len(task.Secrets) > 0
	if task.Code.Digest != "" {
		if a.note.Archive, a.note.Sum, err = a.site.code.upload(ctx, objects, task.Run.Root(), task.Code.Digest); err != nil {
			return ticket, err
		}
	}
	if a.note.Secrets {
		if err := a.put(ctx, objects, secretsObject, script.Secrets(task.Secrets)); err != nil {
			return ticket, err
		}
	}
	if err := a.grant(ctx); err != nil {
		return ticket, err
	}
	ticket, err = a.ticket(ctx)
	a.note.Ticket = ticket.Life
	return ticket, err
}

// Renew keeps the job's URLs alive, and passes on a withdrawal or revocation. It costs nothing until half their
// life is over. If it returns a ticket, some node has yet to start and the platform's ticket is getting old:
// hand the new one over, and then call Delivered.
func (a *Attempt) Renew(ctx context.Context) (Ticket, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if err := a.obey(ctx); err != nil || !a.note.Store || a.note.Revoked {
		return Ticket{}, err
	}
	if a.note.Grant.halfOver() {
		a.note.Lapsed = a.note.Lapsed || a.note.Upload && time.Now().After(a.note.Grant.Until)
		if err := a.grant(ctx); err != nil {
			return Ticket{}, err
		}
		if err := a.save(); err != nil {
			return Ticket{}, err
		}
	}
	if a.note.Entered || !a.note.Ticket.halfOver() {
		return Ticket{}, nil
	}
	return a.ticket(ctx)
}

// Delivered notes that the platform has this ticket.
func (a *Attempt) Delivered(ticket Ticket) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.note.Ticket = ticket.Life
	return a.save()
}

// TicketExpiry is when the platform's ticket stops working, or zero if it has none.
func (a *Attempt) TicketExpiry() time.Time {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.note.Ticket.Until
}

// obey deletes the entry and the grant once the run folder says that the attempt must not go on.
func (a *Attempt) obey(ctx context.Context) error {
	if !a.note.Store || a.note.Revoked {
		return nil
	}
	claim, err := a.dir.Claim()
	if err != nil || claim == nil || !claim.Withdrawn() && !a.dir.Revoked() {
		return err
	}
	if err := a.remove(ctx, entryObject, grantObject, secretsObject); err != nil {
		return err
	}
	a.note.Revoked = true
	return a.save()
}

func (a *Attempt) ticket(ctx context.Context) (Ticket, error) {
	s, err := a.signer(ctx)
	if err != nil {
		return Ticket{}, err
	}
	url := s.sign(http.MethodGet, a.object(entryObject))
	return Ticket{url, s.life}, s.err
}

// grant writes the URLs that a running node needs, and with them those that a starting one does.
func (a *Attempt) grant(ctx context.Context) error {
	s, err := a.signer(ctx)
	if err != nil {
		return err
	}
	s.set("ty_grant", http.MethodGet, a.object(grantObject))
	if a.note.Archive != "" {
		s.set("ty_archive", http.MethodGet, a.note.Archive)
		fmt.Fprintf(&s.text, "ty_sum=%s\n", a.note.Sum)
	}
	for node := 0; node < a.note.Nodes && a.note.Upload; node++ {
		s.set(fmt.Sprintf("ty_tape_put[%d]", node), http.MethodPut, a.object(ofNode(tapeObject, node)))
		fmt.Fprintf(&s.text, "ty_confirmed[%d]=%d\n", node, a.uploads[node].confirmed)
	}
	running := s.text.Len()
	if !a.note.Entered {
		a.signEntry(s)
	}
	if s.err != nil {
		return s.err
	}
	if err := a.put(ctx, s.objects, grantObject, s.text.Bytes()[:running]); err != nil {
		return err
	}
	if !a.note.Entered {
		if err := a.put(ctx, s.objects, entryObject, s.text.Bytes()); err != nil {
			return err
		}
	}
	a.note.Grant = s.life
	return nil
}

func (a *Attempt) signEntry(s *signer) {
	if a.note.Secrets {
		s.set("ty_secrets", http.MethodGet, a.object(secretsObject))
	}
	for slot := range a.note.Nodes + 1 {
		claim := a.object(claimObject)
		if slot < a.note.Nodes {
			claim = ofNode(claim, slot)
		}
		s.set(fmt.Sprintf("ty_claim_put[%d]", slot), http.MethodPut, claim)
		s.set(fmt.Sprintf("ty_claim_get[%d]", slot), http.MethodGet, claim)
	}
}

// signer writes bash that sets variables to signed URLs. It keeps its first error and the shortest life.
type signer struct {
	ctx     context.Context
	objects *store.S3
	ttl     time.Duration
	life    Life
	text    bytes.Buffer
	err     error
}

func (a *Attempt) signer(ctx context.Context) (*signer, error) {
	objects, err := a.site.store()
	now := time.Now()
	return &signer{ctx: ctx, objects: objects, ttl: a.site.TTL, life: Life{now, now.Add(a.site.TTL)}}, err
}

func (s *signer) sign(method, name string) (url string) {
	if s.err != nil {
		return ""
	}
	var expires time.Time
	if url, expires, s.err = s.objects.Presign(s.ctx, method, name, s.ttl); expires.Before(s.life.Until) {
		s.life.Until = expires
	}
	return url
}

func (s *signer) set(variable, method, name string) {
	fmt.Fprintf(&s.text, "%s=%s\n", variable, script.Quote(s.sign(method, name)))
}

func (a *Attempt) put(ctx context.Context, objects *store.S3, name string, data []byte) error {
	return objects.Put(ctx, a.object(name), bytes.NewReader(data), int64(len(data)))
}

// remove deletes objects in the order given.
func (a *Attempt) remove(ctx context.Context, names ...string) error {
	objects, err := a.site.store()
	for i := 0; i < len(names) && err == nil; i++ {
		err = objects.Remove(ctx, a.object(names[i]))
	}
	return err
}
