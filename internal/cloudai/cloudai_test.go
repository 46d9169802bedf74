package cloudai_test

import (
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
	"mvdan.cc/sh/v3/shell"

	"github.com/trainyard/trainyard/internal/cloudai"
	"github.com/trainyard/trainyard/internal/sweep"
	"github.com/trainyard/trainyard/internal/testlab"
	"github.com/trainyard/trainyard/spec"
)

var update = flag.Bool("update", false, "rewrite the golden files")

var everything = cloudai.Options{Scenario: "testdata/test_scenario/everything.toml", System: "testdata/system/slurm.toml"}

func convert(t *testing.T, o cloudai.Options) *cloudai.Import {
	t.Helper()
	imported, err := cloudai.Convert(o)
	testlab.Must(t, err)
	return imported
}

func TestGoldenFiles(t *testing.T) {
	imported := convert(t, everything)
	if *update {
		testlab.Must(t, imported.Write("testdata/golden", true))
	}
	for _, file := range append(imported.Jobs, *imported.Config) {
		want, err := os.ReadFile(filepath.Join("testdata/golden", file.Name))
		testlab.Must(t, err)
		if string(file.Text) != string(want) {
			t.Errorf("%s differs from its golden file; if that is meant, run with -update\n%s", file.Name, file.Text)
		}
	}
	if len(imported.Jobs) != 3 || !slices.Equal(imported.Skipped, []string{"network (NcclTest)"}) {
		t.Errorf("%d jobs, and skipped %q", len(imported.Jobs), imported.Skipped)
	}
}

func TestImportedJobsMeanTheSame(t *testing.T) {
	dir := t.TempDir()
	testlab.Must(t, convert(t, everything).Write(dir, false))
	config, err := spec.LoadConfig(filepath.Join(dir, "config.yaml"))
	testlab.Must(t, err)
	load := func(name string, points, rejected int, words ...string) *spec.Job {
		t.Helper()
		template, err := spec.Load(spec.Options{File: name, Dir: dir, Config: config})
		testlab.Must(t, err)
		plan, err := sweep.NewPlan(template)
		testlab.Must(t, err)
		if plan.Points != points || plan.Rejected != rejected {
			t.Errorf("%s has %d points, %d rejected; want %d and %d", name, plan.Points, plan.Rejected, points, rejected)
		}
		got, err := shell.Fields(template.Base().Run, nil)
		testlab.Must(t, err)
		for _, word := range words {
			if !slices.Contains(got, word) {
				t.Errorf("%s does not pass %s: %q", name, word, got)
			}
		}
		return template.Base()
	}
	repeated := load("repeated.yaml", 3, 0, "optim.config.lr=1e-4", "optim.config.betas=[0.90,0.95]", "peft.target_modules=['linear_qkv']",
		"note=${{ not an expression }}", "data.num_train_samples=1280", "trainer.num_nodes=2", "trainer.devices=4",
		"log.tensorboard.save_dir=logs", "log.tensorboard.name=default")
	if repeated.Resources.Time != 90*time.Minute || repeated.Env["ORDER"].Text != "scenario" || repeated.Env["NCCL_IB_TIMEOUT"].Text != "020" {
		t.Errorf("resources %+v, env %+v", repeated.Resources, repeated.Env)
	}
	load("pinned_nodes.yaml", 1, 0, "trainer.num_nodes=4", "--dryrun", "model.seed=7")
	load("config-2.yaml", 32, 16, "trainer.callbacks=timing(every=1)")
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	want := convert(t, cloudai.Options{Scenario: everything.Scenario})
	for _, save := range []func(string) (string, error){
		unicode.UTF8BOM.NewEncoder().String, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String,
		func(text string) (string, error) {
			return strings.NewReplacer("\n", "", " = ", "\u00a0=\u00a0").Replace(text), nil
		},
	} {
		dir := t.TempDir()
		for _, name := range []string{"test/base.toml", "test/network.toml", "test_scenario/everything.toml"} {
			data, err := os.ReadFile(filepath.Join("testdata", name))
			testlab.Must(t, err)
			text, err := save(strings.ReplaceAll(string(data), "\n", "\r\n"))
			testlab.Must(t, err)
			testlab.Must(t, os.WriteFile(filepath.Join(dir, filepath.Base(name)), []byte(text), 0o600))
		}
		for i, job := range convert(t, cloudai.Options{Scenario: filepath.Join(dir, "everything.toml")}).Jobs {
			if string(job.Text) != string(want.Jobs[i].Text) {
				t.Errorf("got\n%s\nwant\n%s", job.Text, want.Jobs[i].Text)
			}
		}
	}
}

func TestASystemAsPeopleTypeIt(t *testing.T) {
	system := filepath.Join(t.TempDir(), "system.toml")
	testlab.Must(t, os.WriteFile(system, []byte("name = 'cafe\u0301'\nscheduler = 'SLURM'"), 0o600))
	config := string(convert(t, cloudai.Options{Scenario: everything.Scenario, System: system}).Config.Text)
	if !strings.Contains(config, "cafe\u0301:\n    backend: slurm\n") {
		t.Errorf("got\n%s", config)
	}
}

func TestEditsAreNotOverwritten(t *testing.T) {
	dir, imported := t.TempDir(), convert(t, everything)
	edited := filepath.Join(dir, "config.yaml")
	testlab.Must(t, os.WriteFile(edited, []byte("mine"), 0o600))
	err := imported.Write(dir, false)
	files, _ := os.ReadDir(dir)
	if text, _ := os.ReadFile(edited); err == nil || !strings.Contains(err.Error(), "config.yaml") || string(text) != "mine" || len(files) != 1 {
		t.Fatalf("error %v, with %d files and the config %q", err, len(files), text)
	}
	testlab.Must(t, imported.Write(dir, true))
	testlab.Must(t, imported.Write(dir, false))
}

func TestMistakes(t *testing.T) {
	const small = "[[Tests]]\nid = 'a'\ntest_name = 'small'\n"
	for text, want := range map[string]string{
		"name = 'x'":                                      "has no [[Tests]]",
		"name = 'x'\nid = ?":                              "s.toml:2: not valid TOML",
		small + "id = 'b'":                                "not valid TOML",
		small + "time_limit = “1h”":                       "s.toml:4: not valid TOML: unexpected character '“'; the line has curly quotes",
		small + "'é' = −1":                                "s.toml:4: not valid TOML: unexpected character '−'",
		small + "name = 'caf\xe9'":                        "s.toml:4: not valid TOML: save the file as UTF-8",
		small + small:                                     "two tests have the id a",
		"[[Tests]]\ntest_name = 'small'":                  "test 1 has no id",
		"Tests = [1]":                                     "test 1 has no id",
		"[[Tests]]\nid = 'a'":                             "either test_name or test_template_name",
		"[[Tests]]\nid = 'a'\ntest_name = 'big'":          `no test is named "big" in testdata/test`,
		"[[Tests]]\nid = 'a'\ntest_name = 'all_reduce'":   "no NeMoRun test, only a (NcclTest)",
		small + "num_nodes = 'two'":                       "num_nodes: two",
		small + "time_limit = '60'":                       "time_limit: 60 is ambiguous",
		small + "cmd_args.task = ['pretrain', 'predict']": "cmd_args.task needs one value",
	} {
		scenario := filepath.Join(t.TempDir(), "s.toml")
		testlab.Must(t, os.WriteFile(scenario, []byte(text), 0o600))
		if _, err := cloudai.Convert(cloudai.Options{Scenario: scenario, TestsDir: "testdata/test"}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}
