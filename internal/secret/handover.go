package secret

import (
	"bytes"
	"crypto/sha256"
	"encoding/gob"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/trainyard/trainyard/internal/store"
)

// Handover carries values from the CLI's environment to the embedded worker, in files that only their
// owner can read. The zero Handover, which a team's worker has, holds nothing.
type Handover struct {
	Dir string
}

// Put stores values under key, replacing what was there. They survive a crash of the machine.
func (h Handover) Put(key string, values map[string]string) error {
	if h.Dir == "" {
		return errors.New("secrets can be handed only to the embedded worker: list them in the cluster's `secrets`")
	}
	// Unlike JSON, gob keeps bytes that are not UTF-8.
	var data bytes.Buffer
	if err := gob.NewEncoder(&data).Encode(values); err != nil {
		return err
	}
	if err := h.write(h.path(key), data.Bytes()); err != nil {
		return fmt.Errorf("hand over secrets: %w", err)
	}
	return nil
}

func (h Handover) write(path string, data []byte) error {
	if err := errors.Join(os.MkdirAll(h.Dir, 0o700), os.Chmod(h.Dir, 0o700)); err != nil {
		return err
	}
	if err := store.WriteFile(path, data, 0o600); err != nil {
		return err
	}
	dir, err := os.Open(h.Dir)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// Getenv looks among the values under key, and then in this process's environment. It is for sources
// that the config names; names from a job file go through Lookup. An unreadable handover counts as empty.
func (h Handover) Getenv(key string) func(string) (string, bool) {
	handed, _ := h.read(key)
	return environment(handed)
}

// Remove forgets the values under key, if there are any.
func (h Handover) Remove(key string) error {
	if h.Dir == "" {
		return nil
	}
	if err := os.Remove(h.path(key)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (h Handover) read(key string) (map[string]string, error) {
	if h.Dir == "" {
		return nil, nil
	}
	data, err := os.ReadFile(h.path(key))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var values map[string]string
	if err == nil {
		err = gob.NewDecoder(bytes.NewReader(data)).Decode(&values)
	}
	if err != nil {
		return nil, fmt.Errorf("read the secrets handed over in %s: %w", h.path(key), err)
	}
	return values, nil
}

// path hashes the key, which may hold slashes or be too long for a file's name.
func (h Handover) path(key string) string {
	return filepath.Join(h.Dir, fmt.Sprintf("%x", sha256.Sum256([]byte(key))))
}

func environment(handed map[string]string) func(string) (string, bool) {
	return func(name string) (string, bool) {
		if value, ok := handed[name]; ok {
			return value, true
		}
		return os.LookupEnv(name)
	}
}
