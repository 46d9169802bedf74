package notify

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"mime/quotedprintable"
	"net"
	"net/http"
	"net/http/httptest"
	"net/mail"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/trainyard/trainyard/internal/testlab"
	"github.com/trainyard/trainyard/run"
	"github.com/trainyard/trainyard/spec"
)

var failed = Notice{Event: spec.EventEnd, Link: "http://127.0.0.1:1/ui/modèle-1", Status: run.Status{
	ID: "modèle-1", Kind: run.KindJob, State: run.Failed, Class: run.CUDAOutOfMemory, Reason: "a GPU ran out of memory",
	Attempts: []run.Attempt{{Number: 1, State: run.Failed, Class: run.CUDAOutOfMemory, Evidence: "<!channel> *CUDA* & $(id)\r\nBcc: x@example.com"}},
}}

func noEnv(string) (string, bool) { return "", false }

// receive sends a notice to a server that answers with a status, and gives the body that arrived.
func receive(t *testing.T, channel func(*spec.Source) spec.Channel, status int) (body []byte, err error) {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodPost || r.Header.Get("Content-Type") != "application/json" {
			t.Errorf("got %s with %v", r.Method, r.Header)
		}
		body, _ = io.ReadAll(r.Body)
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(status)
		_, _ = io.WriteString(w, r.URL.Path)
	}))
	c := channel(&spec.Source{Env: "HOOK"})
	if names := EnvNames(c); !slices.Equal(names, []string{"HOOK"}) {
		t.Errorf("reads %v", names)
	}
	err = Send(t.Context(), c, func(string) (string, bool) { return server.URL + "/t0ken\n", true }, failed)
	server.Close()
	return body, err
}

func webhook(s *spec.Source) spec.Channel { return spec.Channel{Webhook: s} }

func checkPayload(t *testing.T, body []byte, err error) {
	t.Helper()
	var got payload
	if err = errors.Join(err, json.Unmarshal(body, &got)); err != nil {
		t.Fatal(err)
	}
	if got.Event != spec.EventEnd || got.Link != failed.Link || got.ID != failed.Status.ID || got.Last().Evidence != failed.Status.Last().Evidence {
		t.Errorf("got %s", body)
	}
}

func TestWebhook(t *testing.T) {
	body, err := receive(t, webhook, http.StatusNoContent)
	checkPayload(t, body, err)
}

func TestSlackKeepsTextAsText(t *testing.T) {
	body, err := receive(t, func(s *spec.Source) spec.Channel { return spec.Channel{Slack: s} }, http.StatusOK)
	got := slackMessage{Markdown: true}
	if err = errors.Join(err, json.Unmarshal(body, &got)); err != nil {
		t.Fatal(err)
	}
	want := "modèle-1 failed (cuda-oom)\nCause: a GPU ran out of memory\nEvidence: &lt;!channel&gt; *CUDA* &amp; $(id) Bcc: x@example.com\nAttempt: 1\n" + failed.Link + "\n"
	if got.Text != want || got.Markdown {
		t.Errorf("got %+v", got)
	}
}

func TestErrorsHideTheURL(t *testing.T) {
	check := func(name any, err error, permanent bool) {
		if err == nil || errors.Is(err, ErrPermanent) != permanent || strings.Contains(err.Error(), "t0ken") {
			t.Errorf("%v: got %v", name, err)
		}
	}
	for status, permanent := range map[int]bool{302: true, 403: true, 404: true, 429: false, 503: false} {
		_, err := receive(t, webhook, status)
		check(status, err, permanent)
	}
	for address, permanent := range map[string]bool{
		fmt.Sprintf("http://127.0.0.1:%d/t0ken", testlab.FreePort(t)): false, "http://[/t0ken": true, "hooks/t0ken": true,
	} {
		check(address, Send(t.Context(), webhook(&spec.Source{Text: address}), noEnv, failed), permanent)
	}
	check("unset", Send(t.Context(), webhook(&spec.Source{Env: "HOOK"}), noEnv, failed), true)
	check("exit 1", Send(t.Context(), spec.Channel{Command: "echo t0ken >&2; false"}, noEnv, failed), false)
	check("no command", Send(t.Context(), spec.Channel{Command: "/nonexistent/t0ken"}, noEnv, failed), true)
}

func TestCommand(t *testing.T) {
	path := filepath.Join(t.TempDir(), "notice")
	err := Send(t.Context(), spec.Channel{Command: fmt.Sprintf("cat > %q", path)}, noEnv, failed)
	body, _ := os.ReadFile(path)
	checkPayload(t, body, err)

	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if err := Send(ctx, spec.Channel{Command: "sleep 600 | cat"}, noEnv, failed); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("a command that hangs: got %v", err)
	}
}

