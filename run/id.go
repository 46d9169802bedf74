// Package run names what every other package talks about: a run, its attempts, and how they ended.
package run

import (
	"crypto/rand"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// ID names a job, a campaign, or a campaign's trial as CAMPAIGN/N. It is also the workflow's id.
type ID string

const maxIDLength = 128

var (
	validID   = regexp.MustCompile(`^[\pL\pN_][\pL\pN\pM._-]*$`)
	notInSlug = regexp.MustCompile(`[^a-z0-9]+`)
)

// NewID makes an id that starts with a readable form of name.
func NewID(name string) ID {
	return ID(Slug(name, 40) + "-" + Nonce()[:6])
}

// ParseID accepts an id that a user chose for a new run.
func ParseID(text string) (ID, error) {
	if !validID.MatchString(text) || len(text) > maxIDLength {
		return "", fmt.Errorf("%q can't be an id: use up to %d letters, digits, '.', '_' and '-', starting with a letter or digit", text, maxIDLength)
	}
	return ID(text), nil
}

// Trial is the id of this campaign's trial n, counted from 1.
func (id ID) Trial(n int) ID {
	return id + "/" + ID(strconv.Itoa(n))
}

// Split gives a trial's campaign and number. Any other id comes back whole, with 0.
func (id ID) Split() (campaign ID, trial int) {
	head, tail, _ := strings.Cut(string(id), "/")
	if n, err := strconv.Atoi(tail); err == nil && n > 0 {
		return ID(head), n
	}
	return id, 0
}

// Slug reduces name to at most limit characters that every scheduler accepts. It starts with a letter.
// Distinct names can share a slug, so add something unique.
func Slug(name string, limit int) string {
	slug := strings.Trim(notInSlug.ReplaceAllString(strings.ToLower(name), "-"), "-")
	if slug == "" || slug[0] < 'a' {
		slug = "job-" + slug
	}
	return strings.TrimRight(slug[:min(len(slug), limit)], "-")
}

// Nonce returns 50 random bits as ten lower-case letters and digits.
func Nonce() string {
	return strings.ToLower(rand.Text()[:10])
}

// Token identifies one attempt for ever, in lower-case letters, digits and hyphens.
type Token string

// NewToken makes the token of an attempt. trial is 0 for a lone job. The run's nonce keeps a reused id,
// or a second home on the same root, from meeting an old claim.
func NewToken(nonce string, trial, attempt int) Token {
	return Token(fmt.Sprintf("%s-%d-%d", nonce, trial, attempt))
}
