package spec

import "unicode/utf8"

// KAG is the `kag` section of a cluster or a job.
type KAG struct {
	URL        string `yaml:"url" help:"The server, for a cluster only; by default $KAG_PROJECT_HOST_ADDR"`
	Project    int64  `yaml:"project" help:"The project's id; by default $KAG_PROJECT_ID"`
	UserNumber string `yaml:"user_number" help:"The user to submit as"`
	Pool       string `yaml:"pool" help:"The pool of machines to run in"`

	Install bool   `yaml:"install" help:"Install the code with pip, before setup"`
	Pip     string `yaml:"pip" default:"pip" help:"The command that installs it"`
	Index   string `yaml:"index" help:"The package index for that install"`
}

func (k *KAG) check(at *place) {
	const longestUser = 32
	checkServer(at.key("url"), k.URL)
	checkServer(at.key("index"), k.Index)
	if utf8.RuneCountInString(k.UserNumber) > longestUser {
		at.key("user_number").fail("the server keeps up to %d characters", longestUser)
	}
}
