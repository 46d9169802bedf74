package spec

import (
	"encoding/json"
	"reflect"
	"testing"
	"time"

	"github.com/trainyard/trainyard/internal/yamltree"
)

type sampleSection struct {
	Wait    time.Duration   `yaml:"wait" default:"5m"`
	Shared  bool            `yaml:"shared" default:"true"`
	File    string          `yaml:"file" path:"true"`
	Volumes []sampleVolume  `yaml:"volumes"`
	Ports   map[string]int  `yaml:"ports"`
	Absent  *sampleVolume   `yaml:"absent"`
	Pod     json.RawMessage `yaml:"pod"`
}

type sampleVolume struct {
	Size Size   `yaml:"size"`
	Mode string `yaml:"mode" default:"ReadWrite" oneof:"ReadWrite ReadOnly"`
}

func TestABackendSectionNeedsOnlyTags(t *testing.T) {
	tree, _ := yamltree.Parse("f", `{file: kube, volumes: [{size: 1Ki}, {mode: readonly}], ports: {a: "80"}, pod: {n: 1, s: "1", l: [true], gone: null}}`)
	d := decoder{dir: "/etc", pinPaths: true}
	var got sampleSection
	d.root(tree).decode(&got)
	want := sampleSection{
		Wait: 5 * time.Minute, Shared: true, File: "/etc/kube", Volumes: []sampleVolume{{1024, "ReadWrite"}, {0, "ReadOnly"}},
		Ports: map[string]int{"a": 80}, Pod: json.RawMessage(`{"l":[true],"n":1,"s":"1"}`),
	}
	if !reflect.DeepEqual(got, want) || len(d.problems) > 0 || tree.Get("file").Text != want.File {
		t.Errorf("got %+v, %v, and the tree %s", got, d.problems, tree)
	}
}
