package clean

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/trainyard/trainyard/internal/runfolder"
	"github.com/trainyard/trainyard/spec"
)

var digest = strings.Repeat("a", 64)

// scene makes a root with one ended run, and then runs bash in its working copy. $code is the snapshot.
func scene(t *testing.T, bash string) (options Options, folder runfolder.Run) {
	t.Helper()
	root := t.TempDir()
	folder = runfolder.Of(root, "job", "nonce")
	template, err := spec.Load(spec.Options{Command: []string{"true"}, Dir: root, ID: "job", Lookup: func(string) (*spec.Cluster, error) {
		return &spec.Cluster{Name: "local", Backend: spec.BackendLocal}, nil
	}})
	if err == nil {
		err = folder.WriteManifest(&runfolder.Manifest{Nonce: "nonce", Template: template, Code: runfolder.Code{Digest: digest}})
	}
	if err != nil {
		t.Fatal(err)
	}
	cmd := exec.Command("bash", "-ec", `mkdir -p "$code/lib" work "$root/live/local.ours"
		echo frozen | tee "$code/a" "$code/b" "$code/lib/c" >"$code.tar.gz"
		cp -RPp "$code/." work; touch work.copied; cd work
		`+bash+`
		find "$root" -exec touch -h -t 202001010000 {} +`)
	cmd.Dir, cmd.Env = string(folder), append(os.Environ(), "root="+root, "code="+filepath.Join(root, "snapshots", digest))
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return Options{
		Roots: []string{root}, Before: time.Now().Add(-time.Hour), Namespace: "ours", Needed: map[string]bool{},
		Ask: func(context.Context, *runfolder.Manifest) (Standing, error) { return Standing{}, nil },
	}, folder
}

func TestWhatStays(t *testing.T) {
	const everything = "a b c SUM.tar.gz a b c"
	for name, c := range map[string]struct {
		bash    string
		written bool
		// between runs after the survey.
		between func(runfolder.Run) error
		// want lists the files left outside the working copy, and then in it.
		want string
	}{
		"nothing of an untouched copy":     {},
		"an edit of the same size":         {bash: "echo FROZEN >a", want: "a"},
		"a file made executable":           {bash: "chmod +x b", want: "b"},
		"a new file":                       {bash: "touch lib/new", want: "new"},
		"all, if the snapshot is gone":     {bash: `rm -r "$code"`, want: "a b c"},
		"what a link leads to":             {bash: `mv lib "$root/data"; ln -s "$root/data" lib`, want: "c"},
		"the same, with written":           {bash: `mv lib "$root/data"; ln -s "$root/data" lib; touch new`, written: true, want: "c"},
		"a copy of what a link leads to":   {bash: `mv "$code/lib" "$root/data"; ln -s "$root/data" "$code/lib"`, want: "c c"},
		"a stranger among the snapshots":   {bash: `touch "$root/snapshots/mine" "$root/snapshots/.tmp-1"`, want: "mine"},
		"a run of another Temporal":        {bash: `mkdir "$root/live/local.theirs"`, written: true, want: everything},
		"a run with an attempt still live": {bash: `echo '{"put":{"id":"job","attempt":1,"nonce":"nonce"}}' >"$root/live/local.ours/index.jsonl"`, want: everything},
		"a run retried since the survey": {want: everything, between: func(folder runfolder.Run) error {
			return os.Chtimes(folder.File(runfolder.ManifestFile), time.Now(), time.Now())
		}},
	} {
		t.Run(name, func(t *testing.T) {
			options, folder := scene(t, c.bash)
			options.Written = c.written
			plan, err := Survey(t.Context(), options)
			if err == nil && c.between != nil {
				err = c.between(folder)
			}
			if err == nil {
				_, err = plan.Apply(t.Context())
			}
			if err != nil {
				t.Fatal(err)
			}
			var outside, inside []string
			err = filepath.Walk(folder.Root(), func(path string, info os.FileInfo, err error) error {
				switch {
				case err != nil || !info.Mode().IsRegular():
				case strings.HasPrefix(path, folder.Job(0).Work()+"/"):
					inside = append(inside, info.Name())
				case !strings.HasPrefix(path, string(folder)) && info.Name() != "index.jsonl":
					outside = append(outside, strings.Replace(info.Name(), digest, "SUM", 1))
				}
				return err
			})
			if got := strings.Join(append(outside, inside...), " "); got != c.want || err != nil {
				t.Errorf("%q is left, want %q (%v)", got, c.want, err)
			}
		})
	}
}
