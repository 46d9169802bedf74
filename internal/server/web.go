package server

import (
	"crypto/rand"
	"crypto/subtle"
	"encoding/base64"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/labstack/echo/v4"
	"github.com/labstack/echo/v4/middleware"
	uiconfig "github.com/temporalio/ui-server/v2/server/config"
	"github.com/temporalio/ui-server/v2/server/route"
	"github.com/temporalio/ui-server/v2/ui"
)

const (
	tokenParam = "token"

	// Commands make these requests. They need the token in a header, which no page can send.
	pingPath   = "/trainyard/ping"
	reloadPath = "/trainyard/reload"
	stopPath   = "/trainyard/stop"
)

// browserWrites are the only changes that the cookie allows. Browsers send a cookie to every
// port of a host, other users' included, so it must not be enough to start work.
var browserWrites = regexp.MustCompile(`^/api/v1/namespaces/[^/]+/workflows/[^/]+/(cancel|terminate|query/[^/]+)$`)

// handler serves the UI's port. Nothing on it is reachable without the token.
func (s *session) handler() http.Handler {
	// Most servers never show a page.
	load := sync.OnceValues(func() (http.Handler, error) { return temporalUI(s.info) })
	pages := http.NewCrossOriginProtection().Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if pages, err := load(); err != nil {
			http.Error(w, "The UI did not start: "+err.Error(), http.StatusInternalServerError)
		} else {
			pages.ServeHTTP(w, r)
		}
	}))
	cookieName := "trainyard-" + s.info.UI[strings.LastIndex(s.info.UI, ":")+1:]
	cookieValue := rand.Text() // Not the token, which also opens the commands' paths.
	same := func(a, b string) bool { return subtle.ConstantTimeCompare([]byte(a), []byte(b)) == 1 }

	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		query := r.URL.Query()
		hasCookie := slices.ContainsFunc(r.CookiesNamed(cookieName), func(c *http.Cookie) bool { return same(c.Value, cookieValue) })
		switch {
		case !isLoopback(r.Host):
			http.Error(w, "Open this page as 127.0.0.1 or localhost.", http.StatusForbidden)
		case same(r.Header.Get("Authorization"), "Bearer "+s.info.token):
			s.command(w, r)
		case r.Method == http.MethodGet && query.Has(tokenParam) && (hasCookie || same(query.Get(tokenParam), s.info.token)):
			// Lax lets a link in a chat message open a page. The redirect takes the token out of the address bar.
			http.SetCookie(w, &http.Cookie{
				Name: cookieName, Value: cookieValue, Path: "/", HttpOnly: true, SameSite: http.SameSiteLaxMode,
			})
			query.Del(tokenParam)
			target := "/" + strings.TrimLeft(r.URL.EscapedPath(), "/") + "?" + query.Encode()
			http.Redirect(w, r, strings.TrimSuffix(target, "?"), http.StatusSeeOther)
		case !hasCookie:
			http.Error(w, "This page needs the server's current token. Run `trainyard ui` and open the link that it prints.",
				http.StatusUnauthorized)
		case r.Method != http.MethodGet && (r.Method != http.MethodPost || !browserWrites.MatchString(r.URL.EscapedPath())):
			http.Error(w, "The UI can cancel and terminate runs. For anything else use `trainyard`.", http.StatusForbidden)
		default:
			r.Header.Del("X-HTTP-Method-Override") // The API's router would obey it.
			pages.ServeHTTP(w, r)
		}
	})
}

// isLoopback refuses a foreign name that resolves to this machine. Any port will do, for `ssh -L`.
func isLoopback(host string) bool {
	name := (&url.URL{Host: host}).Hostname()
	return name == loopback || name == "localhost" || name == "::1"
}

func (s *session) command(w http.ResponseWriter, r *http.Request) {
	var err error
	switch r.URL.Path {
	case pingPath:
		err = s.ctx.Err()
	case reloadPath:
		err = s.askReload(r.Context())
	case stopPath:
		s.stop(errStop)
	default:
		http.NotFound(w, r)
		return
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusConflict)
		return
	}
	w.WriteHeader(http.StatusNoContent)
}

// temporalUI mounts the UI's routes. Its own server would open a port with no guard.
func temporalUI(info Info) (http.Handler, error) {
	data, err := os.ReadFile(info.folder.path(keyFile))
	if err != nil {
		return nil, err
	}
	pem := base64.StdEncoding.EncodeToString(data)
	config, err := uiconfig.NewConfigProviderWithRefresh(&uiconfig.Config{
		TemporalGRPCAddress: info.Address,
		TLS:                 uiconfig.TLS{CaData: pem, CertData: pem, KeyData: pem, ServerName: loopback, EnableHostVerification: true},
		EnableUI:            true,
		DefaultNamespace:    Namespace,
		DisableNewsFetch:    true,
		// Hide the buttons that browserWrites refuses.
		StartWorkflowDisabled:    true,
		WorkflowSignalDisabled:   true,
		WorkflowUpdateDisabled:   true,
		WorkflowResetDisabled:    true,
		WorkflowPauseDisabled:    true,
		BatchActionsDisabled:     true,
		ActivityCommandsDisabled: true,
	})
	if err != nil {
		return nil, err
	}
	assets, err := ui.Assets()
	if err == nil {
		assets, err = fs.Sub(assets, "local")
	}
	if err != nil {
		return nil, err
	}
	e := echo.New()
	e.Use(middleware.Secure(), middleware.Gzip())
	route.SetRenderRoute(e, "/")
	if err := route.SetAPIRoutes(e, config, nil); err != nil {
		return nil, err
	}
	return e, route.SetUIRoutes(e, "", assets, config)
}
