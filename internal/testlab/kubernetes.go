package testlab

import (
	"bytes"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/gofrs/flock"

	"github.com/trainyard/trainyard/spec"
)

// Cluster is a namespace of its own in the Kubernetes lab.
type Cluster struct {
	// Kubeconfig names the namespace, and has only the rights in deploy/kubernetes/rbac.yaml.
	Kubeconfig string
	Namespace  string
	// Image has bash, coreutils, tar and curl.
	Image string

	lab, token string
}

// Kubernetes makes a namespace in the lab that test/labs/k8s.sh started, and deletes it when the test ends.
func Kubernetes(t testing.TB) *Cluster {
	t.Helper()
	c := &Cluster{lab: os.Getenv("TRAINYARD_TEST_KUBERNETES"), Namespace: "test-" + strings.ToLower(rand.Text()[:10])}
	if _, err := os.Stat(filepath.Join(c.lab, "run", "netns")); err != nil || c.lab == "" {
		Missing(t, "the Kubernetes lab", "run `sudo test/labs/k8s.sh up DIR`, and set TRAINYARD_TEST_KUBERNETES=DIR")
	}
	c.Image, c.Kubeconfig = c.setting(t, "LAB_IMAGE"), filepath.Join(t.TempDir(), "kubeconfig")

	_, source, _, _ := runtime.Caller(0)
	c.Create(t, fmt.Sprintf("{apiVersion: v1, kind: Namespace, metadata: {name: %s}}\n---\n%s",
		c.Namespace, read(t, filepath.Join(filepath.Dir(source), "../../deploy/kubernetes/rbac.yaml"))))
	t.Cleanup(func() { c.Kubectl(t, "delete", "namespace", c.Namespace, "--wait=false") })

	c.token = c.Kubectl(t, "create", "token", "trainyard")
	admin, _, _ := strings.Cut(read(t, filepath.Join(c.lab, "kubeconfig")), "    client-certificate-data:")
	config := strings.Replace(admin, "namespace: default", "namespace: "+c.Namespace, 1)
	write(t, c.Kubeconfig, config+"    token: "+c.token+"\n")
	return c
}

// Through returns a kubeconfig like Kubeconfig whose requests pass through a handler, which can count or fail them.
func (c *Cluster) Through(t testing.TB, wrap func(api http.Handler) http.Handler) (kubeconfig string) {
	t.Helper()
	authority := x509.NewCertPool()
	authority.AppendCertsFromPEM([]byte(read(t, filepath.Join(c.lab, "etc", "ca.crt"))))
	host := regexp.MustCompile(`server: https://(\S+)`).FindStringSubmatch(read(t, c.Kubeconfig))[1]
	server := httptest.NewServer(wrap(&httputil.ReverseProxy{
		Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: authority}, ForceAttemptHTTP2: true},
		ErrorLog:  log.New(io.Discard, "", 0),
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(&url.URL{Scheme: "https", Host: host})
			r.Out.Header.Set("Authorization", "Bearer "+c.token)
		},
	}))
	t.Cleanup(server.Close)
	kubeconfig = filepath.Join(t.TempDir(), "kubeconfig")
	write(t, kubeconfig, fmt.Sprintf(`current-context: lab
contexts: [{name: lab, context: {cluster: lab, namespace: %s}}]
clusters: [{name: lab, cluster: {server: %q}}]`, c.Namespace, server.URL))
	return kubeconfig
}

// Kubectl runs kubectl in the namespace as the lab's administrator, and returns what it printed.
func (c *Cluster) Kubectl(t testing.TB, args ...string) string {
	t.Helper()
	return c.kubectl(t, "", args...)
}

// Create creates the objects in a YAML text as the lab's administrator.
func (c *Cluster) Create(t testing.TB, manifest string) {
	t.Helper()
	c.kubectl(t, manifest, "create", "--validate=false", "-f", "-")
}

func (c *Cluster) kubectl(t testing.TB, stdin string, args ...string) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.Command(filepath.Join(c.lab, "bin", "kubectl"), append([]string{
		"--kubeconfig=" + filepath.Join(c.lab, "kubeconfig"), "--cache-dir=" + filepath.Join(c.lab, "kubectl"), "--namespace=" + c.Namespace,
	}, args...)...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(stdin), &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("kubectl %s: %v\n%s", strings.Join(args, " "), err, &stderr)
	}
	return strings.TrimSpace(string(out))
}

// Volume makes a claim on a new folder of this machine. To share it, mount the claim at the folder's own path.
func (c *Cluster) Volume(t testing.TB) (dir, claim string) {
	t.Helper()
	dir, claim = t.TempDir(), "volume-"+strings.ToLower(rand.Text()[:10])
	// A claim that misses its volume at first waits long for another try, so the volume is made alone.
	c.Create(t, fmt.Sprintf(`
apiVersion: v1
kind: PersistentVolume
metadata: {name: %s}
spec: {accessModes: [ReadWriteMany], capacity: {storage: 1Gi}, hostPath: {path: %q}}`, claim, dir))
	c.Create(t, fmt.Sprintf(`
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: %[1]s}
spec: {accessModes: [ReadWriteMany], resources: {requests: {storage: 1Gi}}, storageClassName: "", volumeName: %[1]s}`, claim))
	t.Cleanup(func() { c.Kubectl(t, "delete", "persistentvolume", claim, "--wait=false") })
	return dir, claim
}

// Store starts an S3 server that pods can reach. The lab relays a single port, so tests that call this take turns.
func (c *Cluster) Store(t testing.TB) spec.Store {
	t.Helper()
	store := S3(t)
	lock := flock.New(filepath.Join(c.lab, "run", "http.lock"))
	if _, err := lock.TryLockContext(t.Context(), 100*time.Millisecond); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = lock.Unlock() })
	listener, err := net.Listen("tcp", c.setting(t, "LAB_HTTP_LISTEN"))
	if err != nil {
		t.Fatal(err)
	}
	target, _ := url.Parse(store.Endpoint) // S3 made it.
	// The Host header is part of a presigned URL's signature, so it stays as it is.
	server := &http.Server{Handler: &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.Out.URL.Scheme, r.Out.URL.Host = target.Scheme, target.Host
	}}}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
	store.JobEndpoint = c.setting(t, "LAB_HTTP_URL")
	return store
}

// setting reads a variable from the lab's env file.
func (c *Cluster) setting(t testing.TB, name string) string {
	t.Helper()
	match := regexp.MustCompile(name + `=(\S+)`).FindStringSubmatch(read(t, filepath.Join(c.lab, "env")))
	if match == nil {
		t.Fatalf("the lab's env file has no %s", name)
	}
	return match[1]
}

func read(t testing.TB, name string) string {
	t.Helper()
	data, err := os.ReadFile(name)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func write(t testing.TB, name, text string) {
	t.Helper()
	if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}
