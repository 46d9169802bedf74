package runfolder

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// Claim says who may run an attempt. It is a symbolic link, because creating one is atomic together
// with its content, on NFS too. The first claim stands for ever.
type Claim struct {
	// Batch, Index and ID identify the scheduler's job. They are empty if the claim is withdrawn.
	Batch string
	Index int
	ID    string
	At    time.Time
}

const withdrawn = "withdrawn"

// Withdrawn reports whether the worker took the claim, so that the attempt never runs.
func (c Claim) Withdrawn() bool { return c.ID == "" }

// Claim reads the claim. It is nil while nobody has made one.
func (a Attempt) Claim() (*Claim, error) {
	info, err := os.Lstat(a.File(claimFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	owner, err := os.Readlink(a.File(claimFile))
	if err != nil {
		return nil, err
	}
	claim := &Claim{At: info.ModTime()}
	if owner != withdrawn {
		if _, err := fmt.Sscanf(owner, "%s %d %s", &claim.Batch, &claim.Index, &claim.ID); err != nil {
			return nil, fmt.Errorf("%s: %w", a.File(claimFile), err)
		}
	}
	return claim, nil
}

// Withdraw takes the claim unless a job has it, and returns the claim that stands.
func (a Attempt) Withdraw() (*Claim, error) { return a.claim(withdrawn, time.Now()) }

// ClaimFor makes the claim on behalf of a job that can't reach this disk, and returns the claim that stands.
// at is when the job started.
func (a Attempt) ClaimFor(batch string, index int, id string, at time.Time) (*Claim, error) {
	return a.claim(fmt.Sprintf("%s %d %s", batch, index, id), at)
}

func (a Attempt) claim(owner string, at time.Time) (*Claim, error) {
	if err := os.MkdirAll(string(a), 0o755); err != nil {
		return nil, err
	}
	// NFS can report a failure to the winner, so only reading the claim back tells who won.
	failure := os.Symlink(owner, a.File(claimFile))
	if when := unix.NsecToTimeval(at.UnixNano()); failure == nil {
		_ = unix.Lutimes(a.File(claimFile), []unix.Timeval{when, when}) // The claim stands with either time.
	}
	claim, err := a.Claim()
	if claim == nil {
		return nil, errors.Join(failure, err)
	}
	return claim, nil
}

// Revoke tells a running script to stop its tasks. It reaches those that the scheduler has lost touch with.
func (a Attempt) Revoke() error {
	return os.WriteFile(a.File(revokedFile), nil, 0o644)
}

// Revoked reports whether Revoke was called.
func (a Attempt) Revoked() bool {
	_, err := os.Stat(a.File(revokedFile))
	return err == nil
}

// Beat sets the pulse, on behalf of a job that can't reach this disk.
func (a Attempt) Beat() error { return os.WriteFile(a.File(pulseFile), nil, 0o644) }

// Pulse is when the script last showed that it is alive, by the file system's clock. It is zero if it never did.
func (a Attempt) Pulse() time.Time {
	info, err := os.Stat(a.File(pulseFile))
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}

// Warned reports whether the script has sent the checkpoint signal. The exit record says so too, if there is one.
func (a Attempt) Warned() bool {
	_, err := os.Stat(a.File("warned"))
	return err == nil
}

// RemoveSecrets deletes the files that can hold a secret's value. The script does so too, unless it is killed.
func (a Attempt) RemoveSecrets() error {
	entries, err := os.ReadDir(string(a))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		if secret, _ := filepath.Match(SecretsFile+"*", entry.Name()); secret {
			err = errors.Join(err, os.RemoveAll(a.File(entry.Name())))
		}
	}
	return err
}
