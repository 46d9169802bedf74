// Command search measures what adaptive search and early stopping save, and prints Markdown tables.
// Everything is seeded and nothing is timed.
package main

import (
	"flag"
	"fmt"
	"log"
	"slices"
)

// parallel is how many trials run at a time.
const parallel = 8

func main() {
	seeds := flag.Int("seeds", 40, "number of seeds")
	python := flag.String("python", "", "a Python interpreter that has Optuna; without one its rows are left out")
	flag.Parse()
	if *seeds < 1 {
		log.Fatal("-seeds must be at least 1")
	}
	if err := compareSearches(*seeds, *python); err != nil {
		log.Fatal(err)
	}
	fmt.Println()
	compareHalving(*seeds)
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
