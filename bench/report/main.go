// Report measures how long Chromium takes to load and paint a report.
//
//	go run ./bench/report FILE.html
//	go run ./bench/report -trials 10000 FILE.html    first writes FILE.html for a synthetic campaign
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/trainyard/trainyard/internal/testlab/browser"
)

func main() {
	trials := flag.Int("trials", 0, "first write the report of a synthetic campaign of this many trials")
	runs := flag.Int("runs", 5, "how many times to open it, each in a new browser")
	program := flag.String("chromium", "chromium", "the browser")
	flag.Parse()
	if log.SetFlags(0); flag.NArg() != 1 || *runs < 1 {
		log.Fatal("usage: go run ./bench/report [-trials N] [-runs N] FILE.html")
	}
	if err := measure(flag.Arg(0), *program, *trials, *runs); err != nil {
		log.Fatal(err)
	}
}

func measure(path, program string, trials, runs int) error {
	if trials > 0 {
		took, err := writeSynthetic(path, trials)
		if err != nil {
			return err
		}
		fmt.Printf("written in %.2f s, from trials and series held in memory\n", took.Seconds())
	}
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	times := make([]float64, runs)
	for i := range times {
		if times[i], err = open(path, program); err != nil {
			return err
		}
	}
	slices.Sort(times)
	fmt.Printf("%s opens in %.2f s (the median of %d, from %.2f to %.2f)\n", humanize.Bytes(uint64(info.Size())), times[runs/2], runs, times[0], times[runs-1])
	return nil
}

// open gives the seconds from asking a running browser for the file until it is painted.
func open(path, program string) (seconds float64, err error) {
	b, err := browser.Start(program)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, b.Close()) }()
	began := time.Now()
	if err := b.Open(path); err != nil {
		return 0, err
	}
	seconds = time.Since(began).Seconds()
	var whole bool
	if err := b.Eval(`document.querySelector("main > footer") !== null`, &whole); err != nil {
		return 0, err
	}
	if !whole || len(b.Errors) > 0 {
		return 0, fmt.Errorf("%s did not show as a report: %q", path, b.Errors)
	}
	return seconds, nil
}
