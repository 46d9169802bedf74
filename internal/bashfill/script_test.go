package bashfill_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"mvdan.cc/sh/v3/syntax"
	"pgregory.net/rapid"

	"github.com/trainyard/trainyard/internal/bashfill"
)

func fill(script string, words ...string) (string, error) {
	literals := strings.Split(script, "@@")
	compiled, err := bashfill.Compile(literals)
	if err != nil {
		return "", err
	}
	return compiled.Fill(slices.Repeat([][]string{words}, len(literals)-1))
}

// bash runs a script, which must leave its folder empty.
func bash(t *testing.T, script string) string {
	t.Helper()
	dir, file := t.TempDir(), filepath.Join(t.TempDir(), "script")
	if err := os.WriteFile(file, []byte("p() { printf %s \"$@\"; }; v=V; a=(x y z)\n"+script), 0o600); err != nil {
		t.Fatal(err)
	}
	cmd := exec.Command("bash", file)
	cmd.Dir, cmd.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "LC_ALL=C.UTF-8"}
	out, err := cmd.CombinedOutput()
	if left, _ := os.ReadDir(dir); err != nil || len(left) > 0 {
		t.Errorf("error %v, files %v, output %.300q", err, left, out)
	}
	return string(out)
}

var pieces = []string{
	"'", `"`, `\`, `\\`, "`", "$", "$(touch ran)", "`touch ran`", "${v}", "$v", "(", ")", "{", "}", "[", "]", "*", "?", "~", "#", "!", "&", ";", "|",
	">", "<", " ", "\t", "\n", "\r", "\\\n", "EOF", "\nEOF\n", "\nEOF)\n", "\n\t", "a", "x=", ",", "..", "/", "-", "7", "007", "é", "\u00a0", `\x41`, `\n`, "%s", "$'", "${{", "}}", "done",
}

func TestValuesArriveByteForByte(t *testing.T) {
	values := append([]string{""}, pieces...)
	text := rapid.SliceOfN(rapid.SampledFrom(pieces), 2, 7)
	for seed := range 25 {
		values = append(values, strings.Join(text.Example(seed), ""))
	}
	for script, want := range map[string]string{
		`p @@`:                          "@@",
		`p a@@b @@@@`:                   "a@@b@@@@",
		`p 'a@@b'`:                      "a@@b",
		`p "a@@b"`:                      "a@@b",
		`p $"a@@b"`:                     "a@@b",
		`p $'\x4@@\t'`:                  "\x04@@\t",
		`p $v@@x "$v@@x"`:               "V@@xV@@x",
		`p $@@ "$@@(" "\$@@" '$@@'`:     "$@@$@@($@@$@@",
		`p "\\@@" '\@@'`:                `\@@\@@`,
		`x=@@; p "$x"`:                  "@@",
		`export x=@@; p "$x"`:           "@@",
		`x=(@@ b); p "${x[0]}"`:         "@@",
		`p @@>&1`:                       "@@",
		`p {a,@@}.`:                     "a.@@.",
		`for w in @@; do p "$w"; done`:  "@@",
		`case "@@" in @@) p yes;; esac`: "yes",
		`[[ "a@@" == a@@ && "a@@" =~ ^a@@$ ]] && p yes`: "yes",
		`cat <<< @@`:                                        "@@\n",
		`cat <(p @@)`:                                       "@@",
		"p a # @@\np b":                                     "ab",
		`p "$(p @@ "@@" '@@' .)"`:                           "@@@@@@.",
		"x=`p @@ \"@@\" '@@' .`; p \"$x\"":                  "@@@@@@.",
		"p \"`p @@ \"@@\" '@@' .`\"":                        "@@@@@@.",
		"x=`y=\\`p @@ .\\`; p \"$y\"`; p \"$x\"":            "@@.",
		`x=${u:-@@}; p "$x" ${u:-@@} ${u:-"@@"} ${u:-'@@'}`: "@@@@@@@@",
		`p "${u:-a@@b}" "${u:-"a@@b"}" "${u:-${w:-@@}}"`:    "a@@ba@@b@@",
		`x=@@.; p "${x#@@}" "${v/V/@@}"`:                    ".@@",
		"cat <<EOF\n@@\n$v@@x\nEOF":                         "@@\nV@@x\n",
		"cat <<'EOF'\n@@\n$v\\@@\nEOF":                      "@@\n$v\\@@\n",
		"cat <<\\EOF | cat\nE@@\nEOF":                       "E@@\n",
		"cat <<-EOF\n\t@@\n\t\tb\n\tEOF":                    "@@\nb\n",
		"cat <<- \"E F\"\n\t@@\tb\n\tE F":                   "@@\tb\n",
		"cat <<A; cat <<'B'\n@@\nA\n@@\nB":                  "@@\n@@\n",
		"cat <<EOF\n$(p @@ \"@@\" .) `p @@ .`\nEOF":         "@@@@. @@.\n",
		"cat <<EOF\n$(p\n)${u:-@@}\nEOF":                    "@@\n",
		"x=$(cat <<'EOF'\n@@.\nEOF\n); p \"$x\"":            "@@.",
		"x=\"$(cat <<EOF\n@@.\nEOF\n)\"; p \"$x\"":          "@@.",
		"f() { cat <<EOF\n@@\nEOF\n}; f":                    "@@\n",
	} {
		t.Run(script, func(t *testing.T) {
			var all strings.Builder
			for _, value := range values {
				filled, err := fill(script, value)
				if err != nil {
					t.Fatalf("%q: %v", value, err)
				}
				fmt.Fprintf(&all, "%s\nprintf '\\0'\n", filled)
			}
			outputs := strings.Split(bash(t, all.String()), "\x00")
			for i, value := range values[:min(len(values), len(outputs))] {
				if want := strings.ReplaceAll(want, "@@", value); outputs[i] != want {
					filled, _ := fill(script, value)
					t.Fatalf("%s\ngot  %q\nwant %q", filled, outputs[i], want)
				}
			}
		})
	}
}

