package clean

import (
	"context"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"
)

// ours matches the names that Trainyard gives in a folder of snapshots. Anything else there is left alone.
var ours = regexp.MustCompile(`^([0-9a-f]{64})(\.tar\.gz|\.sums)?$`)

// longestWrite is how long a temporary file may go unchanged while something still writes it.
const longestWrite = 6 * time.Hour

// addArchives plans for a folder of snapshots or cached archives. Each is touched when it is used again.
func (p *Plan) addArchives(dir string, kind Kind) error {
	entries, err := list(dir)
	seen := map[string]bool{}
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		if match := ours.FindStringSubmatch(entry.Name()); match != nil && !seen[match[1]] {
			seen[match[1]] = true
			// The archive goes first: without it a snapshot that is half removed does not pass for whole.
			base := filepath.Join(dir, match[1])
			p.addUnused(kind, path, match[1], base+".tar.gz", base+".sums", base)
		} else if strings.HasPrefix(entry.Name(), ".tmp-") && !changedSince(time.Now().Add(-longestWrite), path) {
			p.addUnused(Leftover, path, entry.Name(), path)
		}
	}
	return err
}

func (p *Plan) addUnused(kind Kind, shown, digest string, paths ...string) {
	inUse := func() bool { return p.options.Needed[digest] || changedSince(p.options.Before, paths...) }
	if inUse() {
		return
	}
	var size tally
	for _, path := range paths {
		size.add(path)
	}
	p.Items = append(p.Items, Item{Kind: kind, Path: shown, Bytes: size.bytes, remove: func(context.Context) (bool, error) {
		if inUse() {
			return false, nil
		}
		for _, path := range paths {
			if err := os.RemoveAll(path); err != nil {
				return false, err
			}
		}
		return true, nil
	}})
}
