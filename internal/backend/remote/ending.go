package remote

import (
	"context"
	"encoding/json"
	"os"
	"regexp"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/trainyard/trainyard/internal/backend"
	"github.com/trainyard/trainyard/internal/runfolder"
	"github.com/trainyard/trainyard/internal/store"
	"github.com/trainyard/trainyard/internal/verdict"
	"github.com/trainyard/trainyard/run"
)

// Ending is why a backend stopped a job. Once it has, the platform says only that somebody did.
type Ending struct {
	End    verdict.End `json:"end"`
	Detail string      `json:"detail,omitempty"`
}

func endingFile(handle backend.Handle) string { return handle.Folder.File("ending." + handle.Batch) }

// EndingOf gives what Note recorded, or else the zero Ending.
func EndingOf(handle backend.Handle) (e Ending) {
	if data, err := os.ReadFile(endingFile(handle)); err == nil {
		_ = json.Unmarshal(data, &e) // It was written whole.
	}
	return e
}

// Note records the ending, unless there is one. Call it before stopping the job.
func (e Ending) Note(handle backend.Handle) error {
	data, err := json.Marshal(e)
	if err != nil || EndingOf(handle).End != "" {
		return err
	}
	return store.WriteFile(endingFile(handle), data, 0o644)
}

var unfitImage = regexp.MustCompile(`the image has neither curl nor wget|the image has no curl, and its wget cannot upload`)

// Unfit says why the image could never run the job, if a container's collected log has said so.
func Unfit(handle backend.Handle) string {
	said, _ := os.ReadFile(handle.Folder.File(runfolder.LauncherLog)) // Without a log, nothing was said.
	return string(unfitImage.Find(said))
}

// Each calls visit for every handle, several at a time, and gathers the statuses that are not Absent.
// One failure does not keep the other attempts from being looked after.
func Each(ctx context.Context, handles []backend.Handle, visit func(context.Context, backend.Handle) (backend.Status, error)) (map[run.Token]backend.Status, error) {
	var group errgroup.Group
	var mu sync.Mutex
	group.SetLimit(8)
	statuses := make(map[run.Token]backend.Status, len(handles))
	for _, handle := range handles {
		group.Go(func() error {
			status, err := visit(ctx, handle)
			if mu.Lock(); err == nil && status.Phase != backend.Absent {
				statuses[handle.Token] = status
			}
			mu.Unlock()
			return err
		})
	}
	err := group.Wait()
	return statuses, err
}
