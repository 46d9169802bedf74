// Package report writes a run as one HTML file that needs no network.
package report

import (
	"cmp"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"encoding/json"
	"html/template"
	"io"
	"strings"
	"time"

	"github.com/trainyard/trainyard/run"
)

// Report is all that the page shows.
type Report struct {
	Status run.Status
	// Trials is ranked. A lone job is its own only trial.
	Trials []run.Status
	Rerun  Rerun
	// Curves may lack any trial, and NoCurves says why if they could not be read.
	Curves   map[run.ID]Curves
	NoCurves string
	Written  time.Time
	// Home is shown as ~ in paths.
	Home string
}

// Rerun tells how to start the featured trial again.
type Rerun struct {
	Command, Dir string
	// Commit is the one that the code was frozen at, and Dirty means that it had changes.
	Commit string
	Dirty  bool
}

// Featured is the best trial or the lone job. It is nil for a campaign that has no best.
func (r *Report) Featured() *run.Status {
	if len(r.Trials) > 0 && (r.Status.Kind == run.KindJob || r.Status.Goal.Beats(&r.Trials[0], nil)) {
		return &r.Trials[0]
	}
	return nil
}

var (
	//go:embed page.html
	pageHTML string
	//go:embed page.css
	pageCSS string
	//go:embed chart.js
	chartJS string
	//go:embed page.js
	pageJS string
)

// Write writes the page. Whatever a run holds reaches it as JSON, which the script shows only as text.
func (r *Report) Write(w io.Writer) error {
	page, err := template.New("page").Parse(pageHTML)
	if err != nil {
		return err
	}
	data, err := json.Marshal(r.data()) // It escapes <, so that no text can end its element.
	if err != nil {
		return err
	}
	script := chartJS + pageJS
	digest := sha256.Sum256([]byte(script))
	return page.Execute(w, struct {
		Title, Digest string
		Style         template.CSS
		Data, Script  template.JS
	}{
		cmp.Or(r.Status.Name, string(r.Status.ID)), base64.StdEncoding.EncodeToString(digest[:]),
		template.CSS(pageCSS), template.JS(data), template.JS(script),
	})
}

func (r *Report) short(path string) string {
	if rest, within := strings.CutPrefix(path+"/", r.Home+"/"); within && r.Home != "" {
		return strings.TrimSuffix("~/"+rest, "/")
	}
	return path
}
