package term

import (
	"fmt"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"

	"github.com/trainyard/trainyard/run"
)

// Live shows a run while it goes. A job gets a line for each change, between the lines of its log.
// A campaign gets a view that is redrawn on a terminal, and a line now and then elsewhere.
type Live struct {
	*Screen
	// BeforeLine, if set, is called before each line about a job.
	BeforeLine func()

	// said is the last line about each attempt, or with 0 about the run.
	said map[int]string
	// drawn is the view that is on the terminal.
	drawn    string
	printed  time.Time
	failures map[run.ID]bool
	// pace holds when the number of ended trials was seen to change, for the time left.
	pace []paceMark
}

type paceMark struct {
	at    time.Time
	ended int
}

// Show takes the run's present status.
func (l *Live) Show(status run.Status) {
	if l.said == nil {
		l.said, l.failures = map[int]string{}, map[run.ID]bool{}
		for _, attempt := range status.Attempts {
			if attempt.State.Ended() {
				l.said[attempt.Number] = l.attemptLine(attempt)
			}
		}
	}
	switch {
	case status.State.Ended():
		l.Clear()
	case status.Counts == nil:
		l.showJob(status)
	case l.Width > 0:
		l.redraw(status)
	default:
		l.printCampaign(status)
	}
}

// Clear takes a campaign's view off the terminal.
func (l *Live) Clear() { l.draw("") }

func (l *Live) showJob(status run.Status) {
	for _, attempt := range status.Attempts {
		if attempt.State != run.Pending {
			l.say(attempt.Number, l.attemptLine(attempt))
		}
	}
	if last := status.Last(); status.Reason != "" && (last == nil || last.State == run.Pending || last.Reason != status.Reason) {
		l.say(0, l.Paint(Faint, "· "+status.Reason))
	}
}

func (l *Live) attemptLine(a run.Attempt) string {
	line := fmt.Sprintf("%s attempt %d %s", l.Paint(styleOf(a.State), mark(a.State)), a.Number, a.State)
	if place := where(a); place != "" && !a.State.Ended() {
		line += " as " + Clean(place)
	}
	if a.Reason != "" {
		line += ": " + Clean(a.Reason)
	}
	return line
}

func (l *Live) say(about int, line string) {
	if l.said[about] == line {
		return
	}
	if l.said[about] = line; l.BeforeLine != nil {
		l.BeforeLine()
	}
	l.Line("%s", line)
}

func (l *Live) printCampaign(status run.Status) {
	for _, failure := range status.Failures {
		if !l.failures[failure.ID] {
			l.failures[failure.ID] = true
			l.Line("failed: %s", describeFailure(failure))
		}
	}
	line := fmt.Sprintf("%d/%d ended: %s", status.Counts.Ended(), status.Counts.Trials(), l.counts(status.Counts))
	if waiting := waiting(status); waiting != "" {
		line += " (" + waiting + ")"
	}
	if leader := best(status); leader != "" {
		line += "; best " + leader
	}
	left := l.timeLeft(status)
	if line != l.said[0] && l.Now().Sub(l.printed) >= 5*time.Second {
		l.said[0], l.printed = line, l.Now()
		l.Line("%s", strings.TrimSuffix(line+"; "+left, "; "))
	}
}

func waiting(status run.Status) string {
	if status.State == run.Paused {
		return "paused"
	}
	return Clean(status.Reason)
}

func (l *Live) redraw(status run.Status) {
	n := status.Counts
	width := max(10, min(40, l.Width-40))
	share := func(count int) int { return count * width / max(n.Trials(), 1) }
	good, ended, begun := share(n.Ended()-n.Failed), share(n.Ended()), share(n.Ended()+n.Running)
	bar := l.Paint(Green, strings.Repeat("█", good)) + l.Paint(Red, strings.Repeat("█", ended-good)) +
		l.Paint(Cyan, strings.Repeat("▒", begun-ended)) + l.Paint(Faint, strings.Repeat("░", width-begun))

	var view strings.Builder
	screen := &Screen{Writer: &view, Colour: l.Colour, Now: l.Now}
	screen.Line("  %s %d/%d  %s", bar, n.Ended(), n.Trials(), l.timeLeft(status))
	screen.Field("Trials", l.counts(n))
	screen.Field("Waiting", waiting(status))
	screen.Field("Best", best(status))
	for _, failure := range status.Failures[max(0, len(status.Failures)-3):] {
		screen.Field("Failed", describeFailure(failure))
	}
	var fitted strings.Builder
	for line := range strings.Lines(view.String()) {
		fitted.WriteString(ansi.Truncate(strings.TrimSuffix(line, "\n"), l.Width-1, "…") + "\n")
	}
	l.draw(fitted.String())
}

func (l *Live) draw(view string) {
	if view == l.drawn {
		return
	}
	erase := ""
	if lines := strings.Count(l.drawn, "\n"); lines > 0 {
		erase = "\r" + ansi.CursorUp(lines) + ansi.EraseScreenBelow
	}
	_, _ = fmt.Fprint(l, erase+view)
	l.drawn = view
}

// timeLeft goes by the pace of the latest ends that this view has seen, or before that by the whole campaign's.
func (l *Live) timeLeft(status run.Status) string {
	const remembered, enough = 100, 5
	n, now := status.Counts, l.Now()
	if len(l.pace) == 0 || l.pace[len(l.pace)-1].ended != n.Ended() {
		l.pace = append(l.pace[max(0, len(l.pace)+1-remembered):], paceMark{now, n.Ended()})
	}
	from := paceMark{status.Started, 0}
	if len(l.pace) >= enough {
		from = l.pace[0]
	}
	if n.Ended() <= from.ended || status.State == run.Paused {
		return ""
	}
	each := now.Sub(from.at) / time.Duration(n.Ended()-from.ended)
	return "about " + roughly(each*time.Duration(n.Trials()-n.Ended())) + " left"
}
