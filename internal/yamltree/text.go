package yamltree

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

var (
	errTooLarge = errors.New("the file is larger than the limit of 1 MiB")
	errBinary   = errors.New("the file holds NUL bytes; save the file as UTF-8 text")
	lineEnds    = strings.NewReplacer("\r\n", "\n", "\r", "\n")
	lookalikes  = strings.NewReplacer("\u00a0", " ", "\u2007", " ", "\u202f", " ", "\u3000", " ", "\u200b", "", "\u2060", "", "\ufeff", "")
	// layout is the blanks that indent or end a line, or that stand beside a file's punctuation. Quoted text comes first, to be passed over.
	layout = regexp.MustCompile(strings.ReplaceAll(`(?m)"(?:[^"\\\n]|\\.)*"|'[^'\n]*'|^(?:_|-)+|_*[=\]}]_*|[:,\[{]_+|_+(?:[#:]|$)`,
		"_", `[ \t\x{a0}\x{2007}\x{202f}\x{3000}\x{200b}\x{2060}\x{feff}]`))
)

// ReadText reads a file that a person saved: UTF-8 or, after a byte-order mark, UTF-16. Every line of the
// result ends in \n. It reads no further than MaxSize. An error is an *fs.PathError.
func ReadText(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), MaxSize+1))
	if len(data) > MaxSize {
		return "", &fs.PathError{Op: "read", Path: path, Err: errTooLarge}
	}
	if slices.Contains(data, 0) {
		return "", &fs.PathError{Op: "read", Path: path, Err: errBinary}
	}
	return lineEnds.Replace(string(data)), err
}

// PlainSpaces undoes what pasting from a web page or a chat does to a file's layout: non-breaking spaces become
// spaces, and those of no width go. Within a value they may be meant, and stay.
func PlainSpaces(text string) string {
	if lookalikes.Replace(text) == text {
		return text
	}
	return layout.ReplaceAllStringFunc(text, func(part string) string {
		if part[0] == '"' || part[0] == '\'' {
			return part
		}
		return lookalikes.Replace(part)
	})
}
