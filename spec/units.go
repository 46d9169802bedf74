package spec

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const (
	day         = 24 * time.Hour
	maxDuration = 100 * 365 * day
)

var (
	clockTime    = regexp.MustCompile(`^(?:(\d+)-)?(\d+)(?::(\d+))?(?::(\d+))?$`)
	durationPart = regexp.MustCompile(`^(\d+\.?\d*|\.\d+)\s*([a-zµ]+)\s*`)
	timeUnits    = map[string]time.Duration{
		"ns": time.Nanosecond, "µs": time.Microsecond, "ms": time.Millisecond,
		"s": time.Second, "sec": time.Second, "second": time.Second,
		"m": time.Minute, "min": time.Minute, "minute": time.Minute,
		"h": time.Hour, "hr": time.Hour, "hour": time.Hour,
		"d": day, "day": day, "w": 7 * day, "week": 7 * day,
	}
	sizeText = regexp.MustCompile(`^(\d+\.?\d*|\.\d+)\s*(?:b|([kmgtp])(ib|i|b|))$`)
)

// simplify gives text in lower case, with one plain space between its words.
func simplify(text string) string { return strings.Join(strings.Fields(strings.ToLower(text)), " ") }

// ParseDuration reads 2h, 1d12h, 90 min, HH:MM:SS or D-HH:MM:SS. `0` and `off` give 0.
// It refuses `60` and `4:00`, which launchers read in different ways.
func ParseDuration(text string) (time.Duration, error) {
	rest, total := simplify(text), 0.0
	if rest == "0" || rest == "off" {
		return 0, nil
	}
	if m := clockTime.FindStringSubmatch(rest); m != nil {
		switch {
		case m[1] == "" && m[3] == "":
			return 0, fmt.Errorf("%s is ambiguous without a unit; write %[1]ss, %[1]sm or %[1]sh", rest)
		case m[1] == "" && m[4] == "":
			return 0, fmt.Errorf("%s is ambiguous; write %[1]s:00 for hours and minutes, or 00:%[1]s for minutes and seconds", rest)
		}
		rest = fmt.Sprintf("0%sd0%sh0%sm0%ss", m[1], m[2], m[3], m[4])
	}
	for first := true; first || rest != ""; first = false {
		var unit time.Duration
		m := durationPart.FindStringSubmatch(rest)
		if m != nil {
			unit = timeUnits[m[2]]
			if len(m[2]) > 2 {
				unit = cmp.Or(unit, timeUnits[strings.TrimSuffix(m[2], "s")])
			}
		}
		if unit == 0 {
			return 0, fmt.Errorf("%q is not a length of time; write it like 45m, 2h, 1d12h or 12:00:00", text)
		}
		count, _ := strconv.ParseFloat(m[1], 64) // The pattern allows only numbers, and one too large is +Inf.
		total, rest = total+count*float64(unit), rest[len(m[0]):]
	}
	if total > float64(maxDuration) {
		return 0, fmt.Errorf("%s is more than 100 years", text)
	}
	return time.Duration(math.Round(total)), nil
}

// FormatDuration writes d as a job file would, such as 1d2h or 1m30s. From a second up it drops fractions.
func FormatDuration(d time.Duration) string {
	if d.Abs() < time.Second {
		return d.Round(time.Millisecond).String()
	}
	var text strings.Builder
	if d < 0 {
		text.WriteByte('-')
	}
	d = d.Abs().Round(time.Second)
	for _, name := range []string{"d", "h", "m", "s"} {
		if unit := timeUnits[name]; d >= unit {
			fmt.Fprintf(&text, "%d%s", d/unit, name)
			d %= unit
		}
	}
	return text.String()
}

// MiB is the size in whole mebibytes, rounded up.
func (s Size) MiB() int64 { return int64(s+1<<20-1) >> 20 }

// ParseSize reads 240GiB, 512Mi or 8 GB. GB counts in thousands. GiB, Gi and a lone G, as in Slurm, count in 1024s.
func ParseSize(text string) (Size, error) {
	clean := simplify(text)
	if clean == "0" {
		return 0, nil
	}
	m := sizeText.FindStringSubmatch(clean)
	if m == nil {
		return 0, fmt.Errorf("%q is not a size; write a number and a unit, like 512MiB or 240GiB", text)
	}
	bytes, _ := strconv.ParseFloat(m[1], 64) // As in ParseDuration.
	if m[2] != "" {
		base := 1024.0
		if m[3] == "b" {
			base = 1000
		}
		bytes *= math.Pow(base, float64(1+strings.Index("kmgtp", m[2])))
	}
	if bytes >= 1<<62 {
		return 0, fmt.Errorf("%s is too large a size", text)
	}
	return Size(math.Round(bytes)), nil
}

// String gives the size in the unit that suits it, such as 240GiB, 8GB or 1.5MiB.
func (s Size) String() string {
	for power := 5; power > 0; power-- {
		binary, decimal, prefix := Size(1)<<(10*power), Size(math.Pow10(3*power)), "KMGTP"[power-1]
		switch {
		case s >= decimal && s%decimal == 0 && s%binary != 0:
			return fmt.Sprintf("%d%cB", s/decimal, prefix)
		case s >= binary:
			return fmt.Sprintf("%g%ciB", math.Round(10*float64(s)/float64(binary))/10, prefix)
		}
	}
	return fmt.Sprintf("%dB", int64(s))
}
