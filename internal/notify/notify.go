// Package notify tells people and programs about a run: by Slack, email, a webhook or a command.
package notify

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/trainyard/trainyard/internal/secret"
	"github.com/trainyard/trainyard/run"
	"github.com/trainyard/trainyard/spec"
)

const timeout = 30 * time.Second

// ErrPermanent is wrapped by errors that another try would not mend.
var ErrPermanent = errors.New("check the channel in the config")

// Notice is something worth telling. Its text is already redacted.
type Notice struct {
	Event  spec.Event `json:"event"`
	Status run.Status `json:"status"`
	// Link leads to the run in the Temporal UI.
	Link string `json:"link,omitempty"`
	// Detail adds to the status: when the next attempt starts, or what can't be reached.
	Detail string `json:"detail,omitempty"`
}

// Send tries once to deliver a notice. Its errors hold neither the channel's URL nor its password.
func Send(ctx context.Context, channel spec.Channel, getenv func(string) (string, bool), n Notice) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var confidential string
	if source := sourceOf(channel); source != nil {
		var err error
		if confidential, err = secret.Resolve(*source, getenv); err != nil {
			return permanent(err)
		}
	}
	switch {
	case channel.Slack != nil:
		return post(ctx, confidential, n.slack())
	case channel.Webhook != nil:
		return post(ctx, confidential, n.payload())
	case channel.Email != nil:
		return sendMail(ctx, channel.Email, confidential, n)
	case channel.Command != "":
		input, err := json.Marshal(n.payload())
		if err != nil {
			return permanent(err)
		}
		return runCommand(ctx, channel.Command, input)
	}
	return permanent(errors.New("none of slack, webhook, email and command is set"))
}

// EnvNames lists the environment variables that Send reads for a channel.
func EnvNames(channel spec.Channel) []string {
	if source := sourceOf(channel); source != nil && source.Env != "" {
		return []string{source.Env}
	}
	return nil
}

// sourceOf gives the source of a channel's URL or password, if it has one.
func sourceOf(channel spec.Channel) *spec.Source {
	switch {
	case channel.Slack != nil:
		return channel.Slack
	case channel.Webhook != nil:
		return channel.Webhook
	case channel.Email != nil:
		return channel.Email.Password
	}
	return nil
}

func permanent(err error) error { return fmt.Errorf("%w: %w", err, ErrPermanent) }
