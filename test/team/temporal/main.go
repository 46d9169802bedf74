// Temporal runs Temporal's server on PostgreSQL, on loopback, for the tests of a team's set-up.
//
//	temporal POSTGRES_ADDRESS FRONTEND_PORT HISTORY_PORT MATCHING_PORT
//
// It creates its databases if they are missing. Its settings are Temporal's defaults, rate limits included,
// except where a comment says why.
package main

import (
	"errors"
	"io/fs"
	"log"
	"os"
	"strconv"

	"go.temporal.io/server/common/authorization"
	"go.temporal.io/server/common/cluster"
	"go.temporal.io/server/common/config"
	"go.temporal.io/server/common/dynamicconfig"
	temporallog "go.temporal.io/server/common/log"
	"go.temporal.io/server/common/membership/static"
	"go.temporal.io/server/common/metrics"
	"go.temporal.io/server/common/persistence/sql"
	"go.temporal.io/server/common/persistence/sql/sqlplugin"
	"go.temporal.io/server/common/persistence/sql/sqlplugin/postgresql"
	"go.temporal.io/server/common/primitives"
	"go.temporal.io/server/common/resolver"
	"go.temporal.io/server/schema"
	versions "go.temporal.io/server/schema/postgresql/v12"
	"go.temporal.io/server/temporal"
)

func main() {
	if len(os.Args) != 5 {
		log.Fatal("usage: temporal POSTGRES_ADDRESS FRONTEND_PORT HISTORY_PORT MATCHING_PORT")
	}
	if err := serve(os.Args[1], os.Args[2:]); err != nil {
		log.Fatal(err)
	}
}

func serve(postgres string, ports []string) error {
	const host, name = "127.0.0.1", "active"
	frontend := host + ":" + ports[0]
	cfg := &config.Config{
		Persistence: config.Persistence{
			DefaultStore: "temporal", VisibilityStore: "visibility", NumHistoryShards: 4, DataStores: map[string]config.DataStore{},
		},
		ClusterMetadata: &cluster.Config{
			FailoverVersionIncrement: 10, MasterClusterName: name, CurrentClusterName: name,
			ClusterInformation: map[string]cluster.ClusterInformation{name: {Enabled: true, InitialFailoverVersion: 1, RPCAddress: frontend}},
		},
		DCRedirectionPolicy: config.DCRedirectionPolicy{Policy: "noop"},
		PublicClient:        config.PublicClient{HostPort: frontend},
		Services:            map[string]config.Service{},
	}
	for database, version := range map[string]string{"temporal": versions.Version, "visibility": versions.VisibilityVersion} {
		store := config.SQL{
			PluginName: postgresql.PluginName, ConnectAddr: postgres, ConnectProtocol: "tcp", User: "temporal", DatabaseName: database,
			MaxConns: 4, MaxIdleConns: 4,
		}
		if err := create(store, version); err != nil {
			return err
		}
		cfg.Persistence.DataStores[database] = config.DataStore{SQL: &store}
	}

	// Temporal wants an address for its own worker service, which is left out.
	hosts := map[primitives.ServiceName]static.Hosts{primitives.WorkerService: static.SingleLocalHost(host + ":0")}
	var services []string
	for i, service := range []primitives.ServiceName{primitives.FrontendService, primitives.HistoryService, primitives.MatchingService} {
		port, err := strconv.Atoi(ports[i])
		if err != nil {
			return err
		}
		services, hosts[service] = append(services, string(service)), static.SingleLocalHost(host+":"+ports[i])
		cfg.Services[string(service)] = config.Service{RPC: config.RPC{GRPCPort: port, BindOnIP: host}}
	}
	server, err := temporal.NewServer(
		temporal.WithConfig(cfg), temporal.ForServices(services), temporal.WithStaticHosts(hosts),
		temporal.WithAuthorizer(authorization.NewNoopAuthorizer()),
		temporal.WithCustomMetricsHandler(metrics.NoopMetricsHandler),
		temporal.WithLogger(temporallog.NewZapLogger(temporallog.BuildZapLogger(temporallog.Config{Level: "error"}))),
		// A test reaches no outside host.
		temporal.WithDynamicConfigClient(dynamicconfig.StaticClient{dynamicconfig.EnableServerVersionCheck.Key(): false}),
		temporal.InterruptOn(temporal.InterruptCh()),
	)
	if err != nil {
		return err
	}
	return server.Start()
}

// create makes a database with Temporal's own schema, unless it is there.
func create(store config.SQL, version string) error {
	admin := func(database string, use func(sqlplugin.AdminDB) error) error {
		settings := store
		settings.DatabaseName = database
		db, err := sql.NewSQLAdminDB(sqlplugin.DbKindUnknown, &settings, resolver.NewNoopResolver(), temporallog.NewNoopLogger(), metrics.NoopMetricsHandler)
		if err != nil {
			return err
		}
		return errors.Join(use(db), db.Close())
	}
	if err := admin("postgres", func(db sqlplugin.AdminDB) error { return db.CreateDatabase(store.DatabaseName) }); err != nil {
		return err
	}
	return admin(store.DatabaseName, func(db sqlplugin.AdminDB) error {
		if tables, err := db.ListTables(store.DatabaseName); err != nil || len(tables) > 0 {
			return err
		}
		statements, err := fs.ReadFile(schema.Assets(), "postgresql/v12/"+store.DatabaseName+"/schema.sql")
		if err != nil {
			return err
		}
		return errors.Join(db.Exec(string(statements)), db.CreateSchemaVersionTables(), db.UpdateSchemaVersion(store.DatabaseName, version, version))
	})
}
