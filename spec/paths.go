package spec

import (
	"cmp"
	"os"
	"path/filepath"
)

// Home is the folder of the embedded server's state.
func Home() string {
	return userPath("TRAINYARD_HOME", "XDG_STATE_HOME", "~/.local/state", "trainyard")
}

// ConfigPath is where the config is looked for.
func ConfigPath() string {
	return userPath("TRAINYARD_CONFIG", "XDG_CONFIG_HOME", "~/.config", "trainyard/config.yaml")
}

func userPath(variable, folderVariable, folder, name string) string {
	return fromHere(cmp.Or(os.Getenv(variable), filepath.Join(cmp.Or(os.Getenv(folderVariable), folder), name)))
}

func fromHere(path string) string {
	here, _ := os.Getwd() // Without a current folder, a relative path fails where it is used.
	return absolute(here, path)
}
