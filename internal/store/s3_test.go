package store_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/trainyard/trainyard/internal/store"
	"github.com/trainyard/trainyard/internal/testlab"
	"github.com/trainyard/trainyard/spec"
)

func isolate(t *testing.T) {
	for _, entry := range testlab.Isolate() {
		name, value, _ := strings.Cut(entry, "=")
		t.Setenv(name, value)
	}
}

func open(t *testing.T, config spec.Store) *store.S3 {
	t.Helper()
	s, err := store.OpenS3(config)
	check(t, err)
	return s
}

func keyFile(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "keys.json")
	check(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func request(t *testing.T, method, url, body string) (int, string) {
	t.Helper()
	r, err := http.NewRequest(method, url, strings.NewReader(body))
	check(t, err)
	response, err := http.DefaultClient.Do(r)
	check(t, err)
	content, err := io.ReadAll(response.Body)
	check(t, errors.Join(err, response.Body.Close()))
	return response.StatusCode, string(content)
}

// through returns the store as reached through a proxy that shows each request to see.
func through(t *testing.T, config spec.Store, see func(*http.Request)) *store.S3 {
	target, err := url.Parse(config.Endpoint)
	check(t, err)
	proxy := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(target)
		r.Out.Host = r.In.Host
		see(r.Out)
	}})
	t.Cleanup(proxy.Close)
	config.Endpoint = proxy.URL
	return open(t, config)
}

func TestS3(t *testing.T) {
	isolate(t)
	ctx, config := t.Context(), testlab.S3(t)
	s := open(t, config)
	var keys struct {
		Key    string `json:"aws_access_key_id"`
		Secret string `json:"aws_secret_access_key"`
	}
	data, err := os.ReadFile(config.Credentials)
	check(t, errors.Join(err, json.Unmarshal(data, &keys)))

	check(t, s.Check(ctx))
	wantList(t, s, "")
	conform(t, s)

	t.Run("one claim wins", func(t *testing.T) {
		var rounds [10][3]string
		var claimants sync.WaitGroup
		for round := range rounds {
			for i := range rounds[round] {
				claimants.Go(func() {
					var err error
					if rounds[round][i], err = s.Claim(ctx, fmt.Sprint("claims/", round), fmt.Sprint("job ", i)); err != nil {
						t.Error(err)
					}
				})
			}
		}
		claimants.Wait()
		for _, winners := range rounds {
			if winners[0] != winners[1] || winners[0] != winners[2] || !strings.HasPrefix(winners[0], "job ") {
				t.Errorf("winners: %q", winners)
			}
		}
	})

	t.Run("a long log takes few requests", func(t *testing.T) {
		const appends = 300
		for i := range appends {
			check(t, s.Append(ctx, "long/log", int64(i), []byte("x")))
		}
		var requests atomic.Int32
		got := read(t, through(t, config, func(*http.Request) { requests.Add(1) }), "long/log", 0)
		if got != strings.Repeat("x", appends) || requests.Load() > appends/3 {
			t.Errorf("read %d bytes in %d requests", len(got), requests.Load())
		}
	})

	t.Run("a signed URL opens one object", func(t *testing.T) {
		config := config
		config.JobEndpoint = strings.Replace(config.Endpoint, "127.0.0.1", "localhost", 1)
		s := open(t, config)
		upload, expires, err := s.Presign(ctx, http.MethodPut, store.ChunkName("signed/log", 0, 0), 30*24*time.Hour)
		check(t, err)
		if !strings.HasPrefix(upload, config.JobEndpoint+"/") || time.Until(expires).Round(time.Hour) != 7*24*time.Hour {
			t.Errorf("%s expires %v", upload, expires)
		}
		if status, body := request(t, http.MethodPut, upload, "hello"); status != http.StatusOK || read(t, s, "signed/log", 0) != "hello" {
			t.Errorf("upload: %d %s", status, body)
		}
		put(t, s, "signed/code", "code")
		download, _, err := s.Presign(ctx, http.MethodGet, "signed/code", time.Hour)
		check(t, err)
		if _, body := request(t, http.MethodGet, download, ""); body != "code" {
			t.Errorf("download: %s", body)
		}
		if status, _ := request(t, http.MethodGet, strings.Replace(download, "signed/code", "put/a", 1), ""); status != http.StatusForbidden {
			t.Errorf("another object: %d", status)
		}
	})

	t.Run("settings from the environment", func(t *testing.T) {
		t.Setenv("AWS_ACCESS_KEY_ID", keys.Key)
		t.Setenv("AWS_SECRET_ACCESS_KEY", keys.Secret)
		t.Setenv("AWS_ENDPOINT_URL_S3", config.Endpoint)
		s := open(t, spec.Store{URL: "s3://trainyard"})
		check(t, s.Check(ctx))
		wantList(t, s, "", store.File{Name: "ready", Size: 5})
	})

	t.Run("settings from a file saved on Windows", func(t *testing.T) {
		file := keyFile(t, fmt.Sprintf("\ufeff{\"aws_access_key_id\": %q,\r\n\"aws_secret_access_key\": %q, \"endpoint_url\": %q}",
			keys.Key, keys.Secret, config.Endpoint))
		check(t, open(t, spec.Store{URL: config.URL + "/", Credentials: file}).Check(ctx))
	})

	t.Run("Check says what is wrong", func(t *testing.T) {
		changed := func(change func(*spec.Store)) *store.S3 {
			config := config
			change(&config)
			return open(t, config)
		}
		wrong := keyFile(t, fmt.Sprintf(`{"aws_access_key_id": %q, "aws_secret_access_key": "wrong-secret"}`, keys.Key))
		overwrite := func(r *http.Request) {
			if r.Method == http.MethodPut {
				_ = s.Remove(ctx, path.Base(r.URL.Path))
			}
		}
		for want, s := range map[string]*store.S3{
			"refused the keys from " + wrong: changed(func(c *spec.Store) { c.Credentials = wrong }),
			"no credentials":                 changed(func(c *spec.Store) { c.Credentials = "" }),
			"cannot reach":                   changed(func(c *spec.Store) { c.Endpoint = fmt.Sprint("http://127.0.0.1:", testlab.FreePort(t)) }),
			"ignores If-None-Match":          through(t, config, overwrite),
		} {
			err := s.Check(ctx)
			if err == nil || !strings.Contains(err.Error(), want) || errors.Is(err, fs.ErrNotExist) ||
				strings.Contains(err.Error(), keys.Key) || strings.Contains(err.Error(), "wrong-secret") {
				t.Errorf("want %q, got %v", want, err)
			}
		}
	})

	t.Run("a missing bucket is not an empty one", func(t *testing.T) {
		config := config
		config.URL = "s3://mistyped"
		if _, err := open(t, config).List(ctx, "runs"); err == nil || !strings.Contains(err.Error(), `no bucket "mistyped"`) {
			t.Errorf("got %v", err)
		}
	})
}

