package jobs

import (
	"encoding/base64"
	"encoding/json"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/trainyard/trainyard/internal/testlab"
	"github.com/trainyard/trainyard/internal/testlab/user"
	"github.com/trainyard/trainyard/run"
)

// hook is a webhook that passes on what it gets.
func hook(t *testing.T) (url string, bodies <-chan string) {
	got := make(chan string, 10)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		got <- string(body)
	}))
	t.Cleanup(server.Close)
	return server.URL, got
}

func TestSecretValueIsNowhere(t *testing.T) {
	const fromShell, fromFile = "shell-4f9a1c77e2", "file-90b3d5e618"
	u, conf := onSlurm(t, true)
	url, notices := hook(t)
	seen, gate := outside(t), outside(t)
	u.Write(u.Config, "clusters: {slurm: {backend: slurm, secrets: {HF_TOKEN: {file: "+u.Write(outside(t), fromFile+"\n")+"}}}}\nnotify: {hook: {webhook: '"+url+"'}}")
	u.Env = append(u.Env, "WANDB_API_KEY="+fromShell)
	u.Write("job.yaml", `
secrets: [WANDB_API_KEY, HF_TOKEN]
notify: [hook]
resources: {tasks: 2}
setup: export COPY=$WANDB_API_KEY
run: |
  echo "$COPY $HF_TOKEN" >`+seen+`
  until [[ -e `+gate+` ]]; do sleep 0.1; done
  echo "RuntimeError: bad key $WANDB_API_KEY" >&2; exit 1`)
	id := u.Start("job.yaml")
	awaitFile(t, seen, fromShell+" "+fromFile)
	job := u.Await(id, "the job", running(1)).Last().BackendID
	places := map[string]string{
		"scontrol":     testlab.SlurmCommand(t, conf, "scontrol", "-d", "show", "job", job),
		"batch script": testlab.SlurmCommand(t, conf, "scontrol", "write", "batch_script", job, "-"),
		"processes":    testlab.SlurmCommand(t, conf, "ps", "axww"),
	}
	u.Write(gate, "")
	contains(t, u.Wait(id, run.Failed).Last().Evidence, "bad key ***")
	places["notice"] = <-notices
	places["sacct"] = testlab.SlurmCommand(t, conf, "sacct", "-P", "-o", "ALL", "-j", job)
	places["history"] = temporal(t, u, "workflow show --detailed -w "+id)
	testlab.Eventually(t, "the handover to be removed", user.Patience, func() bool {
		left, _ := filepath.Glob(filepath.Join(u.Home, "secrets", "*"))
		return len(left) == 0
	})
	u.Run("server", "stop")
	_ = filepath.WalkDir(u.Home, func(path string, _ fs.DirEntry, _ error) error {
		if !strings.HasSuffix(path, "node-0.stderr") { // the job printed it there itself
			places[path] = read(path)
		}
		return nil
	})
	for place, text := range places {
		for _, value := range []string{fromShell, fromFile, base64.StdEncoding.EncodeToString([]byte(fromShell[:15]))} {
			if strings.Contains(text, value) {
				t.Errorf("%s holds a secret", place)
			}
		}
	}
}

func TestNoticesTellOfTheRetryAndTheEndDespiteADeadChannel(t *testing.T) {
	u := local(t)
	url, notices := hook(t)
	u.Write(u.Config, "default_cluster: local\nnotify:\n  hook: {webhook: '"+url+"', on: [retry, end]}\n"+
		"  dead: {webhook: 'http://127.0.0.1:"+strconv.Itoa(testlab.FreePort(t))+"'}")
	u.Write("job.yaml", "notify: [dead, hook]\nretry: {failures: 1, backoff: 1s}\nrun: echo 'it broke' >&2; exit 5")
	u.Expect(1, "run", "job.yaml", "--id", "job")
	events := map[string]int{}
	for range 2 {
		var notice struct {
			Event, Link string
			run.Status
		}
		if err := json.Unmarshal([]byte(<-notices), &notice); err != nil {
			t.Fatal(err)
		}
		events[notice.Event] = len(notice.Attempts)
		equal(t, "evidence", notice.Last().Evidence, "it broke")
		if !strings.HasSuffix(notice.Link, "/workflows/job") {
			t.Errorf("link %q", notice.Link)
		}
	}
	if events["retry"] != 1 || events["end"] != 2 {
		t.Errorf("attempts by event: %v", events)
	}
}
