package ledger

import (
	"iter"
	"slices"
)

// Numbers is a set of trial numbers, as sorted ranges that include both ends. Trials start and end
// roughly in order, so ten thousand of them take a few bytes.
type Numbers [][2]int

// find gives the index of the first range that ends at n or later.
func (s Numbers) find(n int) int {
	i, _ := slices.BinarySearchFunc(s, n, func(r [2]int, n int) int { return r[1] - n })
	return i
}

// Has reports whether n is in the set.
func (s Numbers) Has(n int) bool {
	i := s.find(n)
	return i < len(s) && s[i][0] <= n
}

// Add puts n in the set.
func (s *Numbers) Add(n int) {
	set, i := *s, s.find(n-1)
	switch {
	case i == len(set) || set[i][0] > n+1:
		*s = slices.Insert(set, i, [2]int{n, n})
	case set[i][1] == n-1 && i+1 < len(set) && set[i+1][0] == n+1:
		*s = slices.Replace(set, i, i+2, [2]int{set[i][0], set[i+1][1]})
	default:
		set[i] = [2]int{min(set[i][0], n), max(set[i][1], n)}
	}
}

// Remove takes n out of the set.
func (s *Numbers) Remove(n int) {
	if !s.Has(n) {
		return
	}
	i := s.find(n)
	parts := Numbers{{(*s)[i][0], n - 1}, {n + 1, (*s)[i][1]}}
	*s = slices.Replace(*s, i, i+1, slices.DeleteFunc(parts, func(r [2]int) bool { return r[0] > r[1] })...)
}

// Len is how many numbers the set holds.
func (s Numbers) Len() (n int) {
	for _, r := range s {
		n += r[1] - r[0] + 1
	}
	return n
}

// All yields the numbers in order.
func (s Numbers) All() iter.Seq[int] {
	return func(yield func(int) bool) {
		for _, r := range s {
			for n := r[0]; n <= r[1]; n++ {
				if !yield(n) {
					return
				}
			}
		}
	}
}
