# shellcheck shell=bash
# What the labs share. A lab keeps its state under DIR: pids in run/NAME.pid, and logs in log/.

PATH=$PATH:/usr/sbin:/sbin

die() { echo "${0##*/}: $*" >&2; exit 1; }

# use_dir PATH: set DIR, for a caller who is root.
use_dir() {
	((EUID == 0)) || die "must run as root"
	DIR=$(realpath -m -- "$1")
	# The limit keeps socket paths within the kernel's 108 bytes.
	[[ $DIR =~ ^[[:alnum:]/._-]{2,64}$ ]] || die "DIR must be at most 64 characters from A-Z a-z 0-9 / . _ -"
}

# await WHAT COMMAND...: retry COMMAND for up to LIMIT seconds (default 90).
await() {
	local what=$1 end=$((SECONDS + ${LIMIT:-90}))
	shift
	until "$@" >/dev/null 2>&1; do
		((SECONDS < end)) || die "timed out waiting for $what; see $DIR/log"
		sleep 0.1
	done
}

# A pid counts as ours only if its command line names DIR: pids get reused.
running() {
	local pid
	pid=$(cat "$DIR/run/$1.pid" 2>/dev/null) &&
		grep -qsaF -- "$DIR/" "/proc/$pid/cmdline"
}

# stop NAME...: SIGTERM, then SIGKILL after 15 s.
stop() {
	local name end=$((SECONDS + 15))
	for name; do
		if running "$name"; then kill "$(<"$DIR/run/$name.pid")" || true; fi
	done
	for name; do
		while running "$name"; do
			((SECONDS < end)) || kill -9 "$(<"$DIR/run/$name.pid")" || true
			sleep 0.1
		done
		rm -f "$DIR/run/$name.pid"
	done
}

install_packages() {
	local p missing=()
	for p; do
		[[ $(dpkg-query -Wf '${db:Status-Status}' "$p" 2>/dev/null) == installed ]] || missing+=("$p")
	done
	((${#missing[@]})) || return 0
	apt-get update -qq >&2
	DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2
}
