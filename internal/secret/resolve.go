// Package secret finds the values of secrets, which travel by name, and keeps them out of text.
// No error holds a value.
package secret

import (
	"errors"
	"fmt"
	"strings"

	"github.com/trainyard/trainyard/internal/yamltree"
	"github.com/trainyard/trainyard/spec"
)

// Resolve reads the value that a source points to. An empty value is an error, as a missing one is.
func Resolve(source spec.Source, getenv func(string) (string, bool)) (string, error) {
	switch {
	case source.Env != "":
		if value, _ := getenv(source.Env); value != "" {
			return value, nil
		}
		return "", fmt.Errorf("the environment variable %s is not set, or is empty", source.Env)
	case source.File != "":
		return readFile(source.File)
	case source.Text != "":
		return source.Text, nil
	}
	return "", errors.New("no source is given: write {env: NAME} or {file: PATH}")
}

func readFile(path string) (string, error) {
	text, err := yamltree.ReadText(path)
	if err != nil {
		return "", err
	}
	value := strings.TrimSpace(text)
	if value == "" {
		return "", fmt.Errorf("the file %s is empty", path)
	}
	return value, nil
}

// Lookup gives the value of each name. A name that the cluster lists comes from its source. Any other
// comes only from the handover under key, so that a job file can't read the worker's environment.
func Lookup(names []string, listed map[string]spec.Source, handover Handover, key string) (map[string]string, error) {
	values := make(map[string]string, len(names))
	if len(names) == 0 {
		return values, nil
	}
	handed, err := handover.read(key)
	if err != nil {
		return nil, err
	}
	var problems []string
	for _, name := range names {
		source, isListed := listed[name]
		switch {
		case isListed:
			if values[name], err = Resolve(source, environment(handed)); err != nil {
				problems = append(problems, fmt.Sprintf("secret %s: %v", name, err))
			}
		case handed[name] != "":
			values[name] = handed[name]
		case handover.Dir == "":
			problems = append(problems, fmt.Sprintf("secret %s is not listed: add it to the cluster's `secrets` in the worker's config", name))
		default:
			problems = append(problems, fmt.Sprintf("secret %s is not set: export it before starting the run, or add it to the cluster's `secrets` in the config", name))
		}
	}
	if len(problems) > 0 {
		return nil, errors.New(strings.Join(problems, "; "))
	}
	return values, nil
}
