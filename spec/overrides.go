package spec

import (
	"regexp"
	"strings"

	"github.com/trainyard/trainyard/internal/formula"
	"github.com/trainyard/trainyard/internal/yamltree"
)

var (
	// hydraBare is text that Hydra's grammar takes without quotes.
	hydraBare = regexp.MustCompile(`^[\w/:+.$%*@?|-]+( +[\w/:+.$%*@?|-]+)*$`)
	// hydraWord is text that Hydra reads as a truth value or null, in any case.
	hydraWord = regexp.MustCompile(`^(?i:true|false|null)$`)
	// Within quotes, backslashes are special only before a quote, the closing one included.
	hydraEscapes = regexp.MustCompile(`(\\*)('|$)`)
)

// overrides gives each param as a dotted.name=value word.
func (f *frame) overrides() (*yamltree.Node, error) {
	var words []*yamltree.Node
	for _, id := range f.p.params {
		n, err := f.Value(id)
		if err != nil {
			return nil, err
		}
		if !n.Is(yamltree.Null) {
			words = append(words, yamltree.String(f.p.slots[id].name+"="+hydraValue(n, false), yamltree.Pos{}))
		}
	}
	return formula.Words(words), nil
}

// hydraValue quotes all text within a list or map. Hydra does not mind, and parsers of Python literals need it.
func hydraValue(n *yamltree.Node, nested bool) string {
	var parts []string
	switch {
	case n.Is(yamltree.List):
		for _, item := range n.Items {
			parts = append(parts, hydraValue(item, true))
		}
		return "[" + strings.Join(parts, ",") + "]"
	case n.Is(yamltree.Map):
		for key, field := range n.Fields() {
			parts = append(parts, key+":"+hydraValue(field, true))
		}
		return "{" + strings.Join(parts, ",") + "}"
	}
	text, isText := n.Native().(string)
	if !isText || !nested && hydraBare.MatchString(text) && !hydraWord.MatchString(text) && !n.Ambiguous() {
		return n.String()
	}
	return "'" + hydraEscapes.ReplaceAllStringFunc(text, func(run string) string {
		slashes, quote := strings.CutSuffix(run, "'")
		if quote {
			return slashes + slashes + `\'`
		}
		return slashes + slashes
	}) + "'"
}
