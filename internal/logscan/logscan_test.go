package logscan

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// scan feeds a log in chunks of the sizes that next gives, and lists the matches as PATTERN:TEXT.
func scan(t testing.TB, log string, next func() int, patterns ...string) []string {
	t.Helper()
	set, err := Compile(patterns...)
	if err != nil {
		t.Fatal(err)
	}
	var found []string
	visit := func(block Block) {
		set.Find(block, func(m Match) { found = append(found, fmt.Sprintf("%d:%s", m.Pattern, m.Group(0))) })
	}
	var stream Stream
	for rest := []byte(log); len(rest) > 0; {
		n := min(next(), len(rest))
		stream.Feed(rest[:n], visit)
		if rest = rest[n:]; len(stream.partial) >= maxLine {
			t.Fatalf("holds %d bytes", len(stream.partial))
		}
	}
	stream.Peek(visit)
	return found
}

func whole() int { return 1 << 30 }

func TestDecorationChangesNothing(t *testing.T) {
	for name, log := range map[string]string{
		"plain":         "start\nloss: 0.5\nend\n",
		"unterminated":  "start\nloss: 0.5",
		"CRLF":          "start\r\nloss: 0.5\r\nend\r\n",
		"bars":          "\r10%\rloss: 0.5\r20%",
		"colours":       "\x1b[1;31mlo\x1b[0mss\x1b[38;5;12m: 0.5\x1b[m\x1b(B\x1b[K\n",
		"links":         "\x1b]8;;file:///a.py\x1b\\loss\x1b]8;;\x1b\\\x1b]0;title\a: 0.5\n",
		"broken escape": "\x1b]0;never closed\nx\x1b[\nloss: 0.5\x1b",
		"invalid UTF-8": "\xff\xfe\nlo\xc3ss: 0.5\xe2\x96\n",
		"BOM":           "\ufeffloss: 0.5\n",
		"PyTorch":       "[rank12]: loss: 0.5\n",
		"srun":          " 3: [default0]:loss: 0.5\n",
		"mpirun":        "[1,0]<stdout>:loss: 0.5\n",
		"Ray":           "\x1b[36m(Worker pid=12, ip=10.0.0.1)\x1b[0m loss: 0.5\n",
	} {
		for _, chunk := range []int{1, 3, 1000} {
			if got := scan(t, log, func() int { return chunk }, `^loss: \S+$`); !slices.Equal(got, []string{"0:loss: 0.5"}) {
				t.Errorf("%s in chunks of %d: got %q", name, chunk, got)
			}
		}
	}
}

func TestMatchStaysOnOneLine(t *testing.T) {
	if got := scan(t, "trainer.max_steps=100\nmaximum retries reached\n", whole, `max_steps=\d+[\s\S]*reached`); got != nil {
		t.Errorf("got %q", got)
	}
}

func TestEndlessLineLosesAndRepeatsNothing(t *testing.T) {
	for _, filler := range []string{".", "█", ". ", "\x1b[1m."} {
		for _, edge := range []int{maxLine - overlap, maxLine, 2 * (maxLine - overlap)} {
			for at := edge - 24; at < edge+8; at += 3 {
				log := strings.Repeat(filler, at/len(filler)) + "loss=12345;" + strings.Repeat(filler, maxLine/len(filler))
				if got := scan(t, log, whole, `loss=\d+`); !slices.Equal(got, []string{"0:loss=12345"}) {
					t.Fatalf("filler %q, at %d: got %q", filler, at, got)
				}
			}
		}
	}
}

var (
	samplePatterns = []string{`\bloss[:=] *(\S+)`, `(?i)cuda (error: )?out of memory`, `^step \d+`, `a=\d`, `\d+ tokens`, `(done|finished)$`, `é+t`}
	sampleWords    = []string{
		"loss=", "loss: ", "val_loss=", "0.25", "7", " ", " ", "CUDA ", "error: ", "out of memory", "step ", "a=", " tokens", "done", "ét",
		"\n", "\r", "\r\n", "\x1b[31m", "\x1b[", "\x1b]", "\xff", "\xe2\x96", "█", "[rank1]: ",
	}
)

