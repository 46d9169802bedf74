package spec

import (
	"embed"
	"fmt"
	"strings"
)

//go:embed presets/*.yaml
var presets embed.FS

// Presets lists the names that `extends` knows.
func Presets() []string {
	entries, _ := presets.ReadDir("presets") // The folder is embedded.
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = strings.TrimSuffix(entry.Name(), ".yaml")
	}
	return names
}

// Preset gives a preset's text, which is a job file.
func Preset(name string) ([]byte, error) {
	text, err := presets.ReadFile("presets/" + name + ".yaml")
	if err != nil {
		return nil, fmt.Errorf("unknown preset %q; %s", name, suggest(name, Presets()))
	}
	return text, nil
}
