package remote

import (
	"archive/tar"
	"path"
	"path/filepath"
	"regexp"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

var (
	interpreter = regexp.MustCompile(`^(python[\d.]*|torchrun|deepspeed|accelerate|bash|sh|source|\.)$`)
	scriptName  = regexp.MustCompile(`^[^-=*?~][^=*?]*\.(py|sh)$`)
)

// missingScript names a script that the commands are sure to run, and that the tree lacks.
// It looks no further than it can tell the current folder.
func (t tree) missingScript(commands string) (missing string) {
	file, err := syntax.NewParser().Parse(strings.NewReader(commands), "")
	if err != nil {
		return ""
	}
	dir, lost := ".", false
	syntax.Walk(file, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.File, *syntax.Stmt:
			return !lost && missing == ""
		case *syntax.BinaryCmd:
			if node.Op != syntax.OrStmt {
				return true
			}
		case *syntax.CallExpr:
			words := literals(node)
			if len(words) == 2 && words[0] == "cd" && words[1] != "" && !path.IsAbs(words[1]) {
				dir = path.Join(dir, words[1])
				lost = t[dir] != tar.TypeDir
				return false
			}
			name := scriptOf(words)
			// A name that came up before may be of a file that the job has made.
			if name != "" && !strings.Contains(commands[:node.Pos().Offset()], path.Base(name)) && t.lacks(path.Join(dir, name)) {
				missing = path.Join(dir, name)
			}
		case nil:
			return false
		}
		lost = lost || changesFolder.MatchString(commands[node.Pos().Offset():node.End().Offset()])
		return false
	})
	return missing
}

var changesFolder = regexp.MustCompile(`(^|[\s;&|{])(cd|pushd|popd)(\s|$)`)

// literals gives a command's words, with "" for those that are not plain text.
func literals(call *syntax.CallExpr) []string {
	words := make([]string, len(call.Args))
	for i, word := range call.Args {
		if text := word.Lit(); !strings.Contains(text, `\`) {
			words[i] = text
		}
	}
	return words
}

// scriptOf gives the relative path of the script that a command runs, if it is plain to see.
func scriptOf(words []string) string {
	for i, word := range words {
		switch {
		case scriptName.MatchString(word):
			if path.IsAbs(word) || i == 0 && !strings.Contains(word, "/") {
				return ""
			}
			return word
		case i == 0 && (word == "" || !interpreter.MatchString(path.Base(word))), word == "-m", word == "-c":
			return ""
		case word == "" && !strings.HasPrefix(words[i-1], "--"):
			return "" // this could be the script, and what follows its arguments
		}
	}
	return ""
}

func (t tree) lacks(name string) bool {
	for dir := path.Dir(name); filepath.IsLocal(dir) && dir != "."; dir = path.Dir(dir) {
		if t[dir] == tar.TypeSymlink {
			return false
		}
	}
	return filepath.IsLocal(name) && t[name] == 0
}
