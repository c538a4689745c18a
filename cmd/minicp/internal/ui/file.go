package ui

import (
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"html/template"
	"io"
	"slices"

	"github.com/minicp-dev/minicp/controlplane/control"
)

// SavedHistory is the data in a file's page.
type SavedHistory struct {
	Title    string          `json:"title"`
	Timeline Timeline        `json:"timeline"`
	Writes   []control.Write `json:"writes,omitempty"`
}

const filePage = `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{{.Policy}}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{{.History.Title}} · minicp</title>
<style>{{.Style}}</style>
<div id="app"></div>
<script id="history" type="application/json">{{.History}}</script>
<script type="module">{{.Script}}</script>
</html>
`

// WriteFile writes the timeline of some writes as a page that needs no server and no network.
func WriteFile(out io.Writer, title string, writes []control.Write) error {
	script, err := assets.ReadFile("assets/app.js")
	style, styleErr := assets.ReadFile("assets/app.css")
	page, pageErr := template.New("").Parse(filePage)
	if err := errors.Join(err, styleErr, pageErr); err != nil {
		return err
	}
	hash := func(content []byte) string {
		sum := sha256.Sum256(content)
		return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
	}
	writes = slices.DeleteFunc(slices.Clone(writes), control.Write.IsRoutine)
	return page.Execute(out, struct {
		Policy  string
		Style   template.CSS
		Script  template.JS
		History SavedHistory
	}{
		"default-src 'none'; base-uri 'none'; form-action 'none'; script-src " + hash(script) + "; style-src " + hash(style),
		template.CSS(style), template.JS(script), SavedHistory{title, timelineOf(writes), writes},
	})
}