func TestChunkingChangesNothing(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for round := range 60 {
		var log strings.Builder
		for range 1000 {
			log.WriteString(sampleWords[random.IntN(len(sampleWords))])
			if round%10 == 0 && random.IntN(500) == 0 {
				log.WriteString(strings.Repeat("x", random.IntN(2*maxLine)))
			}
		}
		limit := 1 << random.IntN(17)
		want := scan(t, log.String(), whole, samplePatterns...)
		got := scan(t, log.String(), func() int { return 1 + random.IntN(limit) }, samplePatterns...)
		if len(want) == 0 || !slices.Equal(got, want) {
			t.Fatalf("round %d, chunks of up to %d:\n got %q\nwant %q", round, limit, got, want)
		}
	}
}

func TestRequiredLiterals(t *testing.T) {
	for expression, want := range map[string][]string{
		`\btrain_loss[:=] *(\S+)`:  {"train_loss:", "train_loss="},
		`max_steps=\d+. reached`:   {"max_steps="},
		`\d+ tokens/s`:             {" tokens/s"},
		`DUE TO (TIME|PREEMPTION)`: {"DUE TO TIME", "DUE TO PREEMPTION"},
		`saved.*x|stopping`:        {"saved", "stopping"},
		`(?i)done`:                 {"DONE"},
		`finished|\d+`:             nil,
		`(finished)?`:              nil,
	} {
		p, err := compile(expression)
		if err != nil {
			t.Fatal(err)
		}
		var got []string
		for _, l := range p.literals {
			if p.filtered {
				got = append(got, l.text)
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", expression, got, want)
		}
	}
}

func TestBadPatternIsNamed(t *testing.T) {
	if _, err := Compile("fine", "loss=("); err == nil || !strings.Contains(err.Error(), "`loss=(`") {
		t.Errorf("got %v", err)
	}
}

// checkAgainstRegexp compares a Set with running the expression on every line.
func checkAgainstRegexp(t *testing.T, expression, log string, chunk int) {
	re, err := regexp.Compile(expression)
	// The filter folds only ASCII, and the Kelvin sign and the long s fold to k and s.
	if err != nil || len(log) >= maxLine || strings.ContainsAny(string(clean([]byte(log))), "\u212a\u017f") {
		return
	}
	p, _ := compile(expression)
	var want []string
	for line := range strings.FieldsFuncSeq(string(clean([]byte(log))), func(r rune) bool { return r == '\n' }) {
		matches := re.FindAllString(line, -1)
		if _, text := CutRank([]byte(line)); matches == nil && p.anchored {
			matches = re.FindAllString(string(text), -1)
		}
		for _, match := range matches {
			want = append(want, "0:"+match)
		}
	}
	if got := scan(t, log, func() int { return chunk }, expression); !slices.Equal(got, want) {
		t.Fatalf("%q in %q:\n got %q\nwant %q", expression, log, got, want)
	}
}

func TestFilterAgreesWithRegexp(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	pick := func(parts []string, n int) (text string) {
		for range 1 + random.IntN(n) {
			text += parts[random.IntN(len(parts))]
		}
		return text
	}
	atoms := []string{"abab", "ab", "a", "Bc", " ", "(abab|Bc a)", "(ab|)", "(abab.*c|ab +a)", "(abab)+", "(ab)?", "a{2,4}", "[ac]", `\b`, "^", "$", ".*", `\w+`, "|", "(?i)", "é"}
	words := []string{"abab", "ab", "a", "Bc", "bC", "c", " ", "AB", "é", "É", "\n"}
	for range 5000 {
		checkAgainstRegexp(t, pick(atoms, 5), pick(words, 80), 1000)
	}
}

func FuzzFind(f *testing.F) {
	for _, pattern := range samplePatterns {
		f.Add(pattern, strings.Join(sampleWords, ""), uint8(3))
	}
	f.Fuzz(func(t *testing.T, expression, log string, chunk uint8) {
		checkAgainstRegexp(t, expression, log, int(chunk)+1)
	})
}