func TestDigestAndRetry(t *testing.T) {
	campaign := Notice{Event: spec.EventEnd, Status: run.Status{
		ID: "lr", Kind: run.KindCampaign, State: run.Failed, Counts: &run.Counts{Total: 54, Succeeded: 40, Failed: 2, Rejected: 12},
		Best:     &run.Status{ID: "lr/7", Metrics: run.Metrics{"loss": 2.1}, Params: map[string]string{"lr": "1e-4", "tp": "2"}},
		Failures: []run.Failure{{ID: "lr/9", Class: run.Diverged, Reason: "training diverged"}},
	}}
	want := "Trials: 40 succeeded, 2 failed, 12 rejected\nBest: lr/7 loss=2.1\nIts params: lr=1e-4 tp=2\nFailed: lr/9 (diverged) training diverged\n"
	if got := campaign.body(); got != want {
		t.Errorf("got %q", got)
	}
	retry := Notice{Event: spec.EventRetry, Status: run.Status{ID: "a", State: run.Pending, Reason: "waiting to retry", Attempts: []run.Attempt{
		{Number: 1, State: run.Failed, Class: run.GPUFault, Reason: "a GPU failed", Evidence: "ECC"}, {Number: 2, State: run.Pending},
	}}}
	if title, body := retry.title(), retry.body(); title != "a is being retried (gpu-fault)" || body != "Cause: a GPU failed\nEvidence: ECC\nAttempt: 1\n" {
		t.Errorf("got %q and %q", title, body)
	}
}

// mailServer starts aiosmtpd, which delivers to a maildir.
func mailServer(t *testing.T, options ...string) (address, inbox string) {
	t.Helper()
	address, maildir := fmt.Sprintf("127.0.0.1:%d", testlab.FreePort(t)), filepath.Join(t.TempDir(), "mail")
	options = append(options, "--nosetuid", "--listen", address, "--class", "aiosmtpd.handlers.Mailbox", maildir)
	server := exec.CommandContext(t.Context(), testlab.Program(t, "aiosmtpd"), options...)
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = server.Wait() })
	testlab.Eventually(t, "the mail server", time.Minute, func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
	return address, filepath.Join(maildir, "new")
}

func TestEmail(t *testing.T) {
	address, inbox := mailServer(t, "--size", "4000")
	email := &spec.Email{Server: address, From: "Trainyard <runs@example.com>", To: []string{"a@example.com", "b@example.com"}}
	if err := Send(t.Context(), spec.Channel{Email: email}, noEnv, failed); err != nil {
		t.Fatal(err)
	}
	paths, _ := filepath.Glob(filepath.Join(inbox, "*"))
	if len(paths) != 1 {
		t.Fatalf("got %v", paths)
	}
	data, _ := os.ReadFile(paths[0])
	message, err := mail.ReadMessage(strings.NewReader(string(data)))
	if err != nil {
		t.Fatal(err)
	}
	subject, _ := new(mime.WordDecoder).DecodeHeader(message.Header.Get("Subject"))
	body, _ := io.ReadAll(quotedprintable.NewReader(message.Body))
	if subject != "[trainyard] modèle-1 failed (cuda-oom)" || message.Header.Get("X-RcptTo") != "a@example.com, b@example.com" ||
		strings.TrimSpace(string(body)) != strings.TrimSpace(failed.body()) {
		t.Errorf("got %s", data)
	}

	tooLarge := Notice{Link: strings.Repeat("x", 8000)}
	if err := Send(t.Context(), spec.Channel{Email: email}, noEnv, tooLarge); !errors.Is(err, ErrPermanent) {
		t.Errorf("a refused message: got %v", err)
	}
	email.User, email.Password = "me", &spec.Source{Text: "t0ken"}
	if err := Send(t.Context(), spec.Channel{Email: email}, noEnv, failed); err == nil || strings.Contains(err.Error(), "t0ken") {
		t.Errorf("a refused login: got %v", err)
	}
	email.Server = fmt.Sprintf("127.0.0.1:%d", testlab.FreePort(t))
	if err := Send(t.Context(), spec.Channel{Email: email}, noEnv, failed); err == nil || errors.Is(err, ErrPermanent) {
		t.Errorf("no server: got %v", err)
	}
}

func TestPasswordNeedsTLSOffThisMachine(t *testing.T) {
	client, err := mailClient(&spec.Email{Server: "mail.example.com:587", User: "me"}, "t0ken")
	if err != nil || client.TLSPolicy() != "TLSMandatory" || client.ServerAddr() != "mail.example.com:587" {
		t.Errorf("got %v, %v", client, err)
	}
}
