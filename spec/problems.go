package spec

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"

	"github.com/trainyard/trainyard/internal/yamltree"
)

// Problem is one mistake, with its file and line where those are known.
type Problem = yamltree.Error

// Problems is every mistake found in a job file or a config.
type Problems []Problem

// Error gives one problem on each line, as FILE:LINE: message.
func (p Problems) Error() string {
	lines := make([]string, len(p))
	for i, problem := range p {
		lines[i] = strings.ReplaceAll(problem.Error(), "\n", `\n`)
	}
	return strings.Join(lines, "\n")
}

// maxProblems keeps a file that is not a job file at all from costing time and filling the screen.
const maxProblems = 100

// errReported stands for a mistake that has been reported, and that must not be reported again through
// each value that depends on it.
var errReported = errors.New("it depends on a value that has a mistake")

func (p *Problems) addf(pos yamltree.Pos, format string, args ...any) {
	p.add(problemf(pos, format, args...))
}

func (p *Problems) add(err error) {
	var many Problems
	var one Problem
	switch {
	case err == nil, errors.Is(err, errReported), p.full():
	case errors.As(err, &many):
		for _, problem := range many {
			p.add(problem)
		}
	default:
		if !errors.As(err, &one) {
			one.Message = err.Error()
		}
		if !slices.Contains(*p, one) {
			*p = append(*p, one)
		}
	}
}

func (p Problems) full() bool { return len(p) >= maxProblems }

// err gives the problems in the order of their lines, or nil.
func (p Problems) err() error {
	if len(p) == 0 {
		return nil
	}
	slices.SortFunc(p, func(a, b Problem) int {
		return cmp.Or(cmp.Compare(a.Pos.File, b.Pos.File), a.Pos.Line-b.Pos.Line, cmp.Compare(a.Message, b.Message))
	})
	return p
}

func problemf(pos yamltree.Pos, format string, args ...any) Problem {
	return Problem{Pos: pos, Message: fmt.Sprintf(format, args...)}
}

// nearest gives the choice that word most likely stands for, or "".
func nearest(word string, choices []string) string {
	const longestTypo = 100
	letters := utf8.RuneCountInString(word)
	best, least := "", max(2, letters/3)+1
	if word = strings.ToLower(word); len(word) > longestTypo {
		return ""
	}
	for _, choice := range choices {
		lower := strings.ToLower(choice[:min(len(choice), longestTypo)])
		distance := levenshtein.ComputeDistance(word, lower)
		switch {
		case slices.Equal(slices.Sorted(slices.Values([]byte(word))), slices.Sorted(slices.Values([]byte(lower)))):
			// Swapped letters are one slip.
			distance = min(distance, 1)
		case strings.HasSuffix(lower, "."+word), isPartOf(word, lower), isPartOf(lower, word):
			distance = min(distance, 2)
		}
		if distance < least && distance < max(letters, utf8.RuneCountInString(lower)) {
			best, least = choice, distance
		}
	}
	return best
}

func isPartOf(part, whole string) bool {
	return len(part) > 2 && (strings.HasPrefix(whole, part) || strings.HasSuffix(whole, part))
}

// suggest says what to write in place of word.
func suggest(word string, choices []string) string {
	const mostListed = 30
	switch near := nearest(word, choices); {
	case near != "":
		return "did you mean " + near + "?"
	case len(choices) == 0:
		return "none is defined"
	case len(choices) > mostListed:
		choices = append(choices[:mostListed:mostListed], "...")
	}
	return "choose from " + strings.Join(choices, ", ")
}
