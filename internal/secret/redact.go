package secret

import (
	"bytes"
	"net/url"
	"slices"
	"strings"
)

const (
	mask = "***"
	// minLine spares the lines of a multi-line value that tell nothing, such as a JSON file's braces.
	minLine = 4
)

// Redactor hides secret values in text. A nil Redactor hides nothing. It is safe for concurrent use.
type Redactor struct {
	needles [][]byte
}

// NewRedactor hides each value, as it is and as it would stand in a URL. A value of several lines is
// hidden line by line, since logs are quoted that way.
func NewRedactor(values ...string) *Redactor {
	var needles []string
	for _, value := range values {
		lines := strings.FieldsFunc(value, func(r rune) bool { return r == '\n' || r == '\r' })
		for _, line := range lines {
			if line = strings.TrimSpace(line); len(line) >= minLine || len(lines) == 1 && line != "" {
				needles = append(needles, line, url.QueryEscape(line), url.PathEscape(line))
			}
		}
	}
	slices.Sort(needles)
	r := &Redactor{}
	for _, needle := range slices.Compact(needles) {
		r.needles = append(r.needles, []byte(needle))
	}
	return r
}

// String replaces each value with ***.
func (r *Redactor) String(text string) string {
	var out strings.Builder
	done := 0
	for _, s := range r.find([]byte(text)) {
		if s.start >= done {
			out.WriteString(text[done:s.start] + mask)
		}
		done = max(done, s.end)
	}
	return out.String() + text[done:]
}

// Bytes overwrites each value with asterisks in place, so that offsets into a log stay true, and returns text.
// Pass whole lines: a value that is split between two calls is not found.
func (r *Redactor) Bytes(text []byte) []byte {
	for _, s := range r.find(text) {
		for i := s.start; i < s.end; i++ {
			text[i] = '*'
		}
	}
	return text
}

type span struct{ start, end int }

// find gives every occurrence in order, overlapping ones too: hiding one value must not expose the rest of another.
func (r *Redactor) find(text []byte) []span {
	if r == nil {
		return nil
	}
	var spans []span
	for _, needle := range r.needles {
		for from := 0; ; from++ {
			i := bytes.Index(text[from:], needle)
			if i < 0 {
				break
			}
			from += i
			spans = append(spans, span{from, from + len(needle)})
		}
	}
	slices.SortFunc(spans, func(a, b span) int { return a.start - b.start })
	return spans
}
