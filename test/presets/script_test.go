// Package presets tests the presets and the importer through the real CLI.
package presets

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/trainyard/trainyard/internal/testlab/user"
)

var update = flag.Bool("update", false, "rewrite the golden files")

var (
	// particular matches what a preset decides of a batch script, and leaves out what all job scripts share.
	particular = regexp.MustCompile(`(?m)^#SBATCH .*\n|^ty_main=.*\n|(?s:^ty_environment\(\) \{\n.*?^\}\n)|^\tsrun .*\n.*\n`)
	random     = regexp.MustCompile(`(perf[-.])[a-z2-7]{10}|(MASTER_PORT=)\d+`)
)

func TestGoldenScripts(t *testing.T) {
	t.Parallel()
	u := user.New(t)
	u.Write(u.Config, "clusters: {site: {backend: slurm, root: /shared, slurm: {account: research, partition: batch}}}")
	for _, gpu := range []string{"h100", "b200", "gb200"} {
		u.Write("job.yaml", "extends: nemo-perf\ncode: none\nrun: python train.py\nresources: {gpu_type: "+gpu+"}")
		for _, nodes := range []string{"2", "19", "36", "40"} {
			script := u.Run("plan", "--script", "job.yaml", "--id", "perf", "--nodes", nodes)
			got := random.ReplaceAllString(strings.Join(particular.FindAllString(script, -1), ""), "${1}${2}RANDOM")
			golden := testdata(t, fmt.Sprintf("golden/%s-%s.txt", gpu, nodes))
			if *update {
				u.Write(golden, got)
			}
			if want, err := os.ReadFile(golden); err != nil || got != string(want) {
				t.Errorf("%s differs (%v); if that is meant, run with -update\n%s", golden, err, got)
			}
		}
	}
}
