#!/usr/bin/env bash
# Installs Trainyard outside the checkout, from a release archive and from a clone of HEAD, and runs the hello job
# with each as a user who is not root. It builds twice, so the usual tests leave it out.
#
#   test/team/install.sh [ARCHIVE]
set -euo pipefail
top=$(cd "$(dirname "$0")/../.." && pwd)
dir=$(mktemp -d)
trap 'rm -rf "$dir"' EXIT
chmod 755 "$dir"
archive=${1:-$(DIST=$dir "$top/deploy/release.sh" v0.0.0-test "$(go env GOOS)/$(go env GOARCH)")}

# hello FOLDER: runs the job with the binary and the examples in a folder, in a new home.
hello() {
	local home=$1.home as=() status=0
	mkdir "$home"
	if ((EUID == 0)); then
		chown -R nobody "$home" "$1"
		as=(setpriv --reuid=nobody --regid=nogroup --clear-groups)
	fi
	as+=(env -i "HOME=$home" PATH=/usr/bin:/bin SLURM_CONF=/dev/null "$1/trainyard")
	cd "$1"
	"${as[@]}" version
	"${as[@]}" run --cluster local examples/hello/job.yaml || status=$?
	"${as[@]}" server stop
	((status == 0))
	[[ $(find "$home" -name weights.txt ! -user root) ]]
}

mkdir "$dir/release"
tar -xzf "$archive" -C "$dir/release" --strip-components=1
if ldd "$dir/release/trainyard" >/dev/null 2>&1; then echo "the released binary is not static" >&2 && exit 1; fi
hello "$dir/release"

git clone --quiet "file://$top" "$dir/clone"
(cd "$dir/clone" && go build ./cmd/trainyard)
hello "$dir/clone"
echo "Both ways of installing work."
