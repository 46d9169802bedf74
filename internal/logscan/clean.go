package logscan

import (
	"bytes"
	"regexp"
	"unicode/utf8"
)

// clean turns \r into \n, and drops escape sequences and invalid UTF-8, in place.
func clean(text []byte) []byte {
	for rest := text; ; {
		i := bytes.IndexByte(rest, '\r')
		if i < 0 {
			break
		}
		rest[i], rest = '\n', rest[i+1:]
	}
	return dropEscapes(dropInvalid(text))
}

func dropInvalid(text []byte) []byte {
	if utf8.Valid(text) {
		return text
	}
	kept := text[:0]
	for line := range bytes.Lines(text) {
		if !utf8.Valid(line) {
			line = bytes.ToValidUTF8(line, nil)
		}
		kept = append(kept, line...)
	}
	return kept
}

func dropEscapes(text []byte) []byte {
	i := bytes.IndexByte(text, escape)
	if i < 0 {
		return text
	}
	kept, rest := text[:i], text[i:]
	for {
		rest = rest[escapeLength(rest):]
		if i = bytes.IndexByte(rest, escape); i < 0 {
			return append(kept, rest...)
		}
		kept, rest = append(kept, rest[:i]...), rest[i:]
	}
}

// escapeLength measures the ECMA-48 sequence that text starts with. A broken one never takes a line's end with it.
func escapeLength(text []byte) int {
	n, lastInner := 1, byte('/')
	if len(text) > 1 {
		switch text[1] {
		case '[': // a colour or a cursor movement
			n, lastInner = 2, '?'
		case ']': // a title or a link, up to a bell or the next sequence
			end := bytes.IndexAny(text[1:], "\a\x1b\n") + 1
			if end == 0 {
				return len(text)
			}
			if text[end] == '\a' {
				end++
			}
			return end
		}
	}
	for n < len(text) && text[n] > ' ' && text[n] <= lastInner {
		n++
	}
	if n < len(text) && text[n] > lastInner && text[n] <= '~' {
		n++
	}
	return n
}

// rankPrefix covers srun --label, PyTorch, torchrun --tee, mpirun --tag-output and Ray, and a byte order mark.
var rankPrefix = regexp.MustCompile(`^(?:\x{feff}| *\d+: |\[(?:rank|default) ?\d+\]:? ?|\[\d+,\d+\]<std(?:out|err)>: ?|\(\w+ pid=\d+[^)]*\) )+`)

// CutRank splits a line into the prefixes that launchers add to tell ranks apart, and the program's own text.
func CutRank(line []byte) (prefix, text []byte) {
	if len(line) == 0 || line[0] > '9' && line[0] != '[' && line[0] < utf8.RuneSelf {
		return nil, line
	}
	prefix = rankPrefix.Find(line)
	return prefix, line[len(prefix):]
}
