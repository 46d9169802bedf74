package jobs

import (
	"strings"
	"testing"

	"github.com/trainyard/trainyard/internal/testlab/user"
)

func TestWhatABackendRulesOutIsRefusedWithoutAServer(t *testing.T) {
	t.Parallel()
	u := user.New(t)
	u.Write(u.Config, `clusters:
  local: {}
  slurm: {}
  kubernetes: {defaults: {image: x}}
  lepton: {defaults: {image: x}, lepton: {node_group: g, token: {file: ~/token}}}
  kag: {defaults: {image: x}}`)
	for job, want := range map[string]string{
		"cluster: local\nimage: x":                                     "runs no containers",
		"cluster: local\nparams: {i: ['', x]}\nimage: ${{ i }}":        "runs no containers",
		"cluster: slurm\nslurm: {sbatch: {array: 1-9}}":                "Trainyard's to set",
		"cluster: kubernetes\ncode: none\nkubernetes: {context: prod}": "the cluster's own section",
		"cluster: kubernetes":                                          "give the cluster a `store`",
		"cluster: lepton\ncode: none\nlepton: {token: {file: other}}":  "the workspace or the token",
		"cluster: kag\ncode: none\nmounts: [/data]":                    "KAG mounts nothing",
	} {
		u.Write("job.yaml", "run: 'true'\n"+job)
		for _, said := range []user.Result{u.Expect(0, "plan", "job.yaml"), u.Expect(0, "plan", "--json", "job.yaml"), u.Expect(2, "run", "job.yaml")} {
			if !strings.Contains(strings.Join(strings.Fields(said.Stderr), " "), want) {
				t.Errorf("%s\ngot %q, want %q", job, said.Stderr, want)
			}
		}
	}
	if said := u.Expect(0, "plan", u.Write("job.yaml", "run: 'true'\ncluster: lepton\ncode: none")); said.Stderr != "" {
		t.Errorf("the cluster's own token is refused: %s", said.Stderr)
	}
	if u.ServerPID() != 0 {
		t.Error("a server was started")
	}
}
