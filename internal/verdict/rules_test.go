package verdict

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/trainyard/trainyard/run"
	"github.com/trainyard/trainyard/spec"
)

func explain(t *testing.T, log string) Verdict {
	t.Helper()
	v, err := Explain(strings.NewReader(log), nil)
	if err != nil {
		t.Fatal(err)
	}
	return v
}

// disguises are the ways in which the same log reaches us.
var disguises = map[string]func(line string) string{
	"plain":    func(line string) string { return line + "\n" },
	"CRLF":     func(line string) string { return line + "\r\n" },
	"labelled": func(line string) string { return " 3: [rank3]: " + line + "\n" },
	"coloured": func(line string) string {
		return "\x1b[1;35m" + strings.ReplaceAll(line, ":", "\x1b[0m:\x1b[35m") + "\x1b[0m\n"
	},
	"invalid": func(line string) string { return "\xff" + strings.Replace(line, "e", "e\xc3", 1) + "\xe2\x96\n" },
}

func disguised(log string, disguise func(string) string) string {
	var out strings.Builder
	for line := range strings.Lines(log) {
		out.WriteString(disguise(strings.TrimSuffix(line, "\n")))
	}
	return out.String()
}

func TestEachSampleFiresItsRule(t *testing.T) {
	for _, r := range builtin().rules {
		for _, pattern := range r.Match {
			if !slices.ContainsFunc(r.Samples, regexp.MustCompile(pattern).MatchString) {
				t.Errorf("%s: no sample for %s", r.Name, pattern)
			}
		}
		for _, sample := range r.Samples {
			for name, disguise := range disguises {
				found := read(t, &spec.Job{}, logs{{Stderr, 0, disguised("step 1 loss 2.5\n"+sample, disguise)}})
				cause := cmp.Or(found.Scheduler, found.Cause)
				if cause == nil || cause.Name != r.Name || !strings.HasSuffix(cause.Line, sample) {
					t.Errorf("%s, %s: %q gave %+v", r.Name, name, sample, cause)
				}
			}
		}
	}
}

// Each file is named after the class that it must give, or "healthy". Its evidence is on the line that ends with " ←".
func TestWholeLogs(t *testing.T) {
	paths, _ := filepath.Glob("testdata/*.log")
	if len(paths) == 0 {
		t.Fatal("no logs")
	}
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		class, _, _ := strings.Cut(strings.Replace(filepath.Base(path), "healthy", "unknown", 1), ".")
		evidence := strings.TrimSuffix(regexp.MustCompile(`.* ←`).FindString(string(data)), " ←")
		for name, disguise := range disguises {
			v := explain(t, disguised(strings.ReplaceAll(string(data), " ←", ""), disguise))
			if v.Class != run.Class(class) || !strings.HasSuffix(v.Evidence, evidence) || evidence == "" && v.Evidence != "" {
				t.Errorf("%s, %s: got %s: %q", path, name, v.Class, v.Evidence)
			}
		}
	}
}

const (
	oom       = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB.\n"
	ecc       = "RuntimeError: CUDA error: uncorrectable ECC error encountered\n"
	noModule  = "ModuleNotFoundError: No module named 'apex'\n"
	badValue  = "ValueError: shard 7 is empty\n"
	watchdog  = "[Rank 1] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=812)\n"
	traceback = "Traceback (most recent call last):\n  File \"train.py\", line 9, in step\n    loss = model(batch)\n"
	chain     = "\nDuring handling of the above exception, another exception occurred:\n\n"
	step      = "step 12 | loss 2.5\n"
	killed    = "failed (exitcode: -9) local_rank: 3\n"
)

func rank(n, log string) string {
	return disguised(log, func(line string) string { return "[rank" + n + "]: " + line + "\n" })
}

