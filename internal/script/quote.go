package script

import (
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// Quote makes text one bash word that stands for exactly that text. It keeps newlines as they are,
// so that a quoted command stays readable.
func Quote(text string) string {
	if text != "" && strings.Trim(text, plain) == "" {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+./:,=@%"

// Words quotes each word, and joins them with spaces.
func Words(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = Quote(word)
	}
	return strings.Join(quoted, " ")
}

// expandable makes text one word that bash expands as it would a here-document, and "~/" too.
func expandable(text string) string {
	if strings.HasPrefix(text, "~/") {
		text = "$HOME" + text[1:]
	}
	word, err := syntax.NewParser().Document(strings.NewReader(text))
	if err != nil || word == nil {
		return Quote(text)
	}
	var b strings.Builder
	for _, part := range word.Parts {
		if literal, ok := part.(*syntax.Lit); ok {
			b.WriteString(Quote(unescape.Replace(literal.Value)))
		} else {
			b.WriteString(`"` + text[part.Pos().Offset():part.End().Offset()] + `"`)
		}
	}
	return b.String()
}

var unescape = strings.NewReplacer(`\\`, `\`, `\$`, `$`, "\\`", "`")