func TestURLsExpireWithTemporaryCredentials(t *testing.T) {
	isolate(t)
	ends := time.Now().Add(time.Hour)
	session := keyFile(t, fmt.Sprintf(`{"Version": 1, "AccessKeyId": "a", "SecretAccessKey": "b", "SessionToken": "c", "Expiration": %q}`,
		ends.Format(time.RFC3339)))
	t.Setenv("AWS_CONFIG_FILE", keyFile(t, "[default]\nregion = eu-west-1\ncredential_process = cat "+session))
	signed, expires, err := open(t, spec.Store{URL: "s3://bucket"}).Presign(t.Context(), http.MethodGet, "code", 24*time.Hour)
	check(t, err)
	if expires.After(ends) || expires.Before(ends.Add(-10*time.Minute)) || !strings.Contains(signed, "eu-west-1") {
		t.Errorf("%s expires at %v, its credentials at %v", signed, expires, ends)
	}
}

func TestBadSettings(t *testing.T) {
	isolate(t)
	for want, config := range map[string]spec.Store{
		"s3://BUCKET/PREFIX":    {URL: "https://me:hunter2@host/bucket"},
		"https://HOST[:PORT]":   {URL: "s3://bucket", Endpoint: "https://me:hunter2@host"},
		"aws_secret_access_key": {URL: "s3://bucket", Credentials: keyFile(t, `{"secret": hunter2}`)},
	} {
		if _, err := store.OpenS3(config); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}