func TestNumbersAndWords(t *testing.T) {
	for _, c := range []struct {
		script string
		words  []string
		want   string
	}{
		{`p $((5-@@)) "$((@@ * 2))"`, []string{"-3"}, "8-6"},
		{`((n = @@ + 1)); let m=@@; p $n $m; [[ @@ -eq 10 ]] && p same`, []string{"010"}, "1110same"},
		{`for ((i = 0; i < @@; i++)); do p $i; done; p {1..@@} ${a[@@]}`, []string{"2"}, "0112z"},
		{`p $$@@ | tr -d 0-9`, []string{"(a)"}, "(a)"},
		{`s=hello; p ${s:@@}`, []string{"-2"}, "lo"},
		{`printf '<%s>' @@ "@@"`, []string{"a b", "c"}, "<a b><c><a b c>"},
		{`printf '<%s>' x @@ y`, nil, "<x><y>"},
		{`@@ 2>/dev/null || p not-found`, []string{"x=1"}, "not-found"},
		{`p @@ "@@" '@@'`, []string{"\x01\x7f"}, "\x01\x7f\x01\x7f\x01\x7f"},
		{"p it’s – '“a”' b\\ c \\\\ \np \\  d", nil, `it’s–“a”b c\ d`},
		{bashfill.Command([]string{"p", "“a", "–b", " -c"}), nil, "“a–b -c"},
		{bashfill.Command([]string{"p", "a b", "", "'$v"}), nil, "a b'$v"},
	} {
		filled, err := fill(c.script, c.words...)
		if got := bash(t, filled); err != nil || got != c.want {
			t.Errorf("%s: got %q, %v; want %q", filled, got, err, c.want)
		}
	}
}

func TestPlacesThatWouldExecuteAValueRefuseIt(t *testing.T) {
	for _, script := range []string{
		`p $((@@))`, `p $[@@]`, `((@@))`, `p $(("@@"))`, `let x=@@`, `[[ @@ -eq 1 ]]`, `[[ 1 -lt "@@" ]]`, `p ${v:@@}`, `p "${a[@@]}"`, `a[@@]=1`, `a=([@@]=1)`,
		`[[ -v @@ ]]`, `p $((${u:-@@}))`, `p "${u:-'@@'}"`, "p \"`p \\\"@@\\\"`\"",
	} {
		var refusal *bashfill.HoleError
		if filled, err := fill(script, "a[$(touch ran)]"); !errors.As(err, &refusal) {
			t.Errorf("%s: got %q, %v", script, filled, err)
		}
	}
}

func TestMistakesHaveTheirLine(t *testing.T) {
	for script, want := range map[string]string{
		"a\nif b; then\nc":            "2: bash syntax: `if` statement must end with `fi`",
		"a\nb\necho 'c":               "3: bash syntax: reached EOF without closing quote",
		"a\nb \\ \n  -c":              "2: a space follows the backslash",
		"a\\\t # why\n  -c":           "1: a space follows the backslash",
		`a \ --b`:                     "1: a backslash stands before a space",
		"a --b=“c d”":                 "1: a curly quote",
		"a\nB=‘c’":                    "2: a curly quote",
		"a –lr 1":                     "1: a word starts with a typographic dash",
		"a\necho \\@@":                "2: a backslash stands before",
		"x=`cat <<EOF\n@@\nEOF\n`":    "2: an expression can't stand here",
		"cat <<E@@\ntext\nE\nmore @@": "1: ",
	} {
		var mistake *bashfill.Error
		if _, err := fill(script, "x"); !errors.As(err, &mistake) || !strings.HasPrefix(fmt.Sprint(mistake.Line, ": ", err), want) {
			t.Errorf("%q: got %#v, want %s", script, err, want)
		}
	}
}

// commands counts the commands in a script, or gives -1 if it is not bash.
func commands(script string) (count int) {
	file, err := syntax.NewParser().Parse(strings.NewReader(script), "")
	if err != nil {
		return -1
	}
	syntax.Walk(file, func(n syntax.Node) bool {
		if _, ok := n.(*syntax.Stmt); ok {
			count++
		}
		return true
	})
	return count
}

// FuzzFill checks that every hole is filled, and that a value full of syntax adds no command.
func FuzzFill(f *testing.F) {
	f.Add("cat <<-E `a @@` \"${x:-@@}\"\n\t$a@@ $(b '@@')\n\tE\n$((@@)) # @@")
	f.Add("a=(@@) b $@@ <<'A' <<B\n@@\nA\n$(c <<C\nd\nC\n)@@\nB\n")
	f.Fuzz(func(t *testing.T, script string) {
		mild, err := fill(script, "a b")
		if err != nil {
			return
		}
		if strings.ContainsFunc(mild, func(r rune) bool { return r >= 0x100000 }) {
			t.Errorf("a hole is left in %q", mild)
		}
		if wild, err := fill(script, "'\";b\n$(c)`d`)} #\\"); err == nil && commands(mild) >= 0 && commands(wild) > commands(mild) {
			t.Errorf("%q has more commands than %q", wild, mild)
		}
	})
}
