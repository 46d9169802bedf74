package spec_test

import (
	"testing"

	"github.com/trainyard/trainyard/internal/testlab"
	"github.com/trainyard/trainyard/spec"
)

// optionsOf reads arguments as `trainyard run` does.
func optionsOf(args []string, dir string) spec.Options {
	o := spec.Options{Dir: dir, File: args[0]}
	for i := 1; i < len(args); i++ {
		switch args[i] {
		case "--set":
			o.Set, i = append(o.Set, args[i+1]), i+1
		case "--env":
			o.Env, i = append(o.Env, args[i+1]), i+1
		case "--gpus":
			o.GPUs, i = args[i+1], i+1
		default:
			o.Overrides = append(o.Overrides, args[i])
		}
	}
	return o
}

func TestRerunGivesTheSameJobAlone(t *testing.T) {
	f := files{"job.yaml": `
run: echo ${{ overrides }} ${{ hidden }} ${{ size.extra ?? "none" }} ${{ words(vp) }} ${{ words(size.deep.x) }}
resources: {time: [1h, 2h]}
vars: {hidden: [x, y]}
params:
  text: [1e-4, 007, "007", "null", no, "", "it's", '"q"', "[a]", "a: b #c", "*x", "two\nlines", " é ", "$(id)", "${{ '${{' }}", '${{ lr * 2 }}']
  vp: [null, 2]
  layers: [[1, "a,b", "&c"], {value: {k: v}}]
  size: [{batch: 8, extra: "e f", deep: {x: [1]}}, {batch: 32}]
  lr: {range: [1e-5, 1e-2], log: true}
  fixed: 1
sweep: {search: random, trials: 5}`}
	campaign := f.template(t, spec.Options{
		Nodes: "[1,2]", GPUs: "4", Env: []string{"A=b c"}, Overrides: []string{"fixed=3", "more=[a,b]"}, Set: []string{"vars.late=[1,2]", "sweep.seed=3"},
	})
	for i := range 32 {
		var point spec.Point
		for n, axis := range campaign.Axes() {
			if axis.Range != nil {
				point = append(point, axis.At(float64(i)/32))
			} else {
				point = append(point, float64((i+i/16*n)%axis.Len()))
			}
		}
		want, err := campaign.Resolve(1, point)
		testlab.Must(t, err)
		alone := f.template(t, optionsOf(campaign.Rerun(point)))
		equal(t, alone.IsCampaign(), false)
		got := alone.Base()
		equal(t, []any{got.Run, got.Resources, got.Env}, []any{want.Run, want.Resources, want.Env})
	}
}

func TestRerunIsShort(t *testing.T) {
	grid := files{"job.yaml": "run: x ${{ overrides }}\nparams: {lr: [1e-4, 3e-4], size: [{a: 1, b: x}, {a: 2, b: y}]}"}.template(t, spec.Options{})
	args, _ := grid.Rerun(spec.Point{1, 0})
	equal(t, args, []string{"job.yaml", "lr=3e-4", "size={a: 1, b: x}"})

	command := files{}.template(t, spec.Options{Command: []string{"python", "a b.py"}, GPUs: "2"})
	args, _ = command.Rerun(nil)
	equal(t, args, []string{"--gpus", "2", "--", "python", "a b.py"})
}
