package lepton_test

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/trainyard/trainyard/internal/backend/backendtest"
	"github.com/trainyard/trainyard/internal/backend/lepton"
	"github.com/trainyard/trainyard/internal/backend/lepton/leptontest"
	"github.com/trainyard/trainyard/internal/backend/remote/remotetest"
	"github.com/trainyard/trainyard/internal/testlab"
)

func TestMain(m *testing.M) {
	remotetest.Isolate()
	m.Run()
}

// target has neither a store nor a volume, unless config says so.
func target(config string, adjust ...func(*lepton.Backend)) backendtest.Target {
	quick := func(b *lepton.Backend) { b.Interval, b.LogLag = 300*time.Millisecond, 3*time.Second }
	return remotetest.Target(config, lepton.New, append(adjust, quick)...)
}

func onVolume(t *testing.T, server *leptontest.Server) backendtest.Target {
	volume := t.TempDir()
	shared := target(server.Config(fmt.Sprintf("volumes: {%s: {from: %q, path: %[1]s}}", volume, leptontest.Volume)))
	shared.Root = func(t *testing.T) string {
		root, err := os.MkdirTemp(volume, "root-")
		if err != nil {
			t.Fatal(err)
		}
		return root
	}
	return shared
}

func TestConformanceOnAVolume(t *testing.T) {
	t.Parallel()
	backendtest.Run(t, onVolume(t, leptontest.Start(t)))
}

func TestConformanceWithAStore(t *testing.T) {
	t.Parallel()
	server := leptontest.Start(t)
	withStore := target(server.Config("") + remotetest.StoreConfig(testlab.S3(t)))
	withStore.NoCheckpoint = true
	backendtest.Run(t, withStore)
}

func TestConformanceWithNeither(t *testing.T) {
	t.Parallel()
	bare := target(leptontest.Start(t).Config(""))
	bare.NoCode, bare.NoCheckpoint = true, true
	backendtest.Run(t, bare)
}
