//go:build linux

package team

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/trainyard/trainyard/internal/testlab"
	"github.com/trainyard/trainyard/internal/testlab/user"
	"github.com/trainyard/trainyard/spec"
)

const top = "../../"

func TestComposeFile(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	output(t, exec.Command("cp", "-R", top+"docker-compose.yml", top+"deploy", dir))
	config := func() *exec.Cmd {
		cmd := exec.Command(testlab.Program(t, "docker-compose"), "config", "--format=json")
		cmd.Dir, cmd.Env = dir, []string{"HOME=" + dir}
		return cmd
	}
	if out, err := config().CombinedOutput(); err == nil || !strings.Contains(string(out), "make-env.sh") {
		t.Errorf("with no passwords: %v\n%s", err, out)
	}
	output(t, exec.Command(filepath.Join(dir, "deploy/compose/make-env.sh")))
	var project struct {
		Services map[string]struct {
			Image, Restart string
			Healthcheck    *struct{}
			Ports          []struct {
				HostIP string `json:"host_ip"`
			}
		}
	}
	testlab.Must(t, json.Unmarshal([]byte(output(t, config())), &project))
	for name, service := range project.Services {
		if name != "worker" && !regexp.MustCompile(`:\d+\.\d+`).MatchString(service.Image) {
			t.Errorf("%s: the image %q is not pinned", name, service.Image)
		}
		if service.Restart != "" && service.Healthcheck == nil {
			t.Errorf("%s has no health check", name)
		}
		for _, port := range service.Ports {
			if port.HostIP != "127.0.0.1" {
				t.Errorf("%s has a port on %q", name, port.HostIP)
			}
		}
	}
	for service, module := range map[string]string{"temporal": "go.temporal.io/server", "schema": "go.temporal.io/server", "ui": "ui-server/v2"} {
		_, version, _ := strings.Cut(project.Services[service].Image, ":")
		if !strings.Contains(read(top+"go.mod"), module+" v"+version+"\n") {
			t.Errorf("%s has the version %q, which is not that of %s in go.mod", service, version, module)
		}
	}
}

func TestSystemdUnits(t *testing.T) {
	t.Parallel()
	binary, err := user.Binary()
	testlab.Must(t, err)
	for _, name := range []string{"trainyard-worker@.service", "trainyard-server.service"} {
		// systemd wants the program to be installed.
		unit := regexp.MustCompile(`[^=\s]*/bin/trainyard`).ReplaceAllString(read(top+"deploy/systemd/"+name), binary)
		path := filepath.Join(t.TempDir(), name)
		testlab.Must(t, os.WriteFile(path, []byte(unit), 0o644))
		if out := output(t, exec.Command(testlab.Program(t, "systemd-analyze"), "verify", path)); strings.Contains(out, "trainyard") {
			t.Errorf("%s:\n%s", name, out)
		}
	}
}

func TestKubernetesManifest(t *testing.T) {
	t.Parallel()
	lab := testlab.Kubernetes(t)
	lab.Kubectl(t, "label", "namespace", lab.Namespace, "pod-security.kubernetes.io/warn=restricted")
	contains(t, lab.Kubectl(t, "create", "--dry-run=server", "--validate=strict", "--warnings-as-errors", "-f", top+"deploy/kubernetes/worker.yaml"),
		"deployment.apps/trainyard-worker")
}

func TestExampleConfigs(t *testing.T) {
	for _, name := range []string{"config/laptop.yaml", "config/slurm-worker.yaml", "compose/worker.yaml"} {
		if _, err := spec.LoadConfig(top + "deploy/" + name); err != nil {
			t.Error(err)
		}
	}
}
