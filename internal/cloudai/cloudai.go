// Package cloudai turns CloudAI's NeMoRun scenarios into job files, and its system files into a config.
package cloudai

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/trainyard/trainyard/internal/yamltree"
)

// Script is CloudAI's training script, which the user puts beside the job files. ScriptSource is its folder in CloudAI.
const (
	Script       = "cloudai_nemorun.py"
	ScriptSource = "src/cloudai/workloads/nemo_run"
)

const configName = "config.yaml"

// Options names CloudAI's files. Only Scenario is required.
type Options struct{ Scenario, TestsDir, System string }

// File is a job file or a config.
type File struct {
	Name string
	Text []byte
	// Notes name what was not carried over as it was. The text has them too.
	Notes []string
}

func (f *File) note(format string, args ...any) {
	f.Notes = append(f.Notes, oneLine(fmt.Sprintf(format, args...)))
}

// Import is a converted scenario.
type Import struct {
	Jobs []File
	// Config is nil without a system file.
	Config *File
	// Skipped names the tests of other workloads.
	Skipped []string
}

// Convert reads a scenario. It writes nothing.
func Convert(o Options) (*Import, error) {
	scenario, err := readTOML(o.Scenario)
	if err != nil {
		return nil, err
	}
	entries := scenario.Get("Tests").AsList()
	if len(entries) == 0 {
		return nil, fmt.Errorf("%s has no [[Tests]]; give a scenario, which CloudAI keeps in test_scenario/", o.Scenario)
	}
	result, system := new(Import), (*node)(nil)
	if o.System != "" {
		if system, err = readTOML(o.System); err != nil {
			return nil, err
		}
		if result.Config, err = convertSystem(newTable(system), filepath.Base(o.System)); err != nil {
			return nil, fmt.Errorf("%s: %w", o.System, err)
		}
	}
	names, err := fileNames(entries)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", o.Scenario, err)
	}
	var tests []*node
	for _, entry := range entries {
		id := textOf(entry.Get("id"))
		test, err := o.define(entry)
		if err != nil {
			return nil, fmt.Errorf("%s: test %s: %w", o.Scenario, id, err)
		}
		if workload := textOf(test.Get("test_template_name")); workload != "NeMoRun" {
			result.Skipped = append(result.Skipped, oneLine(fmt.Sprintf("%s (%s)", id, workload)))
			delete(names, id)
		} else {
			tests = append(tests, test)
		}
	}
	for _, test := range tests {
		id := textOf(test.Get("id"))
		j := &job{Name: names[id], test: newTable(test), scenario: newTable(scenario), system: system, files: names, out: newMap()}
		if err := j.convert(filepath.Base(o.Scenario)); err != nil {
			return nil, fmt.Errorf("%s: test %s: %w", o.Scenario, id, err)
		}
		result.Jobs = append(result.Jobs, j.File)
	}
	if len(result.Jobs) == 0 {
		return nil, fmt.Errorf("%s has no NeMoRun test, only %s", o.Scenario, strings.Join(result.Skipped, ", "))
	}
	return result, nil
}

var notInFileName = regexp.MustCompile(`^[.-]+|[^\pL\pN\pM._-]+`)

// fileNames gives each id a file of its own, even on a disk that ignores case.
func fileNames(entries []*node) (map[string]string, error) {
	names, taken := map[string]string{}, map[string]bool{configName: true}
	for i, entry := range entries {
		id := textOf(entry.Get("id"))
		if id == "" {
			return nil, fmt.Errorf("test %d has no id", i+1)
		} else if names[id] != "" {
			return nil, fmt.Errorf("two tests have the id %s", id)
		}
		stem := notInFileName.ReplaceAllString(id, "_")
		name := stem + ".yaml"
		for n := 2; taken[strings.ToLower(name)]; n++ {
			name = fmt.Sprintf("%s-%d.yaml", stem, n)
		}
		names[id], taken[strings.ToLower(name)] = name, true
	}
	return names, nil
}

// define lays a scenario's entry over the test that it names. Tables merge, and all else is replaced.
func (o Options) define(entry *node) (*node, error) {
	name := textOf(entry.Get("test_name"))
	if inline := entry.Get("test_template_name") != nil; inline == (name != "") {
		return nil, errors.New("give either test_name or test_template_name")
	} else if inline {
		return entry, nil
	}
	dirs := []string{o.TestsDir}
	if here := filepath.Dir(o.Scenario); o.TestsDir == "" {
		dirs = []string{filepath.Join(here, "..", "test"), filepath.Join(here, "..", "tests"), filepath.Join(here, "test"), filepath.Join(here, "tests"), here}
	}
	var unread []error
	for _, dir := range dirs {
		test, problems, err := findTest(dir, name)
		if err != nil {
			return nil, err
		} else if test != nil {
			return yamltree.Merge(test, entry, nil), nil
		}
		unread = append(unread, problems...)
	}
	missing := fmt.Errorf("no test is named %q in %s; give the folder of the tests with --tests-dir", name, cmp.Or(o.TestsDir, dirs[0]))
	return nil, errors.Join(slices.Insert(unread, 0, missing)...)
}

// findTest looks for a test by its name, not its file's. A file that can't be read matters only if the test is not found.
func findTest(dir, name string) (test *node, unread []error, err error) {
	files, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil, nil
	}
	found := ""
	for _, file := range files {
		if !strings.EqualFold(filepath.Ext(file.Name()), ".toml") {
			continue
		}
		switch candidate, err := readTOML(filepath.Join(dir, file.Name())); {
		case err != nil:
			unread = append(unread, err)
		case textOf(candidate.Get("name")) != name || candidate.Get("test_template_name") == nil:
		case test != nil:
			return nil, nil, fmt.Errorf("both %s and %s in %s are named %q", found, file.Name(), dir, name)
		default:
			test, found = candidate, file.Name()
		}
	}
	return test, unread, err
}

// Write puts the files in dir. Unless force is set, it writes none if that would change a file that is there.
func (i *Import) Write(dir string, force bool) error {
	files := i.Jobs
	if i.Config != nil {
		files = append(slices.Clone(files), *i.Config)
	}
	var differing []string
	for _, file := range files {
		old, err := os.ReadFile(filepath.Join(dir, file.Name))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		} else if err == nil && !bytes.Equal(old, file.Text) {
			differing = append(differing, file.Name)
		}
	}
	if differing != nil && !force {
		return fmt.Errorf("%s already has a different %s; nothing was written. Choose another folder, or add --force to overwrite",
			dir, strings.Join(differing, " and "))
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	for _, file := range files {
		if err := os.WriteFile(filepath.Join(dir, file.Name), file.Text, 0o644); err != nil {
			return err
		}
	}
	return nil
}
