package term

import (
	"bufio"
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"
)

// Cell is a table's text, and how to show it.
type Cell struct {
	Text  string
	Style Style
}

// Cells makes plain cells.
func Cells(texts ...string) []Cell {
	cells := make([]Cell, len(texts))
	for i, text := range texts {
		cells[i].Text = text
	}
	return cells
}

// Table prints rows under a header, and leaves out the columns that are empty throughout.
// On a terminal the last column is cut to fit, if that leaves enough of it to be worth reading.
func (s *Screen) Table(header []string, rows [][]Cell) {
	const gap, leastRoom = 2, 12
	widths := make([]int, len(header))
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], ansi.StringWidth(Clean(cell.Text)))
		}
	}
	var shown []int
	room := s.Width
	for i, width := range widths {
		if width > 0 {
			shown, widths[i] = append(shown, i), max(width, ansi.StringWidth(Clean(header[i])))
		}
	}
	if len(shown) == 0 {
		return
	}
	for _, i := range shown[:len(shown)-1] {
		room -= widths[i] + gap
	}
	titles := Cells(header...)
	for i := range titles {
		titles[i].Style = Faint
	}
	out := bufio.NewWriter(s)
	defer out.Flush()
	for _, row := range slices.Insert(rows, 0, titles) {
		var line strings.Builder
		for k, i := range shown {
			text := Clean(row[i].Text)
			if k == len(shown)-1 && room >= leastRoom {
				text = ansi.Truncate(text, room, "…")
			}
			line.WriteString(s.Paint(row[i].Style, text) + strings.Repeat(" ", max(widths[i]-ansi.StringWidth(text), 0)+gap))
		}
		_, _ = out.WriteString(strings.TrimRight(line.String(), " ") + "\n")
	}
}
