package server

import (
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"
)

// listening returns the TCP ports on which a process listens, and checks that they are on loopback.
func listening(t *testing.T, pid int) (ports []int) {
	fds, err := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	check(t, err)
	owned := map[string]bool{}
	for _, fd := range fds {
		target, _ := os.Readlink(fd)
		owned[target] = true
	}
	for _, table := range []string{"tcp", "tcp6"} {
		rows, _ := os.ReadFile("/proc/net/" + table)
		for row := range strings.Lines(string(rows)) {
			if f := strings.Fields(row); f[3] == "0A" && owned["socket:["+f[9]+"]"] {
				host, hex, _ := strings.Cut(f[1], ":")
				port, err := strconv.ParseInt(hex, 16, 32)
				if err != nil || host != "0100007F" {
					t.Errorf("the server listens on %s", f[1])
				}
				ports = append(ports, int(port))
			}
		}
	}
	slices.Sort(ports)
	return slices.Compact(ports)
}

func TestEveryPortDemandsTheKey(t *testing.T) {
	t.Parallel()
	info, _ := ensure(t, options(newHome(t), "1"))
	if runtime.GOOS == "linux" {
		if got := listening(t, info.PID); !slices.Equal(got, slices.Sorted(slices.Values(info.Ports))) {
			t.Errorf("the server listens on %v, and reports %v", got, info.Ports)
		}
	}
	own, err := info.TLS()
	check(t, err)
	neighbour, err := folder(t.TempDir()).ensureTLS()
	check(t, err)
	neighbour.RootCAs = own.RootCAs
	for _, port := range info.Ports {
		for name, transport := range map[string]credentials.TransportCredentials{
			"the key":        credentials.NewTLS(own),
			"no TLS":         insecure.NewCredentials(),
			"no certificate": credentials.NewTLS(&tls.Config{RootCAs: own.RootCAs}),
			"another's key":  credentials.NewTLS(neighbour),
		} {
			conn, err := grpc.NewClient(address(port), grpc.WithTransportCredentials(transport))
			check(t, err)
			_, err = grpc_health_v1.NewHealthClient(conn).Check(t.Context(), &grpc_health_v1.HealthCheckRequest{})
			if want := name == "the key" && "http://"+address(port) != info.UI; (err == nil) != want {
				t.Errorf("port %d with %s: %v", port, name, err)
			}
			check(t, conn.Close())
		}
	}

	for name, want := range map[string]os.FileMode{"..": 0o700, ".": 0o700, keyFile: 0o600, infoFile: 0o600} {
		if stat, err := os.Stat(info.folder.path(name)); err != nil || stat.Mode().Perm() != want {
			t.Errorf("%s: %v, %v", name, stat, err)
		}
	}
	public, err := json.Marshal(info)
	if err != nil || strings.Contains(string(public)+info.PlainLink("a"), info.token) {
		t.Errorf("%s, %v", public, err)
	}
}

// fetch makes one request, with headers as "Name: value".
func fetch(t *testing.T, method, url string, headers ...string) (*http.Response, string) {
	t.Helper()
	request, err := http.NewRequest(method, url, strings.NewReader("{}"))
	check(t, err)
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		if request.Header.Set(name, value); name == "Host" {
			request.Host = value
		}
	}
	response, err := control.Transport.RoundTrip(request)
	check(t, err)
	body, err := io.ReadAll(response.Body)
	check(t, errors.Join(err, response.Body.Close()))
	return response, string(body)
}

func TestUI(t *testing.T) {
	t.Parallel()
	const id = "sweep/1"
	info, c := ensure(t, options(newHome(t), "1"))
	begin(t, c, id)
	want := func(status int, method, path string, headers ...string) string {
		t.Helper()
		response, body := fetch(t, method, info.UI+path, headers...)
		if response.StatusCode != status {
			t.Errorf("%s %s %q: got %s, want %d: %s", method, path, headers, response.Status, status, body)
		}
		return body
	}
	const list = "/api/v1/namespaces/default/workflows"
	workflow := list + "/" + url.PathEscape(id)

	for _, path := range []string{"/", "/?token=", "/?token=stale", "/render", "/favicon.ico", list, workflow + "/cancel", pingPath, stopPath} {
		want(http.StatusUnauthorized, http.MethodGet, path)
		want(http.StatusUnauthorized, http.MethodPost, path, "Authorization: Bearer stale")
	}

	response, _ := fetch(t, http.MethodGet, info.Link(id))
	cookies := response.Cookies()
	if info.UI+response.Header.Get("Location") != info.PlainLink(id) || len(cookies) != 1 || !cookies[0].HttpOnly ||
		cookies[0].SameSite != http.SameSiteLaxMode || !strings.HasSuffix(cookies[0].Name, strconv.Itoa(info.Ports[3])) {
		t.Fatalf("the link gave %s %v", response.Status, response.Header)
	}
	cookie := "Cookie: " + cookies[0].Name + "=" + cookies[0].Value

	if body := want(http.StatusOK, http.MethodGet, list, cookie); !strings.Contains(body, id) {
		t.Errorf("the list is %s", body)
	}
	if body := want(http.StatusOK, http.MethodGet, "/api/v1/settings", cookie); !strings.Contains(body, `"DisableNewsFetch":true,"NotifyOnNewVersion":false`) {
		t.Errorf("the settings are %s", body)
	}
	want(http.StatusForbidden, http.MethodGet, list, cookie, "Host: example.com")
	want(http.StatusForbidden, http.MethodPost, workflow+"/cancel", cookie, "Origin: http://127.0.0.1:1")
	want(http.StatusForbidden, http.MethodPost, list+"/new", cookie)
	want(http.StatusForbidden, http.MethodPost, list+"/new%2Fcancel", cookie)
	want(http.StatusForbidden, http.MethodPost, stopPath, cookie)
	want(http.StatusUnauthorized, http.MethodPost, stopPath, "Authorization: Bearer "+cookies[0].Value)

	// Through `ssh -L 8000:...` the browser knows the server by another name and port.
	want(http.StatusOK, http.MethodPost, workflow+"/cancel", cookie, "Host: localhost:8000", "Origin: http://localhost:8000")
	awaitListed(t, c, "ExecutionStatus = 'Canceled'")
}
