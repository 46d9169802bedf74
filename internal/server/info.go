// Package server runs Temporal, its UI and the workers in one background process for each home,
// which only its owner can use.
package server

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// Namespace is the Temporal namespace of every run.
const Namespace = "default"

// Options describes a home's server, and the binary that would run it.
type Options struct {
	Home    string
	Version string
	// Built orders binaries: Ensure replaces a server of another version that was built earlier.
	Built time.Time
	// Command is the program and arguments that call Serve. It is given TRAINYARD_HOME.
	Command []string
	// Attributes are the Keyword search attributes to register.
	Attributes []string
}

// Info describes a running server. Its JSON form holds no secret.
type Info struct {
	PID  int    `json:"pid"`
	Host string `json:"host"`
	// Ports lists every TCP port that the server listens on.
	Ports []int `json:"ports"`
	// Address is Temporal's frontend, as HOST:PORT.
	Address string    `json:"address"`
	UI      string    `json:"ui"`
	Version string    `json:"version"`
	Built   time.Time `json:"built"`
	Started time.Time `json:"started"`

	folder folder
	token  string
}

// Env returns the KEY=VALUE entries with which the `temporal` CLI reaches the server.
func (i Info) Env() []string {
	pem := i.folder.path(keyFile)
	return []string{
		"TEMPORAL_ADDRESS=" + i.Address,
		"TEMPORAL_NAMESPACE=" + Namespace,
		"TEMPORAL_TLS=true",
		"TEMPORAL_TLS_CLIENT_CERT_PATH=" + pem,
		"TEMPORAL_TLS_CLIENT_KEY_PATH=" + pem,
		"TEMPORAL_TLS_SERVER_CA_CERT_PATH=" + pem,
	}
}

// Link returns a workflow's page in the UI, or for "" the list, with the token that opens it.
func (i Info) Link(workflowID string) string {
	return i.PlainLink(workflowID) + "?" + tokenParam + "=" + i.token
}

// PlainLink is Link without the token. It works in a browser that has opened a Link since the server started.
func (i Info) PlainLink(workflowID string) string {
	list := i.UI + "/namespaces/" + Namespace + "/workflows"
	if workflowID == "" {
		return list
	}
	return list + "/" + url.PathEscape(workflowID)
}

// Reload passes a request to the server's work, and returns its answer.
func (i Info) Reload(ctx context.Context) error { return i.call(ctx, reloadPath) }

// control has no proxy, which would see the token.
var control = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}

func (i Info) call(ctx context.Context, path string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, i.UI+path, nil)
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+i.token)
	response, err := control.Do(request)
	if err != nil {
		return fmt.Errorf("reach the server: %w", err)
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode == http.StatusNoContent {
		return nil
	}
	answer, err := io.ReadAll(response.Body)
	return errors.Join(errors.New(strings.TrimSpace(string(answer))), err)
}
