package kag_test

import (
	"testing"
	"time"

	"github.com/trainyard/trainyard/internal/backend/backendtest"
	"github.com/trainyard/trainyard/internal/backend/kag"
	"github.com/trainyard/trainyard/internal/backend/kag/kagtest"
	"github.com/trainyard/trainyard/internal/backend/remote/remotetest"
	"github.com/trainyard/trainyard/internal/testlab"
)

func TestMain(m *testing.M) {
	remotetest.Isolate()
	m.Run()
}

func target(config string, adjust ...func(*kag.Backend)) backendtest.Target {
	quick := func(b *kag.Backend) { b.Interval = 300 * time.Millisecond }
	cluster := remotetest.Target(config, kag.New, append(adjust, quick)...)
	cluster.NoCheckpoint = true
	return cluster
}

func TestConformance(t *testing.T) {
	t.Parallel()
	backendtest.Run(t, target(kagtest.Start(t).Config()+remotetest.StoreConfig(testlab.S3(t))))
}
