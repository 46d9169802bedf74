package ledger

import (
	"encoding/json"
	"strings"
	"unicode"
)

// Markdown makes text one line that the Temporal UI shows as it is. It is cut to at most limit bytes of JSON.
func Markdown(text string, limit int) string {
	var b strings.Builder
	for _, r := range text {
		piece := string(r)
		switch {
		case unicode.IsControl(r):
			piece = " "
		case strings.ContainsRune("\\`*_[]()<>#!|~&:$", r):
			piece = `\` + piece
		}
		encoded, _ := json.Marshal(piece)
		if limit -= len(encoded) - len(`""`); limit < len("…") {
			return b.String() + "…"
		}
		b.WriteString(piece)
	}
	return b.String()
}

// CodeBlock shows text as it is, on its own lines. It is cut to about limit bytes.
func CodeBlock(text string, limit int) string {
	if len(text) > limit {
		text = strings.ToValidUTF8(text[:limit], "") + "…"
	}
	fence := "```"
	for strings.Contains(text, fence) {
		fence += "`"
	}
	return fence + "\n" + strings.TrimRight(text, "\n") + "\n" + fence + "\n"
}
