# shellcheck shell=bash disable=SC2016  # single-quoted scripts are expanded by the shell that runs them
# The lab's namespaces and cgroups, and the ways into them.

# start NAME WHERE COMMAND...: run a foreground daemon detached, unless it is running.
# WHERE is "host", "lab" (in the lab's namespaces) or "new" (create them).
start() {
	local name=$1 where=$2 group before=() after=()
	shift 2
	running "$name" && return
	case $where in
	new) before=(unshare --pid --fork --net --mount --uts --ipc --cgroup) ;;
	lab)
		before=(nsenter -t "$(<"$DIR/run/init.pid")" --pid)
		after=(nsenter -t "$(<"$DIR/run/init.pid")" --net --mount --uts --ipc --cgroup)
		;;
	esac
	rm -f "$DIR/run/$name.pid"
	(
		while read -r group; do echo "$BASHPID" >"$group/cgroup.procs"; done <"$DIR/run/cgroups"
		cd "$DIR/log" || exit
		# The sh still sees the host's /proc, so it records the pid that the host knows.
		exec env -i PATH="$DIR/bin:/usr/sbin:/usr/bin:/sbin:/bin" setsid "${before[@]}" \
			sh -c 'read -r pid _ </proc/self/stat; echo "$pid" >"$0"; exec "$@"' "$DIR/run/$name.pid" \
			"${after[@]}" "$@"
	) </dev/null >>"$DIR/log/$name.log" 2>&1 &
	LIMIT=10 await "$name" running "$name"
}

inside() { nsenter -t "$(<"$DIR/run/init.pid")" --pid --net --mount --uts --ipc --cgroup "$@"; }

healthy() { inside curl -fs --noproxy '*' --max-time 2 "http://127.0.0.1:$1"; }

# relay NAME WHERE IP:PORT WHERE IP:PORT: listen at the first and connect to the second.
relay() {
	local socket=$DIR/run/$1.sock
	start "$1-out" "$4" socat "UNIX-LISTEN:$socket,fork,unlink-early,backlog=128" "TCP4:$5,nodelay"
	start "$1-in" "$2" socat "TCP4-LISTEN:${3#*:},bind=${3%:*},fork,reuseaddr,nodelay,backlog=128" "UNIX-CONNECT:$socket"
}

# One cgroup per v1 hierarchy, below the caller's own, so the caller's limits still apply.
make_cgroups() {
	local controllers path group
	while IFS=: read -r _ controllers path; do
		[[ $controllers ]] || continue
		group=/sys/fs/cgroup/${controllers#name=}${path%/}/k8s-lab-$(md5sum <<<"$DIR" | cut -c1-8)
		mkdir -p "$group"
		echo "$group" >>"$DIR/run/cgroups"
		if [[ $controllers == cpuset ]]; then
			cat "$group/../cpuset.cpus" >"$group/cpuset.cpus"
			cat "$group/../cpuset.mems" >"$group/cpuset.mems"
		fi
	done </proc/self/cgroup
}

remove_cgroups() {
	local group
	while read -r group; do
		[[ ! -d $group ]] || find "$group" -depth -type d -delete || return
	done <"$DIR/run/cgroups"
}

# Runs inside the new namespaces. Nothing that it mounts is visible to the host.
furnish() {
	local group setting
	mount -n -t proc proc /proc
	hostname lab
	ip link set lo up
	ip address add "$API_IP/32" dev lo
	ip link add pods address 02:00:00:00:00:01 up type bridge
	ip address add "$NODE_IP/24" dev pods
	((NODE)) || return 0

	mount -n -t tmpfs tmpfs /run
	mount --bind "$DIR/node/lib" /var/lib
	mount --bind "$DIR/node/log" /var/log

	# Show the lab's cgroups as the root of each hierarchy.
	umount --recursive /sys/fs/cgroup
	mount -t tmpfs tmpfs /sys/fs/cgroup
	for group in $(cut -d: -f2 /proc/self/cgroup); do
		mount --mkdir -t cgroup -o "$group" cgroup "/sys/fs/cgroup/${group#name=}"
	done

	# The kubelet would set these for the whole machine. Give it plain files instead.
	for setting in vm/overcommit_memory vm/panic_on_oom kernel/panic kernel/panic_on_oops \
		kernel/keys/root_maxkeys kernel/keys/root_maxbytes; do
		cat "/proc/sys/$setting" >"/run/${setting##*/}"
		mount --bind "/run/${setting##*/}" "/proc/sys/$setting"
	done
	mount --make-rshared /
}

paused() { [[ $(<"/proc/$(<"$DIR/run/init.pid")/comm") == catatonit ]]; }

start_namespaces() {
	running init && [[ -e $DIR/run/netns ]] && return
	down
	: >"$DIR/run/cgroups"
	if ((NODE)); then make_cgroups; fi
	start init new "$DIR/bin/catatonit" -P
	await "the namespaces" paused
	inside bash -euc "$(declare -p DIR NODE NODE_IP API_IP; declare -f furnish); furnish"
	ln -s "/proc/$(<"$DIR/run/init.pid")/ns/net" "$DIR/run/netns"
}
