package kag_test

import (
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest"

	"github.com/trainyard/trainyard/internal/backend"
	"github.com/trainyard/trainyard/internal/backend/backendtest"
	"github.com/trainyard/trainyard/internal/backend/kag"
	"github.com/trainyard/trainyard/internal/backend/kag/kagtest"
	"github.com/trainyard/trainyard/internal/backend/remote/remotetest"
	"github.com/trainyard/trainyard/internal/testlab"
	"github.com/trainyard/trainyard/spec"
)

func TestMain(m *testing.M) {
	remotetest.Isolate()
	m.Run()
}

func target(config string, adjust ...func(*kag.Backend)) backendtest.Target {
	return backendtest.Target{Config: config, NoCheckpoint: true, New: func(t *testing.T, cluster *spec.Cluster) backend.Backend {
		b := kag.New(cluster, zaptest.NewLogger(t, zaptest.Level(zap.InfoLevel)))
		b.Interval = 300 * time.Millisecond
		for _, change := range adjust {
			change(b)
		}
		return b
	}}
}

func TestConformance(t *testing.T) {
	t.Parallel()
	backendtest.Run(t, target(kagtest.Start(t).Config()+remotetest.StoreConfig(testlab.S3(t))))
}
