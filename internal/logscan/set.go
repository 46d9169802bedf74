package logscan

import (
	"bytes"
	"fmt"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"sync"
)

// Set is a list of regular expressions, each to be found within one line. It is safe for concurrent use.
type Set struct {
	patterns []pattern
	filter   filter
	// unfiltered lists the patterns whose literals are too short for the filter.
	unfiltered []int
}

type pattern struct {
	requirement
	re       *regexp.Regexp
	filtered bool
	anchored bool
}

// Match is one place where a pattern was found. Line is valid only as long as its block.
type Match struct {
	// Pattern is the index of the expression in the Set.
	Pattern int
	Line    []byte
	// Offset is where Line starts in the block.
	Offset int
	groups []int
}

// Start is where the match starts in Line.
func (m Match) Start() int { return m.groups[0] }

// Group is the text of the nth group, or nil if there is no such group or it took no part. Group 0 is the whole match.
func (m Match) Group(n int) []byte {
	if n < 0 || 2*n >= len(m.groups) || m.groups[2*n] < 0 {
		return nil
	}
	return m.Line[m.groups[2*n]:m.groups[2*n+1]]
}

// cache spares a campaign's trials from compiling the same patterns over and over.
var cache = struct {
	sync.Mutex
	sets map[string]*Set
}{sets: map[string]*Set{}}

const maxCached = 256

// Compile makes a Set, or finds the one that was made for the same expressions.
func Compile(expressions ...string) (*Set, error) {
	key := strings.Join(expressions, "\xff") + strings.Repeat("\xfe", len(expressions))
	cache.Lock()
	defer cache.Unlock()
	if s := cache.sets[key]; s != nil {
		return s, nil
	}
	s := &Set{}
	for i, expression := range expressions {
		p, err := compile(expression)
		if err != nil {
			return nil, fmt.Errorf("pattern `%s`: %w", expression, err)
		}
		if s.patterns = append(s.patterns, p); !p.filtered {
			s.unfiltered = append(s.unfiltered, i)
		}
	}
	s.filter = newFilter(s.patterns)
	if len(cache.sets) == maxCached {
		clear(cache.sets)
	}
	cache.sets[key] = s
	return s, nil
}

func compile(expression string) (pattern, error) {
	tree, err := syntax.Parse(expression, syntax.Perl)
	if err != nil {
		return pattern{}, err
	}
	p := pattern{requirement: required(tree.Simplify()), anchored: hasAnchor(tree)}
	p.filtered = p.shortest() >= gramSize
	p.re, err = regexp.Compile(expression)
	return p, err
}

func hasAnchor(re *syntax.Regexp) bool {
	return re.Op == syntax.OpBeginText || re.Op == syntax.OpBeginLine || slices.ContainsFunc(re.Sub, hasAnchor)
}

// GroupNames gives the names of a pattern's groups, as regexp's SubexpNames does.
func (s *Set) GroupNames(pattern int) []string { return s.patterns[pattern].re.SubexpNames() }

// candidate is a pattern whose literals are on a line count times (-1 if unknown), first at an offset.
type candidate struct{ pattern, first, count int }

// Find passes every match in a block to visit: line by line, and within a line pattern by pattern.
// Empty lines match nothing. A ^ also matches after a rank prefix.
func (s *Set) Find(block Block, visit func(Match)) {
	if len(s.patterns) == 0 {
		return
	}
	text := block.Text
	for start := s.nextLine(text, 0); start < len(text); {
		line, _, _ := bytes.Cut(text[start:], []byte{'\n'})
		var room [8]candidate
		for _, c := range s.candidates(line, room[:0]) {
			s.patterns[c.pattern].find(line, c, func(groups []int) {
				if start+groups[0] < len(text)-block.repeated-1 || block.repeated == 0 {
					visit(Match{Pattern: c.pattern, Line: line, Offset: start, groups: groups})
				}
			})
		}
		start = s.nextLine(text, start+len(line)+1)
	}
}

// Matches reports whether any pattern is found in a line.
func (s *Set) Matches(line []byte) (found bool) {
	var room [8]candidate
	for _, c := range s.candidates(line, room[:0]) {
		c.count = 1
		if s.patterns[c.pattern].find(line, c, func([]int) { found = true }); found {
			break
		}
	}
	return found
}

// nextLine gives the start of the next line that may match, from the start of a line.
func (s *Set) nextLine(text []byte, from int) int {
	if len(s.unfiltered) > 0 || from >= len(text) {
		return from
	}
	start := len(text)
	s.filter.scan(text[from:], func(_, at int) bool {
		start = from + bytes.LastIndexByte(text[from:from+at], '\n') + 1
		return false
	})
	return start
}

func (s *Set) candidates(line []byte, found []candidate) []candidate {
	if len(line) == 0 {
		return nil
	}
	s.filter.scan(line, func(pattern, at int) bool {
		if i := slices.IndexFunc(found, func(c candidate) bool { return c.pattern == pattern }); i >= 0 {
			found[i] = candidate{pattern, min(found[i].first, at), found[i].count + 1}
		} else {
			found = append(found, candidate{pattern, at, 1})
		}
		return true
	})
	for _, i := range s.unfiltered {
		literals := s.patterns[i].literals
		if len(literals) == 0 || slices.ContainsFunc(literals, func(l literal) bool { return l.foldCase || bytes.Contains(line, []byte(l.text)) }) {
			found = append(found, candidate{pattern: i, count: -1})
		}
	}
	slices.SortFunc(found, func(a, b candidate) int { return a.pattern - b.pattern })
	return found
}

func (p *pattern) find(line []byte, c candidate, visit func(groups []int)) {
	from := 0
	if p.leading {
		from = max(c.first-1, 0) // one byte of context decides \b and ^
	}
	matches := p.re.FindAllSubmatchIndex(line[from:], c.count)
	if matches == nil && p.anchored {
		if prefix, text := CutRank(line); len(prefix) > 0 {
			from, matches = len(prefix), p.re.FindAllSubmatchIndex(text, c.count)
		}
	}
	for _, groups := range matches {
		for i, at := range groups {
			if at >= 0 {
				groups[i] += from
			}
		}
		visit(groups)
	}
}
