package spec

import "unicode/utf8"

// KAG is the `kag` section of a cluster or a job.
type KAG struct {
	// URL counts only in the cluster's section. It defaults to the worker's KAG_PROJECT_HOST_ADDR.
	URL string `yaml:"url"`
	// Project defaults to the worker's KAG_PROJECT_ID.
	Project    int64  `yaml:"project"`
	UserNumber string `yaml:"user_number"`
	Pool       string `yaml:"pool"`

	// Install has Pip install the code, from Index if that is set, before `setup`.
	Install bool   `yaml:"install"`
	Pip     string `yaml:"pip" default:"pip"`
	Index   string `yaml:"index"`
}

func (k *KAG) check(at *place) {
	const longestUser = 32
	checkServer(at.key("url"), k.URL)
	checkServer(at.key("index"), k.Index)
	if utf8.RuneCountInString(k.UserNumber) > longestUser {
		at.key("user_number").fail("the server keeps up to %d characters", longestUser)
	}
}
