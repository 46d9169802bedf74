// Package browser drives headless Chromium through its DevTools pipe, which opens no port.
package browser

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

// Browser is a Chromium with one tab.
type Browser struct {
	process  *exec.Cmd
	profile  string
	to, from *os.File
	messages *bufio.Reader
	session  string
	// Requests lists the addresses that pages have asked for, and Errors their uncaught exceptions.
	Requests, Errors []string
}

// Start starts the program with a new profile.
func Start(program string) (*Browser, error) {
	profile, profileErr := os.MkdirTemp("", "trainyard-browser-")
	commands, to, commandsErr := os.Pipe()
	from, replies, repliesErr := os.Pipe()
	if err := errors.Join(profileErr, commandsErr, repliesErr); err != nil {
		return nil, err
	}
	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update",
		"--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--remote-debugging-pipe", "--window-size=1280,900", "--user-data-dir=" + profile,
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox") // Chromium refuses to start as root without it
	}
	b := &Browser{process: exec.Command(program, args...), profile: profile, to: to, from: from, messages: bufio.NewReader(from)}
	b.process.ExtraFiles = []*os.File{commands, replies}
	if err := errors.Join(b.process.Start(), commands.Close(), replies.Close()); err != nil {
		return nil, errors.Join(err, os.RemoveAll(profile))
	}
	var tab struct{ TargetID, SessionID string }
	err := b.call("Target.createTarget", `{"url": "about:blank"}`, &tab)
	if err == nil {
		err = b.call("Target.attachToTarget", fmt.Sprintf(`{"targetId": %q, "flatten": true}`, tab.TargetID), &tab)
	}
	b.session = tab.SessionID
	for _, domain := range []string{"Page", "Runtime", "Network"} {
		if err == nil {
			err = b.call(domain+".enable", "{}", &tab)
		}
	}
	if err != nil {
		return nil, errors.Join(err, b.Close())
	}
	return b, nil
}

// Close ends Chromium, which quits when its pipe closes.
func (b *Browser) Close() error {
	return errors.Join(b.to.Close(), b.process.Wait(), b.from.Close(), os.RemoveAll(b.profile))
}

// Open shows a file, and returns once it has been loaded and painted.
func (b *Browser) Open(path string) error {
	path, err := filepath.Abs(path)
	if err != nil {
		return err
	}
	return b.Visit((&url.URL{Scheme: "file", Path: path}).String())
}

// Visit is Open for an address. Only 127.0.0.1 can be reached.
func (b *Browser) Visit(address string) error {
	var result struct{ ErrorText string }
	if err := b.call("Page.navigate", fmt.Sprintf(`{"url": %q}`, address), &result); err != nil {
		return err
	} else if result.ErrorText != "" {
		return fmt.Errorf("%s: %s", address, result.ErrorText)
	}
	// The second frame begins when the first is on the screen.
	return b.Eval(`new Promise((done) => {
		const painted = () => requestAnimationFrame(() => requestAnimationFrame(done));
		document.readyState === "complete" ? painted() : addEventListener("load", painted);
	})`, new(float64))
}

// Eval decodes the value of a JavaScript expression, waiting for it if it is a promise.
func (b *Browser) Eval(expression string, into any) error {
	quoted, _ := json.Marshal(expression) // A string always has a JSON form.
	var reply struct {
		Result           struct{ Value json.RawMessage }
		ExceptionDetails json.RawMessage
	}
	if err := b.call("Runtime.evaluate", fmt.Sprintf(`{"expression": %s, "awaitPromise": true, "returnByValue": true}`, quoted), &reply); err != nil {
		return err
	} else if reply.ExceptionDetails != nil {
		return fmt.Errorf("%s: %s", expression, reply.ExceptionDetails)
	}
	return json.Unmarshal(reply.Result.Value, into)
}

// call sends one command, and notes the events that come before its reply.
func (b *Browser) call(method, params string, result any) error {
	_, err := fmt.Fprintf(b.to, `{"id": 1, "sessionId": %q, "method": %q, "params": %s}`+"\x00", b.session, method, params)
	if err = errors.Join(err, b.from.SetReadDeadline(time.Now().Add(2*time.Minute))); err != nil {
		return err
	}
	for {
		var message struct {
			ID            int
			Method        string
			Result, Error json.RawMessage
			Params        struct {
				Request          struct{ URL string }
				ExceptionDetails json.RawMessage
			}
		}
		data, err := b.messages.ReadBytes(0)
		if err == nil {
			err = json.Unmarshal(data[:len(data)-1], &message)
		}
		switch {
		case err != nil:
			return fmt.Errorf("%s: %w", method, err)
		case message.Error != nil:
			return fmt.Errorf("%s: %s", method, message.Error)
		case message.ID != 0:
			return json.Unmarshal(message.Result, result)
		case message.Method == "Network.requestWillBeSent":
			b.Requests = append(b.Requests, message.Params.Request.URL)
		case message.Method == "Runtime.exceptionThrown":
			b.Errors = append(b.Errors, string(message.Params.ExceptionDetails))
		}
	}
}
