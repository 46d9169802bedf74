package remotetest

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest"

	"github.com/trainyard/trainyard/internal/backend"
	"github.com/trainyard/trainyard/internal/backend/backendtest"
	"github.com/trainyard/trainyard/internal/testlab"
	"github.com/trainyard/trainyard/spec"
)

// Target is a cluster with this config. Its backend comes from open, and is then changed by each of adjust.
func Target[B backend.Backend](config string, open func(*spec.Cluster, *zap.Logger) B, adjust ...func(B)) backendtest.Target {
	return backendtest.Target{Config: config, New: func(t *testing.T, cluster *spec.Cluster) backend.Backend {
		b := open(cluster, zaptest.NewLogger(t, zaptest.Level(zap.InfoLevel)))
		for _, change := range adjust {
			change(b)
		}
		return b
	}}
}

// StoreConfig is the line of a cluster's config that names a store.
func StoreConfig(s spec.Store) string {
	text, _ := json.Marshal(map[string]string{"url": s.URL, "endpoint": s.Endpoint, "region": s.Region, "credentials": s.Credentials})
	return "store: " + string(text) + "\n"
}

// Isolate keeps this process off the user's accounts and the default addresses. It is for TestMain.
func Isolate() {
	for _, entry := range testlab.Isolate() {
		name, value, _ := strings.Cut(entry, "=")
		_ = os.Setenv(name, value) // The names are valid.
	}
}
