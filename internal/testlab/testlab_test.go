package testlab_test

import (
	"net/http"
	"os"
	"os/exec"
	"testing"

	"github.com/trainyard/trainyard/internal/testlab"
)

func TestFreePortsDiffer(t *testing.T) {
	given := map[int]bool{}
	for range 400 {
		port := testlab.FreePort(t)
		if given[port] {
			t.Fatalf("port %d was given twice", port)
		}
		given[port] = true
	}
}

func TestS3DemandsCredentials(t *testing.T) {
	t.Parallel()
	response, err := http.Get(testlab.S3(t).Endpoint + "/trainyard/ready")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusForbidden {
		t.Errorf("an unsigned request got %s", response.Status)
	}
}

func TestTemporalAnswersAnIsolatedClient(t *testing.T) {
	t.Parallel()
	list := exec.Command(testlab.Program(t, "temporal"), "workflow", "list")
	list.Env = append(append(os.Environ(), testlab.Isolate()...), "TEMPORAL_ADDRESS="+testlab.Temporal(t))
	if out, err := list.CombinedOutput(); err != nil {
		t.Errorf("%v: %s", err, out)
	}
}
