package logscan

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"strings"
)

const (
	gramSize  = 4
	maxStride = 8
	// common is text that fills training logs. A literal is looked for by the part of it that least resembles this.
	common = "nccl info channel connected via net/ib/gdrdma cuda torch rank iteration: elapsed time per global batch size " +
		"learning rate | loss: grad norm number of skipped nan iterations consumed samples train_step_timing in s " +
		"training epoch successfully saved checkpoint to the with memory allocated warning error: process device"
)

// filter finds many literals at once. It looks at only one gram (four bytes) in every stride bytes: each
// literal enters stride neighbouring grams in a hash table, so one of them is met wherever it stands.
type filter struct {
	stride int
	mask   uint32
	// slots holds, for each hash, an index into buckets. Bucket 0 is empty.
	slots   []uint16
	buckets [][]entry
}

type entry struct {
	gram     uint32
	offset   int
	text     []byte
	foldCase bool
	pattern  int
}

// gramAt ignores the bit that tells the case of ASCII letters.
func gramAt(text []byte, i int) uint32 {
	return binary.LittleEndian.Uint32(text[i:i+gramSize]) | 0x20202020
}

func hash(gram uint32) uint32 { return gram * 0x9e3779b1 >> 16 }

func newFilter(patterns []pattern) filter {
	f := filter{stride: maxStride, buckets: make([][]entry, 1)}
	count := 0
	for _, p := range patterns {
		if p.filtered {
			f.stride = min(f.stride, p.shortest()-gramSize+1)
			count += len(p.literals)
		}
	}
	// A sparse table keeps the branch in skip predictable.
	f.slots = make([]uint16, 1<<min(bits.Len(uint(count*f.stride))+7, 16))
	f.mask = uint32(len(f.slots) - 1)
	for i, p := range patterns {
		if p.filtered {
			for _, l := range p.literals {
				f.add(l, i)
			}
		}
	}
	return f
}

func (f *filter) add(l literal, pattern int) {
	text, first := []byte(l.text), rarestPart(l.text, f.stride)
	for offset := first; offset < first+f.stride; offset++ {
		gram := gramAt(text, offset)
		slot := &f.slots[hash(gram)&f.mask]
		if *slot == 0 {
			*slot = uint16(len(f.buckets))
			f.buckets = append(f.buckets, nil)
		}
		f.buckets[*slot] = append(f.buckets[*slot], entry{gram, offset, text, l.foldCase, pattern})
	}
}

// rarestPart gives the offset of the n neighbouring grams in text of which the fewest are common.
func rarestPart(text string, n int) int {
	best, fewest := 0, n+1
	for first := 0; first+n-1+gramSize <= len(text) && fewest > 0; first++ {
		count := 0
		for i := first; i < first+n; i++ {
			if strings.Contains(common, strings.ToLower(text[i:i+gramSize])) {
				count++
			}
		}
		if count < fewest {
			best, fewest = first, count
		}
	}
	return best
}

// scan reports the literals in text, line after line, until visit returns false.
func (f *filter) scan(text []byte, visit func(pattern, at int) bool) {
	for i := f.skip(text, 0); i >= 0; i = f.skip(text, i+f.stride) {
		gram := gramAt(text, i)
		bucket := f.buckets[f.slots[hash(gram)&f.mask]]
		for j := range bucket {
			if e := &bucket[j]; e.gram == gram && e.standsAt(text, i-e.offset) && !visit(e.pattern, i-e.offset) {
				return
			}
		}
	}
}

// skip gives the next probed position whose gram may be in the table, or -1. Most of the time is spent here.
func (f *filter) skip(text []byte, i int) int {
	slots, mask, stride := f.slots, f.mask, f.stride
	for ; i+gramSize <= len(text); i += stride {
		if slots[hash(gramAt(text, i))&mask] != 0 {
			return i
		}
	}
	return -1
}

func (e *entry) standsAt(text []byte, at int) bool {
	if at < 0 || at+len(e.text) > len(text) {
		return false
	}
	if e.foldCase {
		return bytes.EqualFold(text[at:at+len(e.text)], e.text)
	}
	return bytes.Equal(text[at:at+len(e.text)], e.text)
}
