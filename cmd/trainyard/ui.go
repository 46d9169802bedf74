package main

import (
	"errors"
	"net/url"
	"os"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/trainyard/trainyard/run"
	"github.com/trainyard/trainyard/starter"
)

func (s *session) uiCommand() *cli.Command {
	return &cli.Command{
		Name: "ui", Category: watching, ArgsUsage: "[ID]", Usage: "print the link to the Temporal UI, and how to reach it over ssh",
		Action: func(c *cli.Context) error {
			id := run.ID(c.Args().First())
			_, err := s.Book(c.Context)
			if err == nil && id != "" {
				_, err = s.Status(c.Context, id)
			}
			if err != nil {
				return err
			}
			link, err := url.Parse(s.Link(id))
			if err != nil || link.Host == "" {
				return errors.New("set `ui` in the config to the address of your team's Temporal UI")
			}
			if query := link.Query(); id == "" {
				query.Set("query", starter.TopLevel) // trials would swamp the list
				link.RawQuery = strings.ReplaceAll(query.Encode(), "+", "%20")
			}
			s.out.Line("%s", link)
			if host, err := os.Hostname(); err == nil && s.Embedded() {
				s.err.Line("\nFrom another machine, first run:\n  ssh -N -L %s:%s %s", link.Port(), link.Host, host)
			}
			return nil
		},
	}
}
