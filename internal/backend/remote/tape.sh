# shellcheck shell=bash disable=SC2154,SC2034
# The attempt's folder is the container's own. The job's commands write to files there, and never to the
# container's log, so nothing that they print can pass for a line of the tape.

ty_admit() { :; }
ty_announce() { :; }

# ty_ship LAST: runs after each look at the logs.
ty_ship() { :; }

# ty_clone URL COMMIT: few servers refuse to send one commit alone, and they get asked for everything.
ty_clone() (
	export GIT_TERMINAL_PROMPT=0
	cd -- "$ty_work" && git init -q && git remote add origin "$1" || exit
	git fetch -q --depth=1 origin "$2" 2>/dev/null || git fetch -q --tags origin || exit
	git checkout -q --detach "$2" && git submodule -q update --init --recursive
)

# ty_serve: runs the attempt beside the process that makes the tape, and stays until that has sent everything.
ty_serve() {
	local taper status
	mkdir -p -- "$ty_dir" "$ty_work" || exit
	: >>"$ty_dir/node-$ty_launcher.stdout"
	: >>"$ty_dir/node-$ty_launcher.stderr"
	if [[ $ty_tape ]]; then exec 2>>"$ty_tape"; fi
	ty_make_tape &
	taper=$!
	set -m # or the job would ignore INT
	ty_launch "$ty_owner" &
	ty_children=($!)
	set +m
	ty_trap ty_relay
	ty_wait "${ty_children[0]}"
	status=$ty_status
	: >"$ty_dir/over"
	ty_wait "$taper"
	exit "$status"
}

ty_make_tape() {
	local LC_ALL=C last='' busy record sent=(0 0) log=$ty_dir/node-$ty_launcher
	trap '' TERM INT HUP USR1 USR2
	exec 4<"$log.stdout" 5<"$log.stdout" 6<"$log.stderr" 7<"$log.stderr"
	ty_frame start "$(ty_now)" + ''
	until [[ $last ]]; do
		if [[ -e $ty_dir/over ]] || ! kill -0 $$ 2>/dev/null; then last=1; fi
		busy=''
		ty_copy stdout 0 4 5 || busy=1 last=''
		ty_copy stderr 1 6 7 || busy=1 last=''
		if [[ $last && -e $ty_dir/exit.$ty_launcher ]]; then
			ty_frame stdout "${sent[0]}" + ''
			ty_frame stderr "${sent[1]}" + ''
			IFS= read -rd '' record <"$ty_dir/exit.$ty_launcher"
			ty_frame exit "$(ty_now -r "$ty_dir/exit.$ty_launcher")" + "$record"
		fi
		ty_ship "$last"
		[[ $last$busy ]] || sleep 0.2
	done
}

# ty_now: prints microseconds since 1970. A date without %N gives whole seconds.
ty_now() {
	local now
	now=$(date "$@" +%s%N)
	now=${now//[^0-9]/}000000
	echo "${now:0:16}"
}

# ty_copy STREAM SLOT SCOUT READER: frames a block of a log's new bytes, and fails if there may be more.
# A variable can't hold NUL, so one descriptor scouts for those, and the other follows it line by line.
ty_copy() {
	local text left most end more=0 cut=$'\n'
	IFS= read -rd '' -n 65536 -u "$3" text && more=1
	left=${#text}
	local nul=$((more && left < 65536))
	# Lines are easier to read in the platform's viewer, but a flood goes much faster in whole pieces.
	if ((left >= 16384)); then cut=''; fi
	while ((left > 0)); do
		most=$((left < 960 ? left : 960)) end=+
		IFS= read -rd "$cut" -n "$most" -u "$4" text
		((${#text} == most)) || end=' '
		ty_frame "$1" "${sent[$2]}" "$end" "$text"
		((most = ${#text} < most ? ${#text} + 1 : most, sent[$2] += most, left -= most))
	done
	if ((nul)); then
		IFS= read -rd '' -n 1 -u "$4" text
		ty_frame "$1" "${sent[$2]}" 0 ''
		((sent[$2] += 1))
	fi
	return "$more"
}

# ty_frame KIND NUMBER END TEXT: the added line break makes %q write $'...', in ASCII. END says what it stands for.
ty_frame() {
	local line
	printf -v line '%s|%s|%s|%s|%s%q' "$ty_tag" "$ty_launcher" "$1" "$2" "$3" "$4"$'\n'
	printf '%s\n' "$line"
	if [[ $ty_tape ]]; then printf '%s\n' "$line" >&2; fi
}
