package yamltree

import "testing"

func TestColonInAKeyIsRefusedOnlyWithNoValue(t *testing.T) {
	for text, want := range map[string]int{"{a:1}": 1, "{b: 2, a:1}": 1, "{'a:1': null}": 0, "{a:1: ''}": 0, "{a: b:1}": 0, "a:1:": 0} {
		if _, got := Parse("job.yaml", text); len(got) != want {
			t.Errorf("%s: got %v, want %d mistakes", text, got, want)
		}
	}
}
