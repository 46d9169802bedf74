package secret

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/trainyard/trainyard/spec"
)

func TestFileAsPeopleSaveIt(t *testing.T) {
	path := filepath.Join(t.TempDir(), "token")
	for content, want := range map[string]string{
		"tok":                                 "tok",
		"tok\n\n":                             "tok",
		"\ufefftok\r\n":                       "tok",
		"\xff\xfet\x00o\x00k\x00\r\x00\n\x00": "tok",
		" tok \u00a0\n\n":                     "tok",
		"a b\r\nc\r\n":                        "a b\nc",
		"\n":                                  "",
	} {
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		got, err := Resolve(spec.Source{File: path}, os.LookupEnv)
		if got != want || (err != nil) != (want == "") || err != nil && !strings.Contains(err.Error(), path) {
			t.Errorf("%q: got %q, %v", content, got, err)
		}
	}
}

func TestLookup(t *testing.T) {
	t.Setenv("WORKER_ONLY", "worker's")
	t.Setenv("BOTH", "stale")
	listed := map[string]spec.Source{"A": {Env: "WORKER_ONLY"}, "B": {Env: "BOTH"}, "GONE": {File: "/nonexistent/token"}}
	handover := Handover{Dir: filepath.Join(t.TempDir(), "secrets")}
	if err := handover.Put("../run/1", map[string]string{"BOTH": "fresh", "C": "caf\xe9\n"}); err != nil {
		t.Fatal(err)
	}

	got, err := Lookup([]string{"A", "B", "C"}, listed, handover, "../run/1")
	if want := map[string]string{"A": "worker's", "B": "fresh", "C": "caf\xe9\n"}; err != nil || !maps.Equal(got, want) {
		t.Errorf("got %q, %v", got, err)
	}
	if _, err := Lookup([]string{"C"}, listed, handover, "another run"); err == nil {
		t.Error("a run got another's secret")
	}
	for _, h := range []Handover{handover, {}} {
		_, err := Lookup([]string{"A", "WORKER_ONLY", "GONE"}, listed, h, "../run/1")
		if err == nil || !strings.Contains(err.Error(), "secret WORKER_ONLY") || !strings.Contains(err.Error(), "/nonexistent/token") {
			t.Errorf("%+v: got %v", h, err)
		}
	}
}

func TestHandoverIsPrivateAndRemovable(t *testing.T) {
	handover := Handover{Dir: t.TempDir()}
	if err := os.Chmod(handover.Dir, 0o755); err != nil {
		t.Fatal(err)
	}
	if err := handover.Put("run", map[string]string{"TRAINYARD_TEST_KEY": "value"}); err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]os.FileMode{handover.Dir: 0o700, handover.path("run"): 0o600} {
		if info, err := os.Stat(path); err != nil || info.Mode().Perm() != want {
			t.Errorf("%s: got %v, %v", path, info, err)
		}
	}
	if value, _ := handover.Getenv("run")("TRAINYARD_TEST_KEY"); value != "value" {
		t.Errorf("got %q", value)
	}
	for range 2 {
		if err := handover.Remove("run"); err != nil {
			t.Fatal(err)
		}
	}
	if left, _ := os.ReadDir(handover.Dir); len(left) > 0 {
		t.Errorf("left %v", left)
	}
}

func TestRedactor(t *testing.T) {
	r := NewRedactor("", "abcdef", "defghi", "p@ss word", "{\r\n  \"key\": \"k3y\"\r\n}\r\n", "42")
	for text, want := range map[string]string{
		"nothing {here}":             "nothing {here}",
		"a abcdef b abcdef":          "a *** b ***",
		"-abcdefghi-":                "-***-",
		"https://me:p%40ss+word@hub": "https://me:***@hub",
		`got "key": "k3y" and 42`:    "got *** and ***",
	} {
		if got := r.String(text); got != want {
			t.Errorf("%q: got %q", text, got)
		}
	}
	log := []byte("-abcdefghi-42\n")
	if r.Bytes(log); string(log) != "-*********-**\n" {
		t.Errorf("got %q", log)
	}
	if got := (*Redactor)(nil).String("text"); got != "text" {
		t.Errorf("got %q", got)
	}
}
