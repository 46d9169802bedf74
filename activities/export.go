package activities

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"io"
	"iter"
	"os"
	"slices"

	"github.com/trainyard/trainyard/internal/ledger"
	"github.com/trainyard/trainyard/internal/results"
	"github.com/trainyard/trainyard/internal/store"
	"github.com/trainyard/trainyard/run"
)

// Export leaves a campaign's ranked results in its folder, as results.csv and results.json.
func (a *Activities) Export(ctx context.Context, campaign ledger.Campaign) error {
	ctx, stop := a.keepAlive(ctx, nil)
	defer stop()
	a.history.forget(campaign.Nonce)
	file, err := os.CreateTemp(string(campaign.Folder), ".results-*")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	defer file.Close()
	spool := spool{file: file, out: bufio.NewWriter(file), goal: campaign.Status.Goal}
	for record, err := range a.Book.Trials(ctx, &campaign) {
		if err == nil {
			err = spool.add(record.Report())
		}
		if err != nil {
			return err
		}
	}
	if err := spool.out.Flush(); err != nil {
		return err
	}
	slices.SortFunc(spool.rows, func(a, b row) int { return a.rank.Compare(b.rank) })
	return errors.Join(
		store.WriteWith(campaign.Folder.File("results.json"), 0o644, func(w io.Writer) error {
			return errors.Join(results.WriteJSON(w, spool.ranked()), spool.err)
		}),
		store.WriteWith(campaign.Folder.File("results.csv"), 0o644, func(w io.Writer) error {
			return errors.Join(results.WriteCSV(w, spool.goal, spool.columns, spool.ranked()), spool.err)
		}))
}

// spool keeps trials on disk while they are ranked, so that the worker's memory does not grow with a campaign.
type spool struct {
	file    *os.File
	out     *bufio.Writer
	size    int64
	goal    run.Goal
	columns results.Columns
	rows    []row
	err     error
}

type row struct {
	rank         run.Standing
	offset, size int64
}

func (s *spool) add(trial run.Status) error {
	data, err := json.Marshal(trial)
	if err != nil {
		return err
	}
	s.columns.Add(trial)
	s.rows = append(s.rows, row{s.goal.Standing(&trial), s.size, int64(len(data))})
	s.size += int64(len(data))
	_, err = s.out.Write(data)
	return err
}

func (s *spool) ranked() iter.Seq[run.Status] {
	return func(yield func(run.Status) bool) {
		for _, row := range s.rows {
			var trial run.Status
			if s.err = json.NewDecoder(io.NewSectionReader(s.file, row.offset, row.size)).Decode(&trial); s.err != nil || !yield(trial) {
				return
			}
		}
	}
}
