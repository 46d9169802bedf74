package bashfill

import (
	"regexp"

	"mvdan.cc/sh/v3/syntax"
)

// slips are valid bash that looks like something else, and would fail only once the job has its GPUs.
// Each pattern is tried on the unquoted text that starts a word.
var slips = []struct {
	pattern *regexp.Regexp
	message string
}{
	{regexp.MustCompile(`^([\w.+-]+=)?[“„‘]`), `a curly quote is no quote to bash; use ' or ", around it if you mean it`},
	{regexp.MustCompile(`^[\x{2013}\x{2014}\x{2212}]-?\w`), "a word starts with a typographic dash; write - or --, or put the word in quotes"},
	{regexp.MustCompile(`[\x{a0}\x{2007}\x{202f}\x{3000}\x{200b}\x{2060}\x{feff}]`), "a word holds a non-breaking or zero-width space, which is no space to bash; type it again, or put the word in quotes"},
	{regexp.MustCompile(`^\\ -`), "a backslash stands before a space, not a line's end; to keep the lines apart, start the script with `|`"},
}

var (
	escapedBlank = regexp.MustCompile(`(^|[^\\])(\\\\)*\\[ \t]$`)
	restOfLine   = regexp.MustCompile(`^([ \t]*|[ \t]+#.*)\n[ \t]*\S`)
)

// checkWord refuses the slips in a word of a command.
func (s *survey) checkWord(word *syntax.Word) {
	if word == nil || len(word.Parts) == 0 {
		return
	}
	if first, ok := word.Parts[0].(*syntax.Lit); ok {
		for _, slip := range slips {
			if slip.pattern.MatchString(first.Value) {
				s.refuse(offset(word.Pos()), slip.message)
			}
		}
	}
	last, ok := word.Parts[len(word.Parts)-1].(*syntax.Lit)
	if end := min(offset(word.End()), len(s.text)); ok && escapedBlank.MatchString(last.Value) && restOfLine.MatchString(s.text[end:]) {
		s.refuse(end, "a space follows the backslash, so the command does not go on to the next line; remove it, or write ' ' for a space")
	}
}
