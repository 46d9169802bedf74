#!/usr/bin/env bash
# Writes the .env that docker-compose.yml needs, with new passwords. It never replaces one: the database keeps its first.
set -euo pipefail
cd "$(dirname "$0")/../.."
[[ ! -e .env ]] || { echo "$PWD/.env is there already, and is left as it is" && exit; }
umask 077
for name in POSTGRES_PASSWORD STORE_ACCESS_KEY STORE_SECRET_KEY; do
	echo "$name=$(od -An -N20 -tx1 /dev/urandom | tr -d ' \n')"
done >.env
echo "Wrote $PWD/.env"
