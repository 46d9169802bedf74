// Package hostlist expands the compact lists of names and numbers that Slurm prints.
package hostlist

import (
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"
)

// limit bounds what one list can expand to. It is Slurm's own ceiling for an array.
const limit = 4_000_001

// Expand turns "a[08-10],b" into a08, a09, a10 and b. Plain names separated by commas pass through.
func Expand(list string) []string {
	var names []string
	for list != "" && len(names) < limit {
		var these []string
		these, list = first(strings.TrimSpace(list))
		names = append(names, slices.DeleteFunc(these, func(name string) bool { return name == "" })...)
	}
	return names[:min(len(names), limit)]
}

// first expands the list's first item, which can hold several bracketed ranges.
func first(list string) (names []string, rest string) {
	names = []string{""}
	for {
		i := strings.IndexAny(list, "[,")
		if i < 0 {
			i, list = len(list), list+","
		}
		for k := range names {
			names[k] += list[:i]
		}
		if list[i] == ',' {
			return names, list[i+1:]
		}
		var ranges string
		ranges, list, _ = strings.Cut(list[i+1:], "]")
		var longer []string
		for _, name := range names {
			for n, width := range Numbers(ranges) {
				if len(longer) == limit {
					return longer, ""
				}
				longer = append(longer, fmt.Sprintf("%s%0*d", name, min(width, 20), n))
			}
		}
		names = longer
	}
}

// Numbers yields the numbers in "1,05-07,10-20:5", each with the width that it was written in.
// It skips an item that it can't read.
func Numbers(ranges string) iter.Seq2[int, int] {
	return func(yield func(n, width int) bool) {
		for item := range strings.SplitSeq(ranges, ",") {
			item, stepText, stepped := strings.Cut(item, ":")
			lowText, highText, ranged := strings.Cut(item, "-")
			if !ranged {
				highText = lowText
			}
			if !stepped {
				stepText = "1"
			}
			low, lowErr := strconv.ParseUint(lowText, 10, 31)
			high, highErr := strconv.ParseUint(highText, 10, 31)
			step, stepErr := strconv.ParseUint(stepText, 10, 31)
			if lowErr != nil || highErr != nil || stepErr != nil || step == 0 || high > low+limit {
				continue
			}
			for n := low; n <= high; n += step {
				if !yield(int(n), len(lowText)) {
					return
				}
			}
		}
	}
}
