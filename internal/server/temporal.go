package server

import (
	"crypto/tls"
	"errors"
	"net"
	"sync/atomic"
	"time"

	"go.temporal.io/server/common/authorization"
	"go.temporal.io/server/common/cluster"
	"go.temporal.io/server/common/config"
	"go.temporal.io/server/common/dynamicconfig"
	temporallog "go.temporal.io/server/common/log"
	"go.temporal.io/server/common/membership/static"
	"go.temporal.io/server/common/metrics"
	"go.temporal.io/server/common/primitives"
	"go.temporal.io/server/temporal"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

const clusterName = "active"

// startTemporal runs the frontend, history and matching services. The worker service is left
// out: it serves schedules, batch operations and scanners, which Trainyard does not use.
func startTemporal(history, visibility *config.SQL, p ports, keys *tls.Config, log *zap.Logger) (stop func(), err error) {
	cfg := &config.Config{
		Persistence: config.Persistence{
			DefaultStore:     "history",
			VisibilityStore:  "visibility",
			NumHistoryShards: 1, // SQLite has one writer anyway.
			DataStores:       map[string]config.DataStore{"history": {SQL: history}, "visibility": {SQL: visibility}},
		},
		ClusterMetadata: &cluster.Config{
			FailoverVersionIncrement: 10,
			MasterClusterName:        clusterName,
			CurrentClusterName:       clusterName,
			ClusterInformation: map[string]cluster.ClusterInformation{
				clusterName: {Enabled: true, InitialFailoverVersion: 1, RPCAddress: address(p.Frontend)},
			},
		},
		DCRedirectionPolicy: config.DCRedirectionPolicy{Policy: "noop"},
		PublicClient:        config.PublicClient{HostPort: address(p.Frontend)},
		Services:            map[string]config.Service{},
	}
	// Temporal wants an address for the worker service, though nothing ever dials it.
	hosts := map[primitives.ServiceName]static.Hosts{primitives.WorkerService: static.SingleLocalHost(address(0))}
	var services []string
	for service, port := range map[primitives.ServiceName]int{
		primitives.FrontendService: p.Frontend, primitives.HistoryService: p.History, primitives.MatchingService: p.Matching,
	} {
		services = append(services, string(service))
		hosts[service] = static.SingleLocalHost(address(port))
		cfg.Services[string(service)] = config.Service{RPC: config.RPC{GRPCPort: port, BindOnIP: loopback}}
	}

	var stopping atomic.Bool
	server, err := temporal.NewServer(
		temporal.WithConfig(cfg),
		temporal.ForServices(services),
		temporal.WithStaticHosts(hosts),
		temporal.WithTLSConfigFactory(mutualTLS{keys}),
		// Whoever holds the key is the owner.
		temporal.WithAuthorizer(authorization.NewNoopAuthorizer()),
		temporal.WithDynamicConfigClient(settings()),
		temporal.WithCustomMetricsHandler(metrics.NoopMetricsHandler),
		temporal.WithLogger(temporallog.NewZapLogger(quiet(log, &stopping))),
	)
	if err != nil {
		return nil, err
	}
	if err := server.Start(); err != nil {
		return nil, errors.Join(err, server.Stop())
	}
	// Start returns before the services accept connections, and one that is stopped before then ends the process.
	for _, service := range cfg.Services {
		conn, err := tls.DialWithDialer(&net.Dialer{Timeout: answerLimit}, "tcp", address(service.RPC.GRPCPort), keys)
		if err != nil {
			return nil, errors.Join(err, server.Stop())
		}
		_ = conn.Close()
	}
	return func() {
		stopping.Store(true)
		if err := server.Stop(); err != nil {
			log.Warn("Temporal did not stop cleanly", zap.Error(err))
		}
	}, nil
}

// quiet keeps Temporal's errors. Its warnings are about features that are off on purpose, and
// its errors while it stops are about work that the next start takes up.
func quiet(log *zap.Logger, stopping *atomic.Bool) *zap.Logger {
	return log.Named("temporal").WithOptions(zap.IncreaseLevel(zap.LevelEnablerFunc(func(level zapcore.Level) bool {
		return log.Core().Enabled(level) && (level > zap.ErrorLevel || level == zap.ErrorLevel && !stopping.Load())
	})))
}

// settings fit Temporal to one user with many runs.
func settings() dynamicconfig.StaticClient {
	const unlimited = 1_000_000
	return dynamicconfig.StaticClient{
		dynamicconfig.EnableServerVersionCheck.Key(): false,

		// Fewer round trips for each run.
		dynamicconfig.EnableEagerWorkflowStart.Key():            true,
		dynamicconfig.EnableActivityEagerExecution.Key():        true,
		dynamicconfig.MatchingNumTaskqueueReadPartitions.Key():  1,
		dynamicconfig.MatchingNumTaskqueueWritePartitions.Key(): 1,
		dynamicconfig.WorkflowIdReuseMinimalInterval.Key():      time.Duration(0),

		// At the default of 20 a second, each step of a run can wait 50 ms to be noticed.
		dynamicconfig.TransferProcessorMaxPollRPS.Key(): 200,

		// Nothing reads these.
		dynamicconfig.PersistenceHealthSignalMetricsEnabled.Key(): false,
		dynamicconfig.HistoryHealthSignalMetricsEnabled.Key():     false,
		dynamicconfig.ExternalPayloadsEnabled.Key():               false,

		// A run's state is its memo, which is often past the default of 2 KiB.
		dynamicconfig.MemoSizeLimitWarn.Key(): 512 << 10,

		// There is nobody to be fair to.
		dynamicconfig.FrontendRPS.Key():                                         unlimited,
		dynamicconfig.FrontendMaxNamespaceRPSPerInstance.Key():                  unlimited,
		dynamicconfig.FrontendMaxNamespaceVisibilityRPSPerInstance.Key():        unlimited,
		dynamicconfig.FrontendMaxConcurrentLongRunningRequestsPerInstance.Key(): unlimited,
		dynamicconfig.FrontendPersistenceMaxQPS.Key():                           unlimited,
		dynamicconfig.HistoryRPS.Key():                                          unlimited,
		dynamicconfig.MatchingRPS.Key():                                         unlimited,
		dynamicconfig.FrontendVisibilityMaxPageSize.Key():                       10_000,

		// Memory stays flat however many runs there have been.
		dynamicconfig.HistoryCacheHostLevelMaxSize.Key(): 2048,
		dynamicconfig.EventsCacheMaxSizeBytes.Key():      4 << 20,

		// Hundreds of goroutines would only queue for SQLite's one writer, and time out there.
		dynamicconfig.TransferProcessorSchedulerWorkerCount.Key():    64,
		dynamicconfig.TimerProcessorSchedulerWorkerCount.Key():       16,
		dynamicconfig.VisibilityProcessorSchedulerWorkerCount.Key():  8,
		dynamicconfig.MemoryTimerProcessorSchedulerWorkerCount.Key(): 4,
	}
}
