package notify

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/trainyard/trainyard/internal/secret"
)

// client follows no redirect: most turn a POST into a GET, which would lose the notice and report success.
var client = &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}

// errorCode is the form of Slack's answers, such as channel_is_archived. Other bodies may echo the URL.
var errorCode = regexp.MustCompile(`^[a-z]+(_[a-z]+)+$`)

func post(ctx context.Context, address string, message any) error {
	body, err := json.Marshal(message)
	if err != nil {
		return permanent(err)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, strings.TrimSpace(address), bytes.NewReader(body))
	if err != nil || request.URL.Host == "" || request.URL.Scheme != "http" && request.URL.Scheme != "https" {
		return permanent(errors.New("the URL is not of the form https://HOST/PATH"))
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("User-Agent", "trainyard")
	response, err := client.Do(request)
	if err != nil {
		if withURL, ok := errors.AsType[*url.Error](err); ok {
			err = withURL.Err
		}
		// Some services put the token in the host's name.
		return errors.New(secret.NewRedactor(request.URL.Hostname(), address).String("post the notice: " + err.Error()))
	}
	defer func() { _ = response.Body.Close() }()

	status := response.StatusCode
	if status/100 == 2 {
		return nil
	}
	err = fmt.Errorf("the server answered %d %s", status, http.StatusText(status))
	if answer, _ := io.ReadAll(io.LimitReader(response.Body, 64)); errorCode.Match(answer) && !strings.Contains(address, string(answer)) {
		err = fmt.Errorf("%w (%s)", err, answer)
	}
	if status >= 500 || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout {
		return err
	}
	return permanent(err)
}
