package yamltree

import (
	"errors"
	"strings"
)

const opening, closing = "${{", "}}"

// Split cuts text at each `${{ expr }}`. There is one more literal than there are expressions.
// On an error, the last literal ends where the unclosed expression starts.
func Split(text string) (literals, exprs []string, err error) {
	for {
		before, rest, found := strings.Cut(text, opening)
		literals = append(literals, before)
		if !found {
			return literals, exprs, nil
		}
		end := exprEnd(rest)
		if end < 0 {
			return literals, exprs, errors.New("${{ is never closed by }}; for the text itself, write ${{ '${{' }}")
		}
		exprs = append(exprs, rest[:end])
		text = rest[end+len(closing):]
	}
}

// exprEnd finds the closing braces, past any strings and maps within the expression.
func exprEnd(text string) int {
	var quote byte
	depth := 0
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case quote != 0 && c == '\\':
			i++
		case quote != 0:
			if c == quote {
				quote = 0
			}
		case c == '"' || c == '\'':
			quote = c
		case c == '{':
			depth++
		case depth == 0 && strings.HasPrefix(text[i:], closing):
			return i
		case c == '}':
			depth--
		}
	}
	return -1
}

// HasExpr reports whether text holds the start of an expression.
func HasExpr(text string) bool { return strings.Contains(text, opening) }

// Escape makes text stand for itself.
func Escape(text string) string { return strings.ReplaceAll(text, opening, "${{ '${{' }}") }

// YAML gives a meaning to some of an expression's punctuation, so that `{nodes: ${{ n }}}` and `${{ a ? b : c }}`
// would need quotes. While YAML reads the file, that punctuation is swapped for Unicode noncharacters.
var (
	hide   = strings.NewReplacer("{", "\ufdd0", "}", "\ufdd1", "[", "\ufdd2", "]", "\ufdd3", ",", "\ufdd4", ":", "\ufdd5", "#", "\ufdd6", "?", "\ufdd7")
	reveal = strings.NewReplacer("\ufdd0", "{", "\ufdd1", "}", "\ufdd2", "[", "\ufdd3", "]", "\ufdd4", ",", "\ufdd5", ":", "\ufdd6", "#", "\ufdd7", "?")
)

func hideExprs(text string) string {
	var out strings.Builder
	for line := range strings.Lines(text) {
		literals, exprs, err := Split(line)
		if err != nil {
			out.WriteString(line)
			continue
		}
		for i, expr := range exprs {
			out.WriteString(literals[i] + hide.Replace(opening+expr+closing))
		}
		out.WriteString(literals[len(exprs)])
	}
	return out.String()
}
