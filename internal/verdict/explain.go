package verdict

import (
	"bufio"
	"cmp"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/trainyard/trainyard/run"
	"github.com/trainyard/trainyard/spec"
)

// Explain diagnoses a bare log. A job, unless nil, lends its retry.rules. Where no rule fires,
// the class is unknown and there is no evidence.
func Explain(log io.Reader, job *spec.Job) (Verdict, error) {
	var rules spec.Job
	if job != nil {
		rules.Retry = job.Retry
	}
	reader, err := NewReader(&rules, nil)
	if err != nil {
		return Verdict{}, err
	}
	// The decoder reads only 4 KiB at a time.
	text := transform.NewReader(bufio.NewReaderSize(log, 128<<10), unicode.BOMOverride(transform.Nop))
	if _, err := io.Copy(reader.Writer(Stderr, 0), text); err != nil {
		return Verdict{}, err
	}
	e := Evidence{Findings: reader.Findings(nil)}
	cause := e.Findings.Cause
	if cause == nil || cause.Tier != tierUser {
		cause = cmp.Or(e.Findings.Scheduler, cause)
	}
	if cause == nil {
		return Verdict{State: run.Failed, Class: run.Unknown, Action: run.Retry, Allowance: Failures, Reason: "no rule matches this log"}, nil
	}
	v := e.caused(cause)
	v.Class = cause.Class // a cancelled job's too
	return v.signed(), nil
}
