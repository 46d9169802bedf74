package logscan

import (
	"regexp/syntax"
	"slices"
	"unicode/utf8"
)

// maxChoices bounds the literals that one expression expands to.
const maxChoices = 32

type literal struct {
	text     string
	foldCase bool
}

// requirement says that every match of an expression holds one of these literals. With none it says nothing.
type requirement struct {
	literals []literal
	// leading means that every match starts with its literal.
	leading bool
}

func (r requirement) shortest() int {
	if len(r.literals) == 0 {
		return 0
	}
	return len(slices.MinFunc(r.literals, func(a, b literal) int { return len(a.text) - len(b.text) }).text)
}

// better prefers longer literals, up to a length that is rare enough, and then the earlier requirement.
func (r requirement) better(later requirement) requirement {
	const rareEnough = 12
	if min(later.shortest(), rareEnough) > r.shortest() {
		return later
	}
	return r
}

func required(re *syntax.Regexp) requirement {
	if all := expand(re); all != nil {
		return requirement{all, true}
	}
	switch re.Op {
	case syntax.OpCapture, syntax.OpPlus:
		return required(re.Sub[0])
	case syntax.OpAlternate:
		union := requirement{leading: true}
		for _, sub := range re.Sub {
			r := required(sub)
			if r.shortest() == 0 {
				return requirement{}
			}
			union = requirement{append(union.literals, r.literals...), union.leading && r.leading}
		}
		return union
	case syntax.OpConcat:
		return requiredOfSequence(re.Sub)
	}
	return requirement{}
}

// requiredOfSequence joins neighbouring literals into runs, and picks the best run.
func requiredOfSequence(parts []*syntax.Regexp) requirement {
	var best requirement
	run := requirement{[]literal{{}}, true}
	for _, part := range parts {
		if longer := product(run.literals, expand(part)); longer != nil {
			run.literals = longer
			continue
		}
		inner := required(part)
		if inner.leading {
			best = best.better(requirement{product(run.literals, inner.literals), run.leading})
		}
		best = best.better(run).better(requirement{literals: inner.literals})
		run = requirement{literals: []literal{{}}}
	}
	return best.better(run)
}

// expand lists every text that re matches, or gives nil if there are too many.
func expand(re *syntax.Regexp) []literal {
	var all []literal
	switch re.Op {
	case syntax.OpEmptyMatch, syntax.OpBeginLine, syntax.OpEndLine, syntax.OpBeginText, syntax.OpEndText,
		syntax.OpWordBoundary, syntax.OpNoWordBoundary:
		return []literal{{}}
	case syntax.OpLiteral:
		text, fold := string(re.Rune), re.Flags&syntax.FoldCase != 0
		if fold && len(text) > len(re.Rune) {
			return nil // the filter folds only ASCII
		}
		return []literal{{text, fold}}
	case syntax.OpCharClass:
		const small = 4
		for bounds := range slices.Chunk(re.Rune, 2) {
			if bounds[1] >= utf8.RuneSelf || len(all)+int(bounds[1]-bounds[0]) >= small {
				return nil
			}
			for r := bounds[0]; r <= bounds[1]; r++ {
				all = append(all, literal{text: string(r)})
			}
		}
	case syntax.OpCapture:
		return expand(re.Sub[0])
	case syntax.OpQuest:
		if all = expand(re.Sub[0]); all != nil {
			all = append(all, literal{})
		}
	case syntax.OpAlternate:
		for _, sub := range re.Sub {
			choices := expand(sub)
			if all = append(all, choices...); choices == nil || len(all) > maxChoices {
				return nil
			}
		}
	case syntax.OpConcat:
		all = []literal{{}}
		for _, sub := range re.Sub {
			all = product(all, expand(sub))
		}
	}
	return all
}

// product gives each head followed by each tail, or nil if either list is empty or there would be too many.
func product(heads, tails []literal) []literal {
	if len(heads)*len(tails) > maxChoices {
		return nil
	}
	var all []literal
	for _, head := range heads {
		for _, tail := range tails {
			all = append(all, literal{head.text + tail.text, head.foldCase || tail.foldCase})
		}
	}
	return all
}
