package jobs

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/trainyard/trainyard/internal/testlab"
	"github.com/trainyard/trainyard/run"
)

func TestInputPastEachLimitIsRefusedUnderAMemoryCap(t *testing.T) {
	u := local(t)
	bomb := "run: x\nvars:\n  a0: &a0 {value: [x, x, x, x, x, x, x, x, x, x]}\n"
	grid := "run: x\nparams:\n"
	for i := 1; i <= 20; i++ {
		bomb += fmt.Sprintf("  a%d: &a%[1]d {value: [%s]}\n", i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 10))
		grid += fmt.Sprintf("  p%d: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]\n", i)
		u.Write(fmt.Sprintf("deep%d.yaml", i), fmt.Sprintf("run: x\nextends: [./deep%d.yaml]", i+1))
	}
	if out, err := exec.Command("truncate", "-s", "5G", u.Write("huge.yaml", ""), u.Write("code/weights.bin", "")).CombinedOutput(); err != nil {
		t.Fatal(err, string(out))
	}
	for file, want := range map[string]string{
		"huge.yaml":                "1 MiB",
		u.Write("bomb.yaml", bomb): "1 MiB",
		"deep1.yaml":               "16",
		u.Write("grid.yaml", grid): "1,000,000",
		u.Write("trials.yaml", "run: x\nparams: {n: {range: [0, 100000], int: true}}"): "100,000",
		u.Write("code/job.yaml", "run: x"):                                             "weights.bin",
	} {
		if want == "weights.bin" {
			u.Run("server", "start") // outside the cap
		}
		cmd := exec.Command(testlab.Program(t, "prlimit"), "--data=500000000", u.Binary, "run", file)
		cmd.Dir, cmd.Env = u.Dir, u.Env
		out, _ := cmd.CombinedOutput()
		equal(t, file, cmd.ProcessState.ExitCode(), 2)
		contains(t, string(out), want)
	}
}

func TestSweptResourcesAreNotShownAsOneSize(t *testing.T) {
	u := local(t)
	contains(t, u.Run("plan", u.Write("job.yaml", "run: x\nresources: {gpus: [8, 1]}")), "2 trials of varying size")
}

func TestOneCampaignGivesTheSameResultsEverywhere(t *testing.T) {
	u, _ := onSlurm(t, false)
	lab := testlab.Kubernetes(t)
	root, claim := lab.Volume(t)
	u.Write(u.Config, fmt.Sprintf("clusters: {k8s: {backend: kubernetes, root: %q, defaults: {image: %q}, kubernetes: {kubeconfig: %q, volumes: {%[1]q: %[4]s}}}}",
		root, lab.Image, lab.Kubeconfig, claim))
	u.Write("train.sh", `echo "loss 0.$(($1 * 7 % 10))"; (($1 == 2)) || { echo finished >&2; exit 0; }; exit 1`)
	u.Write("job.yaml", "params: {n: [1, 2, 3]}\nrun: bash train.sh ${{ n }}\nsuccess: {stderr: [finished]}\nmetrics: {loss: 'loss (.*)'}\nsweep: {minimize: loss}")
	for _, cluster := range []string{"local", "slurm", "k8s"} {
		u.Expect(1, "run", "job.yaml", "--cluster", cluster, "--id", cluster)
		var trials []run.Status
		u.JSON(&trials, "results", cluster, "--format", "json")
		got := ""
		for _, trial := range trials {
			got += fmt.Sprintf("%s %s %s; ", trial.Params["n"], trial.State, trial.Metrics["loss"])
		}
		equal(t, cluster, got, "3 succeeded 0.1; 1 succeeded 0.7; 2 failed 0.4; ")
	}
}
