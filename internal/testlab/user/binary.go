package user

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"

	"github.com/gofrs/flock"
)

// Binary builds the CLI, unless TRAINYARD_TEST_BINARY names one. Linking is slow, so all packages share one build.
var Binary = sync.OnceValues(func() (string, error) {
	if path := os.Getenv("TRAINYARD_TEST_BINARY"); path != "" {
		return path, nil
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	path := filepath.Join(cache, "trainyard-test", "bin", "trainyard")
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return "", err
	}
	lock := flock.New(path + ".lock")
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer lock.Close()
	if out, err := exec.Command("go", "build", "-o", path, "github.com/trainyard/trainyard/cmd/trainyard").CombinedOutput(); err != nil {
		return "", fmt.Errorf("build the CLI: %w\n%s", err, out)
	}
	return path, nil
})
