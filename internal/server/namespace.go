package server

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"go.temporal.io/server/common/persistence"
	"go.temporal.io/server/common/persistence/serialization"
	"go.temporal.io/server/common/persistence/sql/sqlplugin"
	sqliteschema "go.temporal.io/server/schema/sqlite"
	"google.golang.org/protobuf/types/known/durationpb"
)

// retention is how long closed runs are kept.
const retention = 10 * 365 * 24 * time.Hour

// keywordColumns is how many Keyword search attributes Temporal's SQL schema has room for.
const keywordColumns = 10

// registerNamespace writes the namespace and its search attributes before Temporal starts.
// Through the API they would take seconds to reach every cache.
func registerNamespace(ctx context.Context, history *connection, attributes []string) error {
	fresh, err := sqliteschema.NewNamespaceConfig(clusterName, Namespace, false, nil)
	if err != nil {
		return err
	}
	fresh.Detail.Config.Retention = durationpb.New(retention)
	if err := sqliteschema.CreateNamespaces(history.config, fresh); err != nil {
		return err
	}

	rows, err := history.tables.SelectFromNamespace(ctx, sqlplugin.NamespaceFilter{Name: new(Namespace)})
	if err != nil {
		return err
	}
	row, serializer := rows[0], serialization.NewSerializer()
	detail, err := serializer.NamespaceDetailFromBlob(persistence.NewDataBlob(row.Data, row.DataEncoding))
	if err != nil {
		return err
	}
	aliases, err := assignColumns(detail.Config.CustomSearchAttributeAliases, attributes)
	if err != nil || maps.Equal(aliases, detail.Config.CustomSearchAttributeAliases) {
		return err
	}
	detail.Config.CustomSearchAttributeAliases = aliases
	blob, err := serializer.NamespaceDetailToBlob(detail)
	if err != nil {
		return err
	}
	row.Data, row.DataEncoding = blob.Data, blob.EncodingType.String()
	_, err = history.tables.UpdateNamespace(ctx, &row)
	return err
}

// assignColumns adds to a map from columns to attributes those attributes that it lacks.
func assignColumns(assigned map[string]string, attributes []string) (map[string]string, error) {
	aliases := map[string]string{}
	maps.Copy(aliases, assigned)
	n := 0
	for _, attribute := range attributes {
		for !slices.Contains(slices.Collect(maps.Values(aliases)), attribute) {
			if n++; n > keywordColumns {
				return nil, fmt.Errorf("no room for the search attribute %s: all %d Keyword attributes are taken", attribute, keywordColumns)
			}
			if column := fmt.Sprintf("Keyword%02d", n); aliases[column] == "" {
				aliases[column] = attribute
			}
		}
	}
	return aliases, nil
}
