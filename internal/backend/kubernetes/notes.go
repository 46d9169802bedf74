package kubernetes

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/trainyard/trainyard/internal/runfolder"
	"github.com/trainyard/trainyard/internal/store"
)

// What the backend notes in an attempt's folder, for a later worker.
const (
	planFile   = "kubernetes.json"
	endingFile = "kubernetes.end.json"
	passFile   = "kubernetes.pod.%d"
)

// plan is written before an attempt is submitted. It still holds when the config has changed.
type plan struct {
	place
	Server string `json:"server"`
	Nodes  int    `json:"nodes"`
	// Shared means that the pods write the attempt's folder themselves.
	Shared     bool          `json:"shared"`
	StuckAfter time.Duration `json:"stuck_after"`
	// Companions names the resources, such as secrets, of which the attempt has one.
	Companions []string `json:"companions,omitempty"`
}

func writeNote(folder runfolder.Attempt, name string, note any) error {
	data, err := json.Marshal(note)
	if err != nil {
		return err
	}
	return store.WriteFile(folder.File(name), data, 0o644)
}

// readNote gives nil for a note that was never written.
func readNote[T any](folder runfolder.Attempt, name string) (note *T, err error) {
	data, err := os.ReadFile(folder.File(name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err == nil {
		err = json.Unmarshal(data, &note)
	}
	return note, err
}

// readPass says which pod may run a rank, or gives "" while none may.
func readPass(folder runfolder.Attempt, rank int) (types.UID, error) {
	uid, err := os.Readlink(folder.File(fmt.Sprintf(passFile, rank)))
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return types.UID(uid), err
}

// issuePass names the pod that may run a rank, unless one is named already. Like a claim, it is a symbolic link.
func issuePass(folder runfolder.Attempt, rank int, uid types.UID) error {
	if err := os.Symlink(string(uid), folder.File(fmt.Sprintf(passFile, rank))); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}
