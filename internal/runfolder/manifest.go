package runfolder

import (
	"encoding/json"
	"fmt"
	"os"

	"github.com/trainyard/trainyard/internal/store"
	"github.com/trainyard/trainyard/spec"
)

// ManifestFile is the manifest's name in a run's folder.
const ManifestFile = "run.json"

// Manifest is everything that was fixed when a run was started. It holds no secret.
type Manifest struct {
	Format   int            `json:"format"`
	Nonce    string         `json:"nonce"`
	Template *spec.Template `json:"template"`
	Code     Code           `json:"code,omitzero"`
	// Env is what the job takes from the shell that started it.
	Env map[string]string `json:"env,omitempty"`
	// Handover is the key under which the CLI left secrets for the embedded worker.
	Handover string `json:"handover,omitempty"`
	// Output replaces the job's output folder, for a run that continues another.
	Output string `json:"output,omitempty"`
}

// Code is the frozen code of a run.
type Code struct {
	Digest string `json:"digest,omitempty"`
	Commit string `json:"commit,omitempty"`
	Dirty  bool   `json:"dirty,omitempty"`
	// Start is the folder that the job starts in, relative to its copy.
	Start string `json:"start,omitempty"`
}

// Folder is where the run lives under a cluster's root.
func (m *Manifest) Folder(root string) Run { return Of(root, m.Template.ID, m.Nonce) }

// OutputOf is the folder that a job of this run knows as TRAINYARD_OUTPUT.
func (m *Manifest) OutputOf(job *spec.Job, folder Job) string {
	switch {
	case m.Output != "":
		return m.Output
	case job.Output != "":
		return job.Output
	}
	return folder.Output()
}

// WriteManifest creates the run's folder, and stores the manifest in it.
func (r Run) WriteManifest(m *Manifest) error {
	data, err := json.MarshalIndent(m, "", "  ")
	if err != nil {
		return err
	}
	if err := os.MkdirAll(string(r), 0o755); err != nil {
		return err
	}
	return store.WriteFile(r.File(ManifestFile), data, 0o644)
}

// ReadManifest reads what WriteManifest stored.
func (r Run) ReadManifest() (*Manifest, error) {
	data, err := os.ReadFile(r.File(ManifestFile))
	if err != nil {
		return nil, err
	}
	m := new(Manifest)
	if err := json.Unmarshal(data, m); err != nil {
		return nil, fmt.Errorf("%s: %w", r.File(ManifestFile), err)
	}
	if m.Format > Format {
		return nil, fmt.Errorf("%s has format %d, from a newer Trainyard: upgrade this one", r.File(ManifestFile), m.Format)
	}
	return m, nil
}
