#!/bin/sh
# Creates Temporal's two databases, or brings their schemas up to this image's version.
set -eu
schemas=${SCHEMAS:-/etc/temporal/schema/postgresql/v12}

prepare() {
	temporal-sql-tool --database "$1" create
	temporal-sql-tool --database "$1" setup-schema --version 0.0
	temporal-sql-tool --database "$1" update-schema --schema-dir "$schemas/$2/versioned"
}
prepare temporal temporal
prepare temporal_visibility visibility
