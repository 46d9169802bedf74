package spec

import (
	"cmp"
	"net/url"
	"path"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"time"

	"github.com/trainyard/trainyard/internal/yamltree"
)

// none turns off `code` or `image`.
const none = "none"

var (
	envName = regexp.MustCompile(`^[A-Za-z_]\w*$`)
	signals = []string{"USR1", "USR2", "TERM", "INT", "HUP", "QUIT"}
)

func (j *Job) check(at *place) {
	if strings.TrimSpace(j.Run) == "" && (!at.key("run").given() || at.key("run").node.Is(yamltree.Scalar)) {
		at.key("run").fail("this key is required: the command to run, such as `run: python train.py`")
	}
	if j.Image == none {
		j.Image = ""
	}
	if strings.ContainsAny(j.Image, "\n\r") {
		at.key("image").fail("%q holds a line break", j.Image)
	}
	j.Wrap = strings.TrimSpace(j.Wrap)
	j.Links, j.PassEnv, j.Secrets, j.Notify = unique(j.Links), unique(j.PassEnv), unique(j.Secrets), unique(j.Notify)
	j.checkMounts(at.key("mounts"))
	j.checkEnv(at)
	j.checkSweep(at)
	if c, limit := j.Checkpoint, j.Resources.Time; c != nil && limit > 0 && c.Before >= limit {
		at.key("checkpoint", "before").fail("%s is not less than resources.time, %s, so the signal would come before any work; make it shorter",
			FormatDuration(c.Before), FormatDuration(limit))
	} else if c != nil && c.Signal != "" && limit == 0 && !at.key("resources", "time").given() {
		at.key("checkpoint", "signal").fail("the signal comes before the time limit, and there is none; set resources.time")
	}
}

func unique(list []string) []string {
	seen := map[string]bool{}
	return slices.DeleteFunc(list, func(item string) bool {
		repeated := seen[item]
		seen[item] = true
		return repeated
	})
}

// checkMounts writes each mount as SOURCE:TARGET[:OPTIONS]. Of two with one target, the later is kept.
func (j *Job) checkMounts(at *place) {
	var mounts []string
	byTarget := map[string]int{}
	for _, mount := range j.Mounts {
		parts := strings.Split(mount, ":")
		if len(parts) == 1 || len(parts) == 2 && (parts[1] == "ro" || parts[1] == "rw") {
			parts = slices.Insert(parts, 1, parts[0])
		}
		if len(parts) > 3 || slices.Contains(parts, "") || !path.IsAbs(parts[0]) || !path.IsAbs(parts[1]) || strings.Contains(mount, "\n") {
			at.item(mount).fail("%q is not a mount; write /PATH or /SOURCE:/TARGET, and :ro after it for read-only", mount)
			continue
		}
		mount, target := strings.Join(parts, ":"), path.Clean(parts[1])
		if i, found := byTarget[target]; found {
			mounts[i] = mount
		} else {
			byTarget[target], mounts = len(mounts), append(mounts, mount)
		}
	}
	j.Mounts = mounts
}

func checkEnvName(at *place, name string) {
	if !envName.MatchString(name) {
		// What follows an = may be a secret's value.
		before, _, hasValue := strings.Cut(name, "=")
		if hasValue {
			at.fail("give the name %s alone, without a value", before)
		}
		at.fail("%q is not a variable's name; use letters, digits and _, and no digit first", before)
	}
}

func (j *Job) checkEnv(at *place) {
	for name := range j.Env {
		checkEnvName(at.key("env", name), name)
	}
	for _, name := range j.PassEnv {
		checkEnvName(at.key("pass_env").item(name), name)
	}
	for _, name := range j.Secrets {
		secret := at.key("secrets").item(name)
		checkEnvName(secret, name)
		if _, inEnv := j.Env[name]; inEnv {
			secret.fail("%s is also in env, where its value would be recorded; remove it there", name)
		}
		if slices.Contains(j.PassEnv, name) {
			secret.fail("%s is also in pass_env, where its value would be recorded; remove it there", name)
		}
	}
}

func (j *Job) checkSweep(top *place) {
	s, at := &j.Sweep, top.key("sweep")
	metric := func(at *place, name string) Metric {
		m, found := j.Metrics[name]
		if !found && name != "" && (j.Metrics != nil || !top.key("metrics").given()) {
			at.fail("%q is not under metrics; %s", name, suggest(name, sortedKeys(j.Metrics)))
		}
		return m
	}
	metric(at.key("minimize"), s.Minimize)
	metric(at.key("maximize"), s.Maximize)
	if stop := s.EarlyStop; stop != nil && at.key("early_stop", "metric").given() {
		if metric(at.key("early_stop", "metric"), stop.Metric).Expr != "" {
			at.key("early_stop", "metric").fail("%s is derived, so it has no curve; name a metric that has a pattern", stop.Metric)
		}
	} else if stop != nil && j.Metrics[stop.Metric].Expr != "" {
		at.key("early_stop", "metric").fail("the goal, %s, is derived, so it has no curve; name a metric that has a pattern", stop.Metric)
	}

	budget, cost := at.key("budget", "gpu_hours"), j.Resources.GPUHours(j.Resources.Time)
	switch {
	case s.Budget.GPUHours == 0 && budget.given():
		budget.fail("a budget of 0 would run nothing; remove the key for no budget")
	case s.Budget.GPUHours == 0:
	case j.Resources.Time == 0 && !top.failed[top.node.Get("resources", "time")] && !top.failed[top.node.Get("resources")]:
		budget.fail("a budget needs resources.time, as each trial reserves GPUs × time limit")
	case cost > s.Budget.GPUHours:
		budget.fail("one trial reserves %.4g GPU-hours, more than the whole budget; raise it, or shorten resources.time", cost)
	}
}

