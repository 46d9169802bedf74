package yamltree

// Rule merges the values at some path in its own way. It returns nil to leave them to Merge.
type Rule func(path []string, lower, upper *Node) *Node

// Merge lays upper over lower, changing neither. Maps merge, and anything else replaces. A null stays in
// the result, so that a misspelt key is still seen. A key with nothing after it changes nothing.
func Merge(lower, upper *Node, rule Rule) *Node {
	return merge(nil, lower, upper, rule)
}

func merge(path []string, lower, upper *Node, rule Rule) *Node {
	switch {
	case lower == nil:
		return upper
	case upper == nil, upper.Kind == Null && upper.Text == "":
		return lower
	case lower.Kind == Null, upper.Kind == Null:
		return upper
	}
	if rule != nil {
		if merged := rule(path, lower, upper); merged != nil {
			return merged
		}
	}
	if lower.Kind != Map || upper.Kind != Map {
		return upper
	}
	merged := NewMap(upper.Pos)
	for key, field := range lower.Fields() {
		merged.Set(key, field)
	}
	for key, field := range upper.Fields() {
		merged.Set(key, merge(append(path, key), lower.Get(key), field, rule))
	}
	return merged
}
