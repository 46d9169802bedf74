package lepton

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
	"time"
)

// findReplicas puts each replica at its rank, which is in its id: JOB-RANK-RANDOM.
func (l *look) findReplicas(ctx context.Context) error {
	var listed []replica
	if err := unlessGone(l.client.get(ctx, jobRoute(l.job.Metadata.ID)+"/replicas", everywhere(), &listed)); err != nil {
		return err
	}
	if l.replicas == nil {
		l.replicas = make([]replica, l.progress.Nodes)
	}
	for _, r := range listed {
		text, _, _ := strings.Cut(strings.TrimPrefix(r.Metadata.ID, l.job.Metadata.ID+"-"), "-")
		rank, err := strconv.Atoi(text)
		// A replica that replaces one of ours runs nothing.
		if err == nil && rank < len(l.replicas) && (!l.progress.Started() || cmp.Or(l.replicas[rank].Metadata.ID, r.Metadata.ID) == r.Metadata.ID) {
			l.replicas[rank] = r
		}
	}
	return nil
}

func (m *memory) nodes() (ids []string) {
	for _, r := range m.replicas {
		ids = append(ids, r.Status.Node.ID)
	}
	return ids
}

// collect reads the stored log. Replicas' lines are stored with different delays, so each is followed by itself.
// The whole job's log is for the replicas that ended before they were seen.
func (l *look) collect(ctx context.Context) error {
	unseen := len(l.job.Status.History) > 0
	for _, r := range l.replicas {
		if r.Metadata.ID == "" {
			unseen = true
		} else if err := l.collectFrom(ctx, r.Metadata.ID); err != nil {
			return err
		}
	}
	if !unseen || !l.job.Status.State.final() {
		return nil
	}
	delete(l.read, "")
	return l.collectFrom(ctx, "")
}

type logLine struct {
	at   int64
	text string
}

func (l *look) collectFrom(ctx context.Context, replica string) error {
	// Each page starts at the time of the last line, which others can share. The tape's offsets drop what comes twice.
	for {
		from := max(l.read[replica], (l.job.Metadata.CreatedAt-time.Hour.Milliseconds())*int64(time.Millisecond), 1)
		lines, err := l.page(ctx, replica, from)
		if err != nil || len(lines) == 0 {
			return err
		}
		var text strings.Builder
		for _, line := range lines {
			text.WriteString(strings.TrimSuffix(line.text, "\n") + "\n")
		}
		if err := l.attempt.Collect(l.handle, strings.NewReader(text.String())); err != nil {
			return err
		}
		// A job that prints without a pause must not hold up the query.
		l.read[replica] = lines[len(lines)-1].at
		if l.read[replica] == from || !l.job.Status.State.final() && len(lines) < pageSize/10 {
			return nil
		}
	}
}

const pageSize = 5000

func (l *look) page(ctx context.Context, replica string, from int64) (lines []logLine, err error) {
	query := everywhere()
	query.Set("job", l.job.Metadata.ID)
	query.Set("q", "") // without it, the reply is a live stream
	query.Set("start", strconv.FormatInt(from, 10))
	query.Set("end", strconv.FormatInt(time.Now().Add(time.Hour).UnixNano(), 10))
	query.Set("direction", "forward")
	query.Set("limit", strconv.Itoa(pageSize))
	if replica != "" {
		query.Set("replica", replica)
	}
	var reply struct {
		Data struct {
			Result []struct{ Values [][2]string }
		}
	}
	if err := unlessGone(l.client.get(ctx, "/logs", query, &reply)); err != nil {
		return nil, err
	}
	for _, group := range reply.Data.Result {
		for _, value := range group.Values {
			at, err := strconv.ParseInt(value[0], 10, 64)
			if err != nil {
				return nil, err
			}
			lines = append(lines, logLine{at, value[1]})
		}
	}
	slices.SortStableFunc(lines, func(a, b logLine) int { return cmp.Compare(a.at, b.at) })
	return lines, nil
}