func (s *Sweep) check(at *place) {
	hasGoal := at.key("minimize").given() || at.key("maximize").given()
	if s.Minimize != "" && s.Maximize != "" {
		at.key("maximize").fail("a sweep has one goal; remove minimize or maximize")
	}
	if (s.Search == Random || s.Search == TPE) && !at.key("trials").given() {
		at.key("search").fail("%s needs sweep.trials, the number of points to draw", s.Search)
	}
	if s.Search == TPE && !hasGoal {
		at.key("minimize").fail("tpe needs a goal; set minimize or maximize to a metric")
	}
	if s.Target != nil && !hasGoal {
		at.key("target").fail("a target needs a goal; set minimize or maximize to a metric")
	}
	if s.Search == TPE && !at.key("parallel").given() {
		// The search learns only from trials that have ended.
		s.Parallel = min(max(s.Trials/10, 2), 16)
	}
	if stop := s.EarlyStop; stop != nil {
		if stop.Metric = cmp.Or(stop.Metric, s.Goal().Metric); !hasGoal {
			at.key("early_stop").require("metric")
		}
		switch {
		case at.key("early_stop", "maximize").given():
		case stop.Metric == s.Goal().Metric || lessIsBetter.MatchString(stop.Metric):
			stop.Maximize = stop.Metric == s.Maximize
		default:
			at.key("early_stop").fail("is more of %s better, or less? Add `maximize: true` or `maximize: false`", stop.Metric)
		}
	}
}

// lessIsBetter knows the metrics whose direction goes without saying. A wrong guess would stop the best trials.
var lessIsBetter = regexp.MustCompile(`(?i)(^|[^a-z])(loss|err(or)?|perplexity|ppl|time)$`)

func (r *Resources) check(*place) { r.GPUType = strings.ToLower(r.GPUType) }

// fromText leaves the folder as written, for Load to find.
func (c *Code) fromText(text string) { c.Dir = text }

func (c *Code) check(at *place) {
	if !at.node.Is(yamltree.Map) {
		return
	}
	at.require("git", "commit")
	if address, err := url.Parse(c.Git); err == nil && address.User != nil && strings.HasPrefix(address.Scheme, "http") {
		if _, hasPassword := address.User.Password(); hasPassword {
			at.key("git").fail("the URL holds a password, which would be recorded; use a git credential helper or ssh")
		}
	}
	for key, value := range map[string]string{"git": c.Git, "commit": c.Commit} {
		if strings.HasPrefix(value, "-") {
			at.key(key).fail("%q can't start with a dash", value)
		}
	}
}

func (v *EnvValue) fromText(text string) { v.Text = text }

func (v *EnvValue) check(at *place) { v.Expand = at.node.Is(yamltree.Map) && !at.node.Computed }

func (s *Success) check(at *place) {
	for _, pattern := range s.Stderr {
		checkPattern(at.key("stderr").item(pattern), pattern)
	}
	for _, pattern := range s.Stdout {
		checkPattern(at.key("stdout").item(pattern), pattern)
	}
	if s.IgnoreExitCode && !at.key("stderr").given() && !at.key("stdout").given() {
		at.key("ignore_exit_code").fail("every crash would count as a success; add a marker under success.stdout or success.stderr")
	}
}

func (m *Metric) fromText(text string) { m.Pattern = text }

func (m *Metric) check(at *place) {
	at.exactlyOne("pattern", "expr")
	if at.node.Is(yamltree.Map) {
		if at = at.key("pattern"); !at.given() {
			return
		}
	}
	groups := checkPattern(at, m.Pattern)
	if !slices.ContainsFunc(groups, func(name string) bool { return name != "step" }) && at.node != nil {
		at.fail("'%s' has no group for the number; put it in parentheses, as in 'loss=(\\S+)'", m.Pattern)
	}
}

func (r *Rule) check(at *place) {
	at.require("pattern")
	checkPattern(at.key("pattern"), r.Pattern)
}

func (c *Checkpoint) check(at *place) {
	checkPattern(at.key("marker"), c.Marker)
	checkPattern(at.key("stopped"), c.Stopped)
	typed := c.Signal
	c.Signal = strings.TrimPrefix(strings.ToUpper(typed), "SIG")
	switch {
	case typed == "":
		if c.Before > 0 && !at.key("signal").given() {
			at.key("signal").fail("checkpoint.before says when to send a signal; name one, such as USR1")
		}
	case !slices.Contains(signals, c.Signal):
		at.key("signal").fail("%q is not a signal that a job can catch; choose from %s", typed, strings.Join(signals, ", "))
	case c.Before == 0:
		c.Before = 2 * time.Minute
	}
}

// lastPatterns spares each trial of a campaign from parsing the same patterns.
var lastPatterns recent[[]string]

// checkPattern gives the names of a regular expression's groups.
func checkPattern(at *place, pattern string) []string {
	groups, err := lastPatterns.get(pattern, func() ([]string, error) {
		parsed, err := syntax.Parse(pattern, syntax.Perl)
		if err != nil {
			return nil, err
		}
		return parsed.CapNames()[1:], nil
	})
	switch {
	case err != nil:
		at.fail("%v; patterns use RE2's syntax, which has no look-around", err)
	case pattern == "" && at.node.Is(yamltree.Scalar):
		at.fail("an empty pattern would match every line")
	case strings.Contains(pattern, "\b"):
		at.fail(`in double quotes YAML reads \b as a backspace; use single quotes`)
	case strings.Contains(pattern, "\n"):
		at.fail("a pattern must match within one line, but this holds a line break")
	}
	return groups
}
