#!/usr/bin/env bash
# Builds an archive with a static binary for each target, and their checksums.
#
#   deploy/release.sh VERSION [OS/ARCH...]
#
# DIST is the folder to write to. TRIMPATH=false keeps the builder's paths in the binary, and reuses more of Go's cache.
set -euo pipefail
[[ ${1-} =~ ^v?[0-9][0-9A-Za-z.+-]*$ ]] || { echo "usage: $0 VERSION [OS/ARCH...], as in v1.2.0 linux/amd64" >&2 && exit 2; }
version=$1
shift
(($#)) || set -- linux/amd64 linux/arm64 darwin/arm64
top=$(cd "$(dirname "$0")/.." && pwd)
mkdir -p "${DIST:=$top/dist}"
DIST=$(cd "$DIST" && pwd)
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
umask 022
cd "$top"

for target; do
	name=trainyard-$version-${target/\//-}
	mkdir "$stage/$name"
	CGO_ENABLED=0 GOOS=${target%/*} GOARCH=${target#*/} go build -trimpath="${TRIMPATH:-true}" \
		-ldflags "-s -w -X main.release=$version" -o "$stage/$name/trainyard" ./cmd/trainyard
	# Only committed files go in, so that no local secret does.
	git archive HEAD LICENSE README.md CHANGELOG.md docs examples deploy/config deploy/kubernetes deploy/systemd | tar -xf - -C "$stage/$name"
	tar -czf "$DIST/$name.tar.gz" -C "$stage" "$name"
	echo "$DIST/$name.tar.gz"
done
cd "$DIST"
if command -v sha256sum >/dev/null; then sum=(sha256sum); else sum=(shasum -a 256); fi
"${sum[@]}" "trainyard-$version"-*.tar.gz >"trainyard-$version.sha256"
