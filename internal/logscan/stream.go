// Package logscan finds regular expressions in logs of any size, in one pass and in bounded memory.
//
// A Stream turns chunks of raw bytes into blocks of clean lines. A Set finds its patterns in a block,
// and runs a regular expression only on lines that hold a literal which the expression requires.
package logscan

import (
	"bytes"
	"sync"
	"unicode/utf8"
)

const (
	// blockSize keeps a block in the processor's cache. It is below maxLine, so that an overlong line
	// always passes through Stream.partial and is cut at the same places however it arrives.
	blockSize = 32 << 10
	// maxLine is the length at which a line is cut into pieces.
	maxLine = 64 << 10
	// overlap is how much of a piece's end the next piece repeats: the longest match that survives a cut.
	overlap = 8 << 10

	escape = 0x1b
)

// Block is a run of lines, each ended by \n, free of escape sequences and invalid UTF-8.
type Block struct {
	Text []byte
	// repeated counts the bytes at the end that the next block starts with, in an overlong line.
	repeated int
}

// Stream splits a log into lines, which end at \n or \r. The zero Stream is ready to use.
type Stream struct {
	partial []byte
}

// buffers are shared, so that an idle Stream holds nothing but its unfinished line.
var buffers = sync.Pool{New: func() any { return new([]byte) }}

// Feed passes the lines that chunk completes to visit. A block is valid only during the call.
func (s *Stream) Feed(chunk []byte, visit func(Block)) {
	for len(chunk) > 0 {
		part := chunk[:min(len(chunk), blockSize, maxLine-len(s.partial))]
		chunk = chunk[len(part):]
		if end := lastLineEnd(part); end >= 0 {
			emit(visit, s.partial, part[:end], nil)
			s.partial, part = s.partial[:0], part[end+1:]
		}
		s.partial = append(s.partial, part...)
		if len(s.partial) == maxLine {
			cut := cutPoint(s.partial)
			emit(visit, s.partial[:cut], nil, s.partial[cut:])
			s.partial = append(s.partial[:0], s.partial[cut:]...)
		}
	}
}

// Peek passes the unterminated last line to visit, if there is one, and does not consume it.
func (s *Stream) Peek(visit func(Block)) {
	if len(s.partial) > 0 {
		emit(visit, s.partial, nil, nil)
	}
}

func lastLineEnd(text []byte) int {
	// IndexByte is vectorised and LastIndexByte is not, so first ask whether there is anything to find.
	if bytes.IndexByte(text, '\n') < 0 && bytes.IndexByte(text, '\r') < 0 {
		return -1
	}
	return bytes.LastIndexAny(text, "\r\n")
}

// cutPoint chooses where an overlong line's next piece starts: between words if it can,
// and not inside an escape sequence or a character.
func cutPoint(line []byte) int {
	const reach = 1 << 10
	cut := len(line) - overlap
	if i := bytes.LastIndexAny(line[cut-reach:cut], " \t\b\x1b"); i >= 0 {
		return cut - reach + i
	}
	for i := 1; i < utf8.UTFMax && !utf8.RuneStart(line[cut]); i++ {
		cut--
	}
	return cut
}

// emit makes one block of head, body and the bytes that the next block repeats.
func emit(visit func(Block), head, body, repeated []byte) {
	buffer := buffers.Get().(*[]byte)
	defer buffers.Put(buffer)
	text := append(append((*buffer)[:0], head...), body...)
	text = clean(text)
	own := len(text)
	text = append(text, repeated...)
	text = text[:own+len(clean(text[own:]))]
	*buffer = append(text, '\n')
	visit(Block{Text: *buffer, repeated: len(text) - own})
}
