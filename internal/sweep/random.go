package sweep

import (
	"math"
	"math/bits"
	"slices"
	"sync"

	"github.com/trainyard/trainyard/spec"
)

// mix is the SplitMix64 step. Draws are made from it alone, so that a seed gives the same points in every release.
func mix(x uint64) uint64 {
	x += 0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

func fingerprint(point spec.Point) (hash uint64) {
	for _, x := range point {
		hash = mix(hash ^ math.Float64bits(x))
	}
	return hash
}

// randomOrder gives seeded candidates without repeats, to be read in order from start.
func randomOrder(axes []spec.Axis, seed int64, start int) sequence {
	key, points := mix(uint64(seed)), size(axes)
	independent := func(i int) (spec.Point, bool) {
		point, state := make(spec.Point, len(axes)), mix(key+uint64(i))
		for a, axis := range axes {
			state = mix(state)
			point[a] = axis.At(float64(state>>11) / (1 << 53))
		}
		return point, true
	}
	even := func(i int) (spec.Point, bool) {
		if i >= int(points) {
			return nil, false
		}
		return setPoint(make(spec.Point, len(axes)), axes, shuffled(i, int(points), key)), true
	}
	switch {
	case points > 1<<53:
		// Among this many points a repeat is too unlikely to look for.
		return independent
	case slices.ContainsFunc(axes, logScale):
		return recall(axes, key).withoutRepeats(independent, even, int(points), start)
	}
	return even
}

func logScale(axis spec.Axis) bool { return axis.Range != nil && axis.Range.Log }

// shuffled gives item i of a seeded permutation of 0 to n-1, keeping no state. It is a Feistel network over
// the next power of four, applied until the result is in range.
func shuffled(i, n int, key uint64) int {
	const rounds = 8
	half := max(2, (bits.Len(uint(n-1))+1)/2)
	mask := uint64(1)<<half - 1
	for x := uint64(i); ; {
		left, right := x>>half, x&mask
		for round := range uint64(rounds) {
			left, right = right, left^mix(mix(key+round)^right)&mask
		}
		if x = left<<half | right; x < uint64(n) {
			return int(x)
		}
	}
}

// memory is what a search has drawn so far. It only saves work: an empty one is filled by drawing again.
type memory struct {
	sync.Mutex
	// first holds the index of the first candidate with each fingerprint, and newest the highest of those.
	first  map[uint64]int
	newest int
	// read counts the candidates so far.
	read int
	// evenFrom is the candidate from which the order is even, or 0.
	evenFrom int
}

// memories keeps a few searches' memories from one draw to the next, or each draw would repeat all those before it.
var memories = struct {
	sync.Mutex
	bySearch map[uint64]*memory
}{bySearch: map[uint64]*memory{}}

// recall gives the memory of the search with these finite axes and this key.
func recall(axes []spec.Axis, key uint64) *memory {
	const most = 8
	for _, axis := range axes {
		if key = mix(key ^ fingerprint(spec.Point{axis.Nth(0), float64(axis.Len())})); logScale(axis) {
			key = mix(key)
		}
	}
	memories.Lock()
	defer memories.Unlock()
	if memories.bySearch[key] == nil {
		for other := range memories.bySearch {
			if len(memories.bySearch) >= most {
				delete(memories.bySearch, other)
			}
		}
		memories.bySearch[key] = &memory{first: map[uint64]int{}}
	}
	return memories.bySearch[key]
}

// withoutRepeats is for whole numbers on a log scale, which a permutation would draw evenly. It skips the repeats
// among the weighted candidates. The last few points of a large space would take millions of those each,
// so once a long search finds nothing but repeats, the rest come in the even order.
func (m *memory) withoutRepeats(weighted, even sequence, points, start int) sequence {
	const longSearch, drought = 1_000_000, 1000
	fresh := func(i int) (spec.Point, bool) {
		m.Lock()
		defer m.Unlock()
		m.read = max(m.read, i+1)
		if len(m.first) == points && i > m.newest {
			return nil, false
		}
		if m.evenFrom > 0 && i >= m.evenFrom {
			point, ok := even(i - m.evenFrom)
			if _, seen := m.first[fingerprint(point)]; seen {
				return nil, ok
			}
			return point, ok
		}
		point, _ := weighted(i)
		hash := fingerprint(point)
		if first, seen := m.first[hash]; !seen {
			m.first[hash], m.newest = i, i
		} else if first < i {
			if i >= longSearch && i-m.newest >= drought {
				m.evenFrom = i + 1
			}
			return nil, true
		}
		return point, true
	}
	m.Lock()
	read := m.read
	m.Unlock()
	for i := read; i < start; i++ {
		fresh(i)
	}
	return fresh
}
