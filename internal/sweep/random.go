package sweep

import (
	"math"
	"math/bits"
	"slices"

	"github.com/trainyard/trainyard/spec"
)

// mix is the SplitMix64 step. Draws are made from it alone, so that a seed gives the same points in every release.
func mix(x uint64) uint64 {
	x += 0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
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
	switch {
	case points > 1<<53:
		// Among this many points a repeat is too unlikely to look for.
		return independent
	case slices.ContainsFunc(axes, func(a spec.Axis) bool { return a.Range != nil && a.Range.Log }):
		return withoutRepeats(independent, points, start)
	}
	return func(i int) (spec.Point, bool) {
		if i >= int(points) {
			return nil, false
		}
		return setPoint(make(spec.Point, len(axes)), axes, shuffled(i, int(points), key)), true
	}
}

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

// withoutRepeats is for whole numbers on a log scale, which a permutation would draw evenly. It recalls the
// earlier candidates by drawing them again.
func withoutRepeats(candidates sequence, points float64, start int) sequence {
	seen := map[uint64]bool{}
	fresh := func(i int) (spec.Point, bool) {
		if float64(len(seen)) >= points {
			return nil, false
		}
		point, _ := candidates(i)
		var hash uint64
		for _, x := range point {
			hash = mix(hash ^ math.Float64bits(x))
		}
		if seen[hash] {
			return nil, true
		}
		seen[hash] = true
		return point, true
	}
	for i := range start {
		fresh(i)
	}
	return fresh
}
