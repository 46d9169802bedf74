package activities

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/trainyard/trainyard/internal/ledger"
	"github.com/trainyard/trainyard/run"
)

// shareOutput keeps a run that continues another from writing to its output at the same time as any other job.
// Each job that uses the folder leaves its id under the root, and Temporal says which of them are still going.
// Jobs that name one `output` on purpose are left alone.
func (a *Activities) shareOutput(ctx context.Context, in Submission) error {
	if in.Output == "" {
		return nil
	}
	a.outputs.Lock()
	defer a.outputs.Unlock()
	dir := filepath.Join(a.Cluster.Root, "outputs", fmt.Sprintf("%.16x", sha256.Sum256([]byte(in.Output))))
	writers, _ := os.ReadDir(dir)
	for _, writer := range writers {
		data, err := os.ReadFile(filepath.Join(dir, writer.Name()))
		id, continues := strings.CutSuffix(string(data), " continues")
		if err != nil || run.ID(id) == in.ID || !continues && !in.Continues {
			continue
		}
		other, err := a.Book.Get(ctx, run.ID(id))
		switch {
		case err != nil && !errors.Is(err, ledger.ErrNotFound):
			return err
		case err == nil && other.Job != nil && (other.Open && !other.Status.State.Ended() || a.Poller.Trials(other.Folder)[trialOf(other.Status.ID)]):
			return refuse(fmt.Sprintf("%s still writes to %s; wait for it to end, or cancel it", id, in.Output))
		}
		_ = os.Remove(filepath.Join(dir, writer.Name()))
	}
	note := string(in.ID)
	if in.Continues {
		note += " continues"
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, fmt.Sprintf("%s-%d", in.Nonce, in.Trial())), []byte(note), 0o644)
}

func trialOf(id run.ID) int {
	_, trial := id.Split()
	return trial
}