func TestWhichLineIsTheCause(t *testing.T) {
	steps := strings.Repeat(step, 5000)
	for name, c := range map[string]struct{ log, want string }{
		"root before fallout":             {oom + watchdog, oom},
		"root after fallout":              {watchdog + oom, oom},
		"root far before fallout":         {steps + oom + steps + watchdog, oom},
		"root in the middle":              {steps + oom + steps, oom},
		"fallout in the middle":           {steps + watchdog + steps, watchdog},
		"first of two roots":              {oom + "found NaN in local grad norm\n", oom},
		"hardware beats an earlier root":  {oom + ecc, ecc},
		"hardware beats a later error":    {traceback + ecc + traceback + badValue, ecc},
		"exception beats fallout":         {traceback + badValue + watchdog, badValue},
		"another rank steps once more":    {rank("3", traceback+badValue) + step + watchdog, badValue},
		"first rank to raise":             {rank("3", traceback+badValue) + rank("0", traceback+"KeyError: 'x'\n"), badValue},
		"root, then another rank's error": {rank("3", traceback+oom) + rank("0", traceback+badValue), oom},
		"caught import, then root":        {noModule + oom, oom},
		"caught import, then exception":   {traceback + noModule + traceback + badValue, badValue},
		"caught import, then fallout":     {traceback + noModule + step + watchdog, watchdog},
		"caught import, then complaint":   {noModule + "fatal: no dataset\n", ""},
		"caught root, then exception":     {oom + step + badValue, badValue},
		"caught root, quiet, exception":   {traceback + oom + traceback + badValue, badValue},
		"caught root, then import":        {oom + step + noModule, noModule},
		"caught root, then complaint":     {oom + step + "fatal: no dataset\n", ""},
		"excused root, then fallout":      {oom + "Retrying with batch size 16\n" + step + watchdog, watchdog},
		"root as a warning":               {"WARNING: CUDA out of memory, skipping batch\n" + watchdog, watchdog},
		"root in a chain":                 {traceback + oom + chain + traceback + badValue, oom},
		"import in a chain":               {traceback + noModule + chain + traceback + badValue, noModule},
		"last of a plain chain":           {traceback + "KeyError: 'x'\n" + chain + traceback + badValue, badValue},
		"error at exit":                   {traceback + oom + "Exception ignored in: <function f>\n" + traceback + badValue, oom},
		"plain error at exit":             {traceback + badValue + "Exception ignored in: <function f>\n" + traceback + "KeyError: 'x'\n", badValue},
		"launcher kills the rest":         {traceback + badValue + killed, badValue},
		"kill explains fallout":           {watchdog + killed, killed},
		"bar drawn after the error":       {traceback + badValue + "Epoch 3: 10%| 1/10 [00:01, 3.1it/s, loss=2.5]\nwandb: epoch 3\n", badValue},
		"root that gives advice":          {"RuntimeError: CUDA out of memory. Try reducing the batch size.\n", "the batch size."},
		"another rank's warning":          {traceback + noModule + "a.py:1: UserWarning: slow\n", noModule},
		"passing reset":                   {"Connection reset by peer\n" + step, ""},
		"advice after an import error":    {traceback + noModule + "Optional: install it with pip.\n", noModule},
	} {
		got := explain(t, c.log).Evidence
		if want := strings.TrimSpace(c.want); !strings.HasSuffix(got, want) || want == "" && got != "" {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}

func TestExplain(t *testing.T) {
	job := &spec.Job{Retry: spec.Retry{Rules: []spec.Rule{{Pattern: "flaky loader", Class: "data-loader", Action: run.Retry}}}}
	if v, err := Explain(strings.NewReader(oom+"flaky loader\n"), job); err != nil || v.Class != "data-loader" || v.Action != run.Retry {
		t.Errorf("own rule: got %+v, %v", v, err)
	}
	if v := explain(t, "*** JOB 1 ON n1 CANCELLED AT 10:00 DUE TO NODE FAILURE ***\nsrun: error: Node failure on n2\n"); v.Node != "n2" {
		t.Errorf("node failure: got %+v", v)
	}
	utf16 := "\xff\xfe" + strings.Join(strings.Split(oom, ""), "\x00") + "\x00"
	if v := explain(t, utf16); v.Class != run.CUDAOutOfMemory {
		t.Errorf("UTF-16: got %+v", v)
	}
	if v := explain(t, ""); v.Class != run.Unknown || v.Evidence != "" {
		t.Errorf("empty: got %+v", v)
	}
}

func TestManualListsEveryClass(t *testing.T) {
	manual, err := os.ReadFile("../../docs/failures.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, r := range builtin().rules {
		if !strings.Contains(string(manual), "`"+string(r.Class)+"`") {
			t.Errorf("docs/failures.md lacks %s", r.Class)
		}
	}
}
