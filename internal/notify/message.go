package notify

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/trainyard/trainyard/run"
	"github.com/trainyard/trainyard/spec"
)

const (
	maxFailures = 5
	// maxLine keeps a notice readable, and within Slack's limit, whatever the params hold.
	maxLine = 600
)

// payload is what programs get: the fields of `status --json`, beside the notice's own.
type payload struct {
	Event  spec.Event `json:"event"`
	Link   string     `json:"link,omitempty"`
	Detail string     `json:"detail,omitempty"`
	run.Status
}

func (n Notice) payload() payload { return payload{n.Event, n.Link, n.Detail, n.Status} }

type slackMessage struct {
	Text        string `json:"text"`
	Markdown    bool   `json:"mrkdwn"`
	UnfurlLinks bool   `json:"unfurl_links"`
}

// slackEscaper covers all that Slack reads as a mention or a link once Markdown is off.
var slackEscaper = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")

func (n Notice) slack() slackMessage {
	return slackMessage{Text: slackEscaper.Replace(n.title() + "\n" + n.body())}
}

// title says on one line what happened.
func (n Notice) title() string {
	s := &n.Status
	what, class := string(s.State), s.Class
	switch n.Event {
	case spec.EventRetry:
		what = "is being retried"
		if failed := lastEnded(s); failed != nil {
			class = cmp.Or(failed.Class, class)
		}
	case spec.EventOutage:
		what, class = "can't reach its cluster", ""
	}
	if class != "" {
		what += " (" + string(class) + ")"
	}
	return oneLine(string(s.ID) + " " + what)
}

func (n Notice) body() string {
	var text strings.Builder
	line := func(label, value string) {
		if value != "" {
			text.WriteString(label + oneLine(value) + "\n")
		}
	}
	s := &n.Status
	line("", n.Detail)
	if attempt := lastEnded(s); attempt != nil && n.Event != spec.EventOutage {
		if n.Event == spec.EventRetry {
			line("Cause: ", cmp.Or(attempt.Reason, s.Reason))
		} else {
			line("Cause: ", cmp.Or(s.Reason, attempt.Reason))
		}
		line("Evidence: ", attempt.Evidence)
		line("Attempt: ", fmt.Sprint(attempt.Number))
	} else {
		line("Cause: ", s.Reason)
	}
	line("Try: ", s.Advice)
	line("Metrics: ", pairs(s.Metrics))
	if s.Counts != nil {
		line("Trials: ", counts(s.Counts))
	}
	if best := s.Best; best != nil && best.ID != "" {
		line("Best: ", strings.TrimSpace(string(best.ID)+" "+pairs(best.Metrics)))
		line("Its params: ", pairs(best.Params))
	}
	for _, f := range s.Failures[max(len(s.Failures)-maxFailures, 0):] {
		line("Failed: ", fmt.Sprintf("%s (%s) %s", f.ID, f.Class, f.Reason))
	}
	line("Cluster: ", s.Cluster)
	if !s.Started.IsZero() && !s.Ended.IsZero() {
		line("Took: ", s.Ended.Sub(s.Started).Round(time.Second).String())
	}
	if s.GPUHours > 0 {
		line("GPU-hours: ", fmt.Sprintf("%.1f", s.GPUHours))
	}
	if n.Link != "" {
		text.WriteString(n.Link + "\n")
	}
	return text.String()
}

func lastEnded(s *run.Status) *run.Attempt {
	for i, attempt := range slices.Backward(s.Attempts) {
		if attempt.State.Ended() {
			return &s.Attempts[i]
		}
	}
	return nil
}

func counts(c *run.Counts) string {
	var parts []string
	for _, count := range []struct {
		n     int
		state run.State
	}{
		{c.Succeeded, run.Succeeded}, {c.Failed, run.Failed}, {c.Stopped, run.Stopped}, {c.Cancelled, run.Cancelled},
		{c.Running, run.Running}, {c.Queued, run.Queued}, {c.Pending, run.Pending}, {c.Rejected, run.Rejected},
	} {
		if count.n > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", count.n, count.state))
		}
	}
	return strings.Join(parts, ", ")
}

func pairs[V any](values map[string]V) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(values)) {
		parts = append(parts, fmt.Sprintf("%s=%v", name, values[name]))
	}
	return strings.Join(parts, " ")
}

// oneLine keeps a user's text from posing as another line or header.
func oneLine(text string) string {
	runes := []rune(strings.Join(strings.FieldsFunc(text, unicode.IsControl), " "))
	if len(runes) > maxLine {
		runes = append(runes[:maxLine], '…')
	}
	return string(runes)
}
