package main

import (
	"os"

	"github.com/urfave/cli/v2"

	"github.com/trainyard/trainyard/internal/term"
	"github.com/trainyard/trainyard/internal/verdict"
	"github.com/trainyard/trainyard/run"
	"github.com/trainyard/trainyard/spec"
)

// diagnosis is what `explain --json` prints.
type diagnosis struct {
	Class    run.Class  `json:"class"`
	Action   run.Action `json:"action"`
	Evidence string     `json:"evidence"`
	Reason   string     `json:"reason,omitempty"`
	Advice   string     `json:"advice,omitempty"`
	Node     string     `json:"node,omitempty"`
}

func (s *session) explainCommand() *cli.Command {
	return &cli.Command{
		Name: "explain", Category: watching, ArgsUsage: "LOGFILE", Usage: "diagnose any training log, or - for standard input",
		Flags:  []cli.Flag{jsonFlag(), &cli.StringFlag{Name: "job", Usage: "put the retry.rules of the job `FILE` first"}},
		Action: s.explain,
	}
}

func (s *session) explain(c *cli.Context) (err error) {
	if c.NArg() != 1 {
		return misuse(c, "explain takes one log file")
	}
	var job *spec.Job
	if c.IsSet("job") {
		draft, err := s.Load(c.Context, spec.Options{File: c.String("job")})
		if err != nil {
			return err
		}
		job = draft.Template.Base()
	}
	log := os.Stdin
	if c.Args().First() != "-" {
		if log, err = os.Open(c.Args().First()); err != nil {
			return err
		}
		defer log.Close()
	}
	v, err := verdict.Explain(log, job)
	if err != nil {
		return err
	} else if c.Bool("json") {
		return s.printJSON(diagnosis{v.Class, v.Action, v.Evidence, v.Reason, v.Advice, v.Node})
	}
	s.out.Line("%s: %s", s.out.Paint(term.Bold, string(v.Class)), term.Clean(v.Reason))
	s.out.Field("Evidence", term.Clean(v.Evidence))
	s.out.Field("Node", term.Clean(v.Node))
	s.out.Field("Action", string(v.Action))
	s.out.Field("Try", term.Clean(v.Advice))
	return nil
}
