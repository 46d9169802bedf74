// Package term shows runs to people. It uses colour and redraws only on a terminal, and plain lines elsewhere.
package term

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"
	"unicode"

	"github.com/charmbracelet/x/ansi"
	"golang.org/x/term"

	"github.com/trainyard/trainyard/run"
	"github.com/trainyard/trainyard/spec"
)

// Screen is where text goes.
type Screen struct {
	io.Writer
	// Width is 0 unless the screen is a terminal.
	Width  int
	Colour bool
	Now    func() time.Time
}

// New looks at what a file is connected to.
func New(file *os.File) *Screen {
	s := &Screen{Writer: file, Now: time.Now}
	if width, _, err := term.GetSize(int(file.Fd())); err == nil && width >= 20 && os.Getenv("TERM") != "dumb" {
		s.Width, s.Colour = width, os.Getenv("NO_COLOR") == ""
	}
	return s
}

// Style is a way to set text apart.
type Style struct{ codes ansi.Style }

// The styles.
var (
	Plain  = Style{}
	Bold   = Style{ansi.Style{}.Bold()}
	Faint  = Style{ansi.Style{}.Faint()}
	Green  = Style{ansi.Style{}.ForegroundColor(ansi.Green)}
	Red    = Style{ansi.Style{}.ForegroundColor(ansi.Red)}
	Yellow = Style{ansi.Style{}.ForegroundColor(ansi.Yellow)}
	Cyan   = Style{ansi.Style{}.ForegroundColor(ansi.Cyan)}
)

// Paint makes any text safe to show on one line, and styles it.
func (s *Screen) Paint(style Style, text string) string {
	if text = Clean(text); !s.Colour || style.codes == nil || text == "" {
		return text
	}
	return style.codes.Styled(text)
}

// Clean spells out control characters, so that users' text can't move the cursor or break a line.
func Clean(text string) string {
	if !strings.ContainsFunc(text, unicode.IsControl) {
		return text
	}
	var b strings.Builder
	for _, r := range text {
		if unicode.IsControl(r) {
			b.WriteString(strings.Trim(fmt.Sprintf("%q", r), "'"))
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

// Line prints a line. A closed pipe ends the process by itself, so there is no error to handle.
func (s *Screen) Line(format string, args ...any) { _, _ = fmt.Fprintf(s, format+"\n", args...) }

// Prose prints a sentence, wrapped to the terminal.
func (s *Screen) Prose(format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	if s.Width > 0 {
		text = wrap(text, s.Width)
	}
	s.Line("%s", text)
}

// Field prints a labelled value, unless it is empty. Prose is wrapped to the terminal; a path or a link never is.
func (s *Screen) Field(label, value string) {
	const indent = 12
	if value == "" {
		return
	}
	if s.Width > 0 && strings.Contains(value, " ") {
		value = strings.ReplaceAll(wrap(value, s.Width-indent), "\n", "\n"+strings.Repeat(" ", indent))
	}
	s.Line("  %s%s", s.Paint(Faint, fmt.Sprintf("%-*s", indent-2, label)), value)
}

// wrap breaks at spaces only, so that a flag or an id stays whole.
func wrap(text string, width int) string {
	var b strings.Builder
	column := 0
	for i, word := range strings.Split(text, " ") {
		size := ansi.StringWidth(word)
		if i > 0 && column+1+size > width {
			b.WriteByte('\n')
			column = 0
		} else if i > 0 {
			b.WriteByte(' ')
			column++
		}
		b.WriteString(word)
		column += size
	}
	return b.String()
}

// styleOf is the colour of a state.
func styleOf(state run.State) Style {
	switch state {
	case run.Succeeded:
		return Green
	case run.Failed, run.Rejected:
		return Red
	case run.Running:
		return Cyan
	case run.Cancelled, run.Stopped, run.Paused:
		return Yellow
	}
	return Plain
}

func mark(state run.State) string {
	switch state {
	case run.Succeeded:
		return "✓"
	case run.Failed:
		return "✗"
	case run.Cancelled, run.Stopped:
		return "■"
	}
	return "●"
}

// between is the time from start to end, or to now while there is no end, to about two figures.
func (s *Screen) between(start, end time.Time) string {
	if end.IsZero() {
		end = s.Now()
	}
	return roughly(end.Sub(start))
}

func roughly(d time.Duration) string {
	switch d = max(d, 0); {
	case d < 10*time.Second:
		return fmt.Sprintf("%.1fs", d.Seconds())
	case d < time.Hour:
		return spec.FormatDuration(d.Round(time.Second))
	case d < 24*time.Hour:
		return spec.FormatDuration(d.Round(time.Minute))
	}
	return spec.FormatDuration(d.Round(time.Hour))
}
