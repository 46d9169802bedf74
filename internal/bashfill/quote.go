package bashfill

import (
	"fmt"
	"regexp"
	"strings"
)

// place is how bash reads the text at a hole.
type place uint8

const (
	unreachable place = iota
	bare
	singleQuoted
	doubleQuoted
	dollarQuoted
	// expansion is within a quoted ${name...}.
	expansion
	document
	literalDocument
	arithmetic
	// plainOnly is a place where no quoting is safe.
	plainOnly
	comment
)

type hole struct {
	place place
	// argument marks a bare hole where a plain value can't turn into syntax, and so needs no quotes.
	argument bool
	// beforeRedirect marks a bare hole where a number would be taken for a file descriptor.
	beforeRedirect bool
	// nested marks a hole in backticks, or in a command within a here-document. Bash reads such text twice.
	nested bool
	// numeric marks a hole whose value bash evaluates as arithmetic, which can run commands.
	numeric bool
}

var (
	plainWord   = regexp.MustCompile(`^[\w./:=@%+,-]+$`)
	plainName   = regexp.MustCompile(`^[\w.-]+$`)
	wholeNumber = regexp.MustCompile(`^(-?)0*(\d+)$`)

	escapeDouble   = strings.NewReplacer(`\`, `\\`, `$`, `\$`, "`", "\\`", `"`, `\"`)
	escapeDocument = strings.NewReplacer(`\`, `\\`, `$`, `\$`, "`", "\\`")
	escapeSingle   = strings.NewReplacer(`'`, `'\''`)
)

// Command gives the command line that runs exactly these words.
func Command(words []string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = hole{place: bare, argument: i > 0 || !strings.ContainsAny(word, "=%") && !isKeyword(word)}.word(word)
	}
	return strings.Join(quoted, " ")
}

func (h hole) word(value string) string {
	switch {
	case h.argument && plainWord.MatchString(value):
		return value
	case !h.beforeRedirect && wholeNumber.MatchString(value):
		// Left bare so that {1..N} works.
		return value
	case h.nested || hasMarkerByte(value):
		return hexQuoted(value)
	}
	return "'" + escapeSingle.Replace(value) + "'"
}

// hasMarkerByte finds the bytes that bash uses internally for quoting, and mishandles in places.
func hasMarkerByte(value string) bool { return strings.ContainsAny(value, "\x01\x7f") }

// hexQuoted uses nothing that backticks or a here-document would change.
func hexQuoted(value string) string {
	var out strings.Builder
	for _, b := range []byte(value) {
		if b < ' ' || strings.IndexByte("\\`$'\"\x7f", b) >= 0 {
			fmt.Fprintf(&out, `\x%02x`, b)
		} else {
			out.WriteByte(b)
		}
	}
	return "$'" + out.String() + "'"
}

func (h hole) quote(words []string) (string, error) {
	value := strings.Join(words, " ")
	if strings.Contains(value, "\x00") {
		return "", fmt.Errorf("%q holds a NUL byte, which bash can't pass on", value)
	}
	if h.numeric {
		m := wholeNumber.FindStringSubmatch(value)
		if m == nil {
			return "", fmt.Errorf("%q stands in bash arithmetic, so it must be a whole number", value)
		}
		// Bash would read leading zeros as octal.
		value = m[1] + m[2]
		words = []string{value}
	}
	reopen := h.nested && !plainWord.MatchString(value) || hasMarkerByte(value)
	switch h.place {
	case bare:
		quoted := make([]string, len(words))
		for i, word := range words {
			quoted[i] = h.word(word)
		}
		return strings.Join(quoted, " "), nil
	case singleQuoted:
		if reopen {
			return "'" + hexQuoted(value) + "'", nil
		}
		return escapeSingle.Replace(value), nil
	case doubleQuoted:
		if reopen {
			return `"` + hexQuoted(value) + `"`, nil
		}
		return escapeDouble.Replace(value), nil
	case dollarQuoted:
		return "'" + hexQuoted(value) + "$'", nil
	case arithmetic:
		if value[0] == '-' {
			return "(" + value + ")", nil
		}
		return value, nil
	case plainOnly:
		if !plainName.MatchString(value) {
			return "", fmt.Errorf("bash can't quote %q in this place; assign it to a shell variable first", value)
		}
		return value, nil
	}
	if hasMarkerByte(value) {
		return "", fmt.Errorf("%q holds a control character that bash loses in this place; assign it to a shell variable first", value)
	}
	switch h.place {
	case expansion:
		return `"` + escapeDouble.Replace(value) + `"`, nil
	case document:
		return escapeDocument.Replace(value), nil
	}
	return value, nil
}
