package spec_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/trainyard/trainyard/spec"
)

func TestAllMistakesAtOnce(t *testing.T) {
	_, err := files{"job.yaml": `imgae: x
resources:
  time: 60
  gpu: 8
run: |
  true
  train ${{ lrr }}
setup: |
  true
  if x; then
params: {lr: [1, 2]}
metrics: {loss: '(a'}
notify: [team-slak]
gpus: 8
`}.load(t, spec.Options{})
	refused(t, err, "job.yaml:1: unknown key imgae; did you mean image?", "job.yaml:3: resources.time: 60 is ambiguous", "job.yaml:4: unknown key resources.gpu; did you mean gpus?",
		"job.yaml:7: run: ${{ lrr }}: unknown name lrr; did you mean lr?", "job.yaml:10: setup: bash syntax", "job.yaml:12: metrics.loss: error parsing regexp",
		`job.yaml:13: notify: the config has no channel "team-slak"; did you mean team-slack?`, "job.yaml:14: unknown key gpus; did you mean resources.gpus?")
}

func TestEachMistakeIsSaidOnce(t *testing.T) {
	bomb := "vars:\n  a0: &a0 [x, x]\n"
	doubling := "name: ${{ a40 }}\nvars:\n  a0: xx\n"
	for i := 1; i <= 40; i++ {
		bomb += fmt.Sprintf("  a%d: &a%[1]d [*a%d, *a%[2]d]\n", i, i-1)
		doubling += fmt.Sprintf("  a%d: ${{ a%d + a%[2]d }}\n", i, i-1)
	}
	for text, want := range map[string]string{
		"run: null":                           "run: this key is required",
		"run: [a, b]":                         "run: expected one value, found a list",
		"rnu: x":                              "did you mean run?",
		"run: echo ${{ lr":                    "never closed",
		"wrap: 'nice # low'":                  "can't end in a comment",
		"run: x ${{ }}":                       "empty",
		"run: x ${{ 1 + }}":                   "unexpected token",
		"run: x ${{ nope(1) }}":               "no function nope",
		"run: x ${{ now() }}":                 "no function now",
		"run: x ${{ nil }}":                   "the value is missing",
		"run: x ${{ a-b }}\nparams: {a-b: 1}": `write params["a-b"]`,
		"run: x $((${{ n }}))\nparams: {n: [1, a]}": `"a" stands in bash arithmetic`,
		"name: a\nname: b":                          "job.yaml:2: name is already set on line 1",
		"a: [":                                      "not valid YAML",
		"name: caf\xe9":                             "save the file as UTF-8",
		"env:\n  A: 1\n\tB: 2":                      "use spaces",
		`name: "C:\Users"`:                          "single quotes",
		"name: a\nimage: 'b\nenv: {}\n\n":           "job.yaml:2: not valid YAML",
		"name: a\nimage b\n\nenv: {}":               "job.yaml:2: not valid YAML",
		"name: a\nlinks: [b\n\nenv: {}":             "job.yaml:2: not valid YAML",
		"env:\n  A: 1\n  B: 2\n C: 3":               "job.yaml:4: not valid YAML",
		"params: {lr:0.1}":                          "lr:0.1 is read as a key with no value",
		`name: "\d"`:                                "single quotes",
		"name: a\n---\nname: b":                     "job.yaml:2: a second YAML document",
		"name: !x a":                                "put the value in quotes",
		"vars: &a {b: *a}":                          "past the limit",
		bomb:                                        "past the limit of 1 MiB",
		doubling:                                    "limit of 1 MiB",
		"#" + strings.Repeat("x", 1<<20):            "larger than the limit of 1 MiB",
		"extends: megatrn":                          "did you mean megatron?",
		"extends: ./gone.yaml":                      "job.yaml:1: extends: gone.yaml can't be read: no such file",
		"cluster: h10":                              "did you mean h100?",
		"code: nowhere":                             "is not a folder",
		"code: {git: x}":                            "code.commit: this key is required",
		"code: {git: 'https://a:b@c/d', commit: e}": "holds a password",
		"code: none\nlinks: [data]":                 "a link needs `code` to be a folder",
		"mounts: [data:/data]":                      "is not a mount",
		"image: i\nmounts: ['/a,b']":                "holds a comma",
		"resources: 8":                              "expected a map",
		"resources: {nodes: 0}":                     "0 is too small",
		"resources: {gpus: 1.5}":                    "expected a whole number",
		"resources: {gpus: {a: 1}}":                 "found a map",
		"resources: {memory: 240}":                  "is not a size",
		"resources: {time: '4:00'}\nsweep: {budget: {gpu_hours: 1}}": "4:00 is ambiguous",
		"env: {1A: x}":                                                  "not a variable's name",
		"env: {A: [1, 2]}":                                              "to sweep it",
		"env: {A: \"\\0\"}":                                             "NUL",
		"env: {A: {expand: '$(x'}}":                                     "bash syntax",
		"env: {K: x}\nsecrets: [K]":                                     "also in env",
		"pass_env: [K]\nsecrets: [K]":                                   "also in pass_env",
		"secrets: [K=hunter2]":                                          "give the name K alone",
		"params: {a: []}":                                               "an empty list",
		"params: {a: [1, {b: 2}]}":                                      "mixes maps",
		"params: {a.b: 1, a: {b: 2}}":                                   "a.b is already set",
		"params: {a: 1}\nvars: {a: 2}":                                  "both params and vars",
		"params: {a: ${{ b }}, b: ${{ a }}}":                            "cycle: a → b → a",
		"params: {a: ${{ overrides }}}":                                 "cycle",
		"params: {n: [1, 0], m: ${{ 1 / n }}}":                          "division by zero",
		"params: {n: [1, two]}\nresources: {nodes: ${{ n }}}":           `found "two"`,
		"params: {n: [1, 2]}\nname: a${{ n }}":                          "name: it can't differ between the trials",
		"params: {n: [a, b]}\ncluster: ${{ n }}":                        "cluster: it can't differ",
		"name: ${{ id }}":                                               "the name can't use it",
		"params: {a: {range: [0, 1]}}":                                  "a grid can't cover this range",
		"params: {a: {range: [0, 1], log: true}}":                       "must start above 0",
		"params: {a: {range: [2, 1]}}":                                  "LOW less than HIGH",
		"params: {a: {range: [1, 2], int: true, lg: true}}":             "did you mean log?",
		"params: {tp: 3}\nconstraints: [8 % tp == 0]":                   "job.yaml:2: needs 8 % tp == 0 (tp=3)",
		"params: {tp: 0}\nconstraints: [8 % tp == 0]":                   "division by zero (tp=0)",
		"constraints: [tq > 1]":                                         "unknown name tq",
		"constraints: [{chek: 1 > 0}]":                                  "did you mean check?",
		"success: {stdout: ['(?=x)']}":                                  "no look-around",
		"success: {stdout: [\"\\bx\"]}":                                 "backspace",
		"success: {ignore_exit_code: true}":                             "every crash would count",
		"metrics: {a: 'x'}":                                             "no group for the number",
		"metrics: {a: '(?P<step>x)'}":                                   "no group for the number",
		"metrics: {a: {patern: '(x)'}}":                                 "did you mean pattern?",
		"metrics: {a: {pattern: '(x)', reduce: avg}}":                   "is not allowed",
		"metrics: {a: {expr: b}, b: {expr: a}}":                         "in a cycle",
		"metrics: {loss: '(x)', b: {expr: los * 2}}":                    "did you mean loss?",
		"retry: {failures: -1}":                                         "too small",
		"retry: {rules: [{class: a}]}":                                  "pattern: this key is required",
		"checkpoint: {signal: USR1, before: 2h}\nresources: {time: 1h}": "2h is not less than resources.time, 1h",
		"checkpoint: {signal: KILL}":                                    "not a signal that a job can catch",
		"metrics: {loss: '(x)'}\nsweep: {minimize: los}":                "did you mean loss?",
		"sweep: {search: random}":                                       "needs sweep.trials",
		"sweep: {search: tpe, trials: 5}":                               "tpe needs a goal",
		"sweep: {trials: 100001}":                                       "past the limit of 100000",
		"sweep: {target: 1}":                                            "a target needs a goal",
		"checkpoint: {signal: USR1}":                                    "there is none; set resources.time",
		"metrics: {a: 'a(.)', acc: 'b(.)'}\nsweep: {minimize: a, early_stop: {metric: acc}}": "is more of acc better, or less?",
		"sweep: {early_stop: {}}":                                         "metric: this key is required",
		"sweep: {budget: {gpu_hours: 5}}":                                 "a budget needs resources.time",
		"sweep: {budget: {gpu_hours: 5}}\nresources: {gpus: 8, time: 1h}": "more than the whole budget",
		"slurm: {sbatch: {--mem: 1}}":                                     "without dashes",
	} {
		if !strings.HasPrefix(text, "run:") && text != "rnu: x" {
			text += "\nrun: x"
		}
		t.Run(want, func(t *testing.T) {
			_, err := files{"job.yaml": text}.load(t, spec.Options{})
			refused(t, err, want)
		})
	}
}

func TestABadValueIsFoundInALargeGrid(t *testing.T) {
	_, err := files{"job.yaml": `run: x
resources: {nodes: ${{ n }}}
params: {a: {range: [1, 9], int: true}, b: [1, 2, 3, 4, 5, 6, 7, 8, 9], c: [1, 2, 3, 4, 5, 6, 7, 8, 9], n: [1, 2, 3, 0.5, -1]}
constraints: [b != c, n > 0]`}.load(t, spec.Options{})
	refused(t, err, `expected a whole number, found "0.5"`)
}
