// Command staging measures the freezing of a large tree beside `git archive --format=tar.gz`,
// and prints a Markdown table.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"
	"time"

	"github.com/trainyard/trainyard/internal/snapshot"
)

func main() {
	files := flag.Int("files", 20_000, "number of files")
	megabytes := flag.Int("mb", 200, "their total size in MB")
	rounds := flag.Int("rounds", 3, "measurements of each case; the median is shown")
	flag.Parse()
	if *files < 1 || *megabytes < 1 || *rounds < 1 {
		log.Fatal("-files, -mb and -rounds must be at least 1")
	}
	if err := run(context.Background(), *files, *megabytes, *rounds); err != nil {
		log.Fatal(err)
	}
}

// A row is one case. Each round gives the cases a new folder for what they write, which they share.
type row struct {
	name      string
	do        func(scratch string) error
	wall, cpu []time.Duration
}

func run(ctx context.Context, files, megabytes, rounds int) error {
	dir, err := os.MkdirTemp("", "trainyard-staging-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	tree := filepath.Join(dir, "tree")
	if err := makeTree(tree, files, megabytes*1e6); err != nil {
		return err
	}

	var last snapshot.Snapshot
	freeze := func(scratch string) (err error) {
		last, err = snapshot.Freeze(ctx, snapshot.Options{Dir: tree, Cache: filepath.Join(scratch, "cache")})
		return err
	}
	stage := func(scratch string) error {
		scratch = filepath.Join(scratch, "staged")
		if err := freeze(scratch); err != nil {
			return err
		}
		_, err := snapshot.Install(ctx, scratch, last.Digest, func() (io.ReadCloser, error) { return os.Open(last.Archive) })
		return err
	}
	rows := []*row{
		{name: "`git archive --format=tar.gz`", do: func(scratch string) error {
			return git(tree, "archive", "--format=tar.gz", "-o", filepath.Join(scratch, "git.tar.gz"), "HEAD")
		}},
		{name: "Freeze, first time", do: freeze},
		{name: "Freeze, nothing changed", do: freeze},
		{name: "Freeze and install, first time", do: stage},
		{name: "Freeze and install, nothing changed", do: stage},
		{name: "Freeze, one file edited", do: func(scratch string) error {
			if err := os.WriteFile(filepath.Join(tree, edited), []byte(scratch), 0o644); err != nil {
				return err
			}
			return freeze(scratch)
		}},
	}

	var scratch string
	for round := range rounds {
		scratch = filepath.Join(dir, fmt.Sprint("round-", round))
		if err := os.Mkdir(scratch, 0o755); err != nil {
			return err
		}
		for _, r := range rows {
			syscall.Sync() // No case pays for writing out another's files.
			began, spent := time.Now(), cpuTime()
			if err := r.do(scratch); err != nil {
				return fmt.Errorf("%s: %w", r.name, err)
			}
			r.wall, r.cpu = append(r.wall, time.Since(began)), append(r.cpu, cpuTime()-spent)
		}
	}

	fmt.Printf("%d files, %.0f MB, median of %d, on %d cores (%s/%s). Archives: git %.0f MB, Trainyard %.0f MB.\n\n",
		last.Files, float64(last.Bytes)/1e6, rounds, runtime.NumCPU(), runtime.GOOS, runtime.GOARCH,
		megabytesOf(filepath.Join(scratch, "git.tar.gz")), megabytesOf(last.Archive))
	fmt.Println("| Case | Time | CPU | Time against `git archive` |\n|---|--:|--:|--:|")
	for _, r := range rows {
		slices.Sort(r.wall)
		slices.Sort(r.cpu)
		wall, cpu, baseline := r.wall[rounds/2].Seconds(), r.cpu[rounds/2].Seconds(), rows[0].wall[rounds/2].Seconds()
		fmt.Printf("| %s | %.2f s | %.2f s | %.2f× |\n", r.name, wall, cpu, wall/baseline)
	}
	return nil
}

// cpuTime counts this process and its children.
func cpuTime() (total time.Duration) {
	for _, who := range []int{syscall.RUSAGE_SELF, syscall.RUSAGE_CHILDREN} {
		var usage syscall.Rusage
		if err := syscall.Getrusage(who, &usage); err != nil {
			log.Fatal(err)
		}
		total += time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	return total
}

func megabytesOf(path string) float64 {
	info, err := os.Stat(path)
	if err != nil {
		log.Fatal(err)
	}
	return float64(info.Size()) / 1e6
}
