#!/usr/bin/env bash
# Installs the programs that the tests use, and starts two Slurm labs and a Kubernetes lab, on Debian.
# Needs root, Go and micromamba. It prints the variables that lead the tests to the labs:
#
#   eval "$(sudo test/labs/up.sh)"
#   sudo test/labs/up.sh down
#
#   LAB_DIR   where the labs keep their state (default /tmp/trainyard-labs)
# shellcheck source-path=SCRIPTDIR
set -euo pipefail
cd "$(dirname "$0")"
. ./lib.sh
dir=${LAB_DIR:-/tmp/trainyard-labs}
tools=${XDG_CACHE_HOME:-$HOME/.cache}/trainyard-test/tools

if [[ ${1-} == down ]]; then
	./k8s.sh down "$dir/k8s"
	./slurm.sh down "$dir/slurm"
	./slurm.sh down "$dir/slurm-accounting"
	exit
fi

{
	install_packages chromium fonts-dejavu-core postgresql python3-aiosmtpd environment-modules procps shellcheck systemd zsh fish
	if [[ ! (-x $tools/bin/temporal && -x $tools/bin/weed && -x $tools/bin/docker-compose) ]]; then
		rm -rf "$tools"
		micromamba create -q -y -p "$tools" --override-channels -c conda-forge temporalio-cli seaweedfs docker-compose
	fi
	LAB_PORT=16717 ./slurm.sh up "$dir/slurm"
	LAB_PORT=16727 ./slurm.sh up "$dir/slurm-accounting" --accounting
	LAB_PORT=16743 ./k8s.sh up "$dir/k8s"
} >&2

printf 'export %s=%q\n' \
	TRAINYARD_TEST_SLURM "$dir/slurm" \
	TRAINYARD_TEST_SLURM_ACCOUNTING "$dir/slurm-accounting" \
	TRAINYARD_TEST_KUBERNETES "$dir/k8s"
printf 'export PATH=%q:$PATH\n' "$tools/bin"
