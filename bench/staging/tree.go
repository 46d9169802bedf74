package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
)

// edited is the file that one case changes.
const edited = "pkg0/mod0/file0.py"

// makeTree commits a seeded tree of about size bytes. Nine files in ten are text that compresses
// about as source code does, and the rest do not compress.
func makeTree(dir string, files, size int) error {
	source := rand.NewChaCha8([32]byte{})
	random := rand.New(source)
	words := make([]string, 4000)
	for i := range words {
		for range 2 + random.IntN(9) {
			words[i] += string(rune('a' + random.IntN(26)))
		}
	}
	zipf := rand.NewZipf(random, 1.3, 2, uint64(len(words)-1))
	word := func() string { return words[zipf.Uint64()] }

	for i := range files {
		length := int(random.ExpFloat64() * float64(size) / float64(files))
		name, content := fmt.Sprintf("pkg%d/mod%d/file%d", i/1000, i/25%40, i), []byte(nil)
		if i%10 == 9 {
			name, content = name+".bin", make([]byte, length)
			_, _ = source.Read(content) // It never fails.
		} else {
			for name += ".py"; len(content) < length; {
				content = fmt.Appendf(content, "        %s = self.%s(%s, %s)\n", word(), word(), word(), word())
			}
		}
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(path, content[:length], 0o644); err != nil {
			return err
		}
	}
	// Git reads fastest from a packed repository, which is what a clone is.
	for _, args := range [][]string{
		{"init", "-q"},
		{"add", "."},
		{"-c", "user.name=bench", "-c", "user.email=bench@example.com", "-c", "gc.auto=0", "commit", "-qm", "Add the tree"},
		{"repack", "-adq", "--window=0"},
	} {
		if err := git(dir, args...); err != nil {
			return err
		}
	}
	return nil
}

func git(dir string, args ...string) error {
	cmd := exec.Command("git", args...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "GIT_CONFIG_GLOBAL="+os.DevNull)
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("git %q: %w: %s", args, err, out)
	}
	return nil
}
