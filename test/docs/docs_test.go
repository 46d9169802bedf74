// Package docs checks the manual against the real CLI. Its job files run on the labs, with a stand-in for the trainer.
// Its configs name sites that don't exist, so those are loaded, and the command lines that need them are parsed.
package docs

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/trainyard/trainyard/internal/testlab/user"
)

func top(t *testing.T, patterns ...string) (paths []string) {
	for _, pattern := range patterns {
		absolute, _ := filepath.Abs(filepath.Join("..", "..", pattern))
		found, _ := filepath.Glob(absolute)
		if len(found) == 0 {
			t.Fatalf("nothing matches %s", pattern)
		}
		paths = append(paths, found...)
	}
	return paths
}

// matches gives the first group of each match in a file.
func matches(t *testing.T, path, pattern string) (found []string) {
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(string(text), -1) {
		found = append(found, match[1])
	}
	return found
}

func blocks(t *testing.T, path, language string) []string {
	return matches(t, path, "(?s)```"+language+"\n(.*?)```")
}

var command = regexp.MustCompile(`(?m)^(?:go run \./cmd/)?trainyard ([^#|\n]*)`)

func commands(t *testing.T, path string) (lines [][]string) {
	for _, match := range command.FindAllStringSubmatch(strings.Join(blocks(t, path, "sh"), ""), -1) {
		lines = append(lines, strings.Fields(match[1]))
	}
	return lines
}

func TestReadmeCommandsRun(t *testing.T) {
	t.Parallel()
	u := user.New(t)
	u.Write(u.Config, "default_cluster: local")
	if err := os.CopyFS(filepath.Join(u.Dir, "examples", "hello"), os.DirFS(top(t, "examples/hello")[0])); err != nil {
		t.Fatal(err)
	}
	lines := commands(t, top(t, "README.md")[0])
	if len(lines) < 3 {
		t.Fatalf("found only %q", lines)
	}
	for _, args := range lines {
		u.Run(args...)
	}
}

func TestCommandLinesParse(t *testing.T) {
	t.Parallel()
	u := user.New(t)
	for _, page := range top(t, "docs/*.md") {
		for _, args := range commands(t, page) {
			// Help comes only once every flag has been understood, and takes no arguments.
			words := 1 + strings.Count(args[0], "import")
			for i := len(args) - 1; i >= words; i-- {
				if args[i] == "--" {
					args = args[:i]
				} else if !strings.HasPrefix(args[i], "-") && !strings.HasPrefix(args[i-1], "-") {
					args = slices.Delete(args, i, i+1)
				}
			}
			if result := u.Try(append(args, "--help")...); result.Code != 0 {
				t.Errorf("%s: %q: %s", filepath.Base(page), args, result.Stderr)
			}
		}
	}
}

var isConfig = regexp.MustCompile(`(?m)^(clusters:|notify:\n)`)

func TestConfigsAndPresetsInThePagesLoad(t *testing.T) {
	t.Parallel()
	u := user.New(t)
	for _, page := range top(t, "README.md", "docs/*.md") {
		for _, block := range blocks(t, page, "yaml") {
			if isConfig.MatchString(block) {
				u.Write(u.Config, block)
				u.Write("job.yaml", "cluster: local\nrun: 'true'")
			} else if strings.HasPrefix(block, "extends:") {
				u.Write(u.Config, "clusters: {lab: {backend: slurm}}")
				u.Write("job.yaml", block+"run: 'true'\nimage: example.com/trainer:1\nresources: {gpus: 8, gpu_type: h100}")
			} else {
				continue
			}
			if result := u.Try("plan", "job.yaml"); result.Code != 0 {
				t.Errorf("%s:\n%s\n%s", filepath.Base(page), block, result.Stderr)
			}
		}
	}
}

func TestExamplesRender(t *testing.T) {
	t.Parallel()
	for _, file := range top(t, "examples/*/job.yaml", "examples/*/sweep.yaml") {
		u := user.New(t)
		if config := filepath.Join(filepath.Dir(file), "config.yaml"); exists(config) {
			u.Env = append(u.Env, "TRAINYARD_CONFIG="+config)
		} else {
			u.Write(u.Config, "clusters: {lab: {backend: slurm}}")
		}
		if script := u.Run("plan", "--script", file); len(script) < 500 {
			t.Errorf("%s gives only %q", file, script)
		}
	}
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func TestLinksLeadSomewhere(t *testing.T) {
	for _, page := range top(t, "README.md", "docs/*.md") {
		for _, link := range matches(t, page, `\]\(([^):]+)\)`) {
			file, anchor, _ := strings.Cut(link, "#")
			target := page
			if file != "" {
				target = filepath.Join(filepath.Dir(page), file)
			}
			if !exists(target) || anchor != "" && !slices.ContainsFunc(matches(t, target, `(?m)^#+ (.*)`), func(heading string) bool {
				return strings.NewReplacer(" ", "-", "`", "", "'", "", ",", "").Replace(strings.ToLower(heading)) == anchor
			}) {
				t.Errorf("%s links to %s", filepath.Base(page), link)
			}
		}
	}
}
