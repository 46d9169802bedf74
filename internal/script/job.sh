# shellcheck shell=bash disable=SC2016,SC2154  # the header above sets the ty_ variables
# The scheduler runs ty_launch, which starts ty_task for each rank, which runs the job's commands.
# A fork costs about a millisecond, so the usual path keeps to builtins. It works on bash 3.2.

# A backend may replace the functions from here to ty_start.

# ty_claim OWNER: succeeds for the first caller alone. NFS can report a failure to the winner, so read it back.
ty_claim() {
	ln -sn -- "$1" "$ty_dir/claim" 2>/dev/null && return
	[[ -L $ty_dir/claim ]] || { ln -sn -- "$1" "$ty_dir/claim" || exit 1; }
	[[ $(readlink -- "$ty_dir/claim") == "$1" ]]
}

# ty_code: makes the job's own copy of the code, which later attempts find as it was left.
ty_code() {
	[[ -n $ty_snapshot && ! -e $ty_copied ]] || return 0
	if [[ -e $ty_work.cleaned ]]; then
		rm -rf -- "$ty_work.fresh" && cp -RPp -- "$ty_snapshot/." "$ty_work.fresh" &&
			ty_refill "$ty_work.fresh" "$ty_work" && rm -rf -- "$ty_work.fresh"
	else
		cp -RPp -- "$ty_snapshot/." "$ty_work"
	fi && : >"$ty_copied"
}

# ty_prepare: gets the job's folder ready.
ty_prepare() { ty_code && ty_link; }

# ty_announce: tells the worker to look at this attempt.
ty_announce() { : 2>/dev/null >"$ty_inbox"; }

# ty_tick: runs about once a second beside each task, and fails when the task must stop.
ty_tick() {
	((ty_rank)) || : 2>/dev/null >"$ty_dir/pulse"
	: 2>/dev/null <"$ty_dir" # opening the folder makes NFS forget that there was no such file
	[[ ! -e $ty_dir/revoked ]]
}

# ty_condemned: succeeds if the scheduler has said that it is stopping the job.
ty_condemned() { false; }

# ty_processes: prints "PID PARENT" for every process.
ty_processes() {
	local file stat
	for file in /proc/[0-9]*/stat; do
		read -r stat 2>/dev/null <"$file" || continue
		stat=${stat##*) ? }
		echo "${file//[^0-9]/} ${stat%% *}"
	done
}

# ty_start: runs this launcher's tasks, and leaves the exit status in ty_status.
ty_start() {
	local node task pid worst=0
	if ((ty_nodes * ty_tasks == ty_launchers)); then
		ty_task "$ty_launcher" 0
		return
	fi
	for ((node = ty_launcher; node < ty_nodes; node += ty_launchers)); do
		for ((task = 0; task < ty_tasks; task++)); do
			(ty_task "$node" "$task") &
			ty_children+=($!)
		done
	done
	for pid in "${ty_children[@]}"; do
		ty_wait "$pid"
		((worst)) || worst=$ty_status
	done
	ty_status=$worst
}

# ty_launch OWNER: the whole life of an attempt on one launcher.
ty_launch() {
	ty_children=() ty_signal='' ty_status=1
	ty_trap ty_relay
	ty_claim "$1" || exit 0
	if ((ty_limit)); then
		export TRAINYARD_DEADLINE=$(($(date +%s) + ty_limit))
		# The scheduler's clock can have started earlier, as during a node's prolog.
		if ((${ty_scheduled_end:-0} && ty_scheduled_end < TRAINYARD_DEADLINE)); then TRAINYARD_DEADLINE=$ty_scheduled_end; fi
	fi
	export MASTER_ADDR=${ty_master:-$HOSTNAME}
	ty_announce
	if ty_prepare && { [[ -d $ty_output && -d $ty_cwd ]] || mkdir -p -- "$ty_output" "$ty_cwd"; } && [[ -z $ty_signal ]]; then ty_start; fi
	# The first task to fail is the cause. The others were stopped because of it.
	if [[ -s $ty_dir/failed ]]; then read -r ty_status <"$ty_dir/failed"; fi
	if ((ty_launchers == 1)); then set -- "$ty_dir"/secrets*; else set -- "$ty_dir/secrets-setup.$ty_launcher"; fi
	if [[ -e $1 ]]; then rm -f -- "$@"; fi
	# Where no scheduler keeps the exit status, wait for a full disk to clear.
	until ty_record 2>/dev/null >"$ty_dir/exit.$ty_launcher" || [[ -z ${ty_unscheduled-} || $ty_signal || ! -d $ty_dir ]]; do sleep 1; done
	ty_announce
	exit "$ty_status"
}

# ty_refill FROM TO: moves in what a cleaned copy lacks. What is still there is the job's own.
ty_refill() {
	local entry
	[[ -e $2 || -L $2 ]] || { mv -- "$1" "$2"; return; }
	[[ -d $1 && ! -L $1 && -d $2 && ! -L $2 ]] || return 0
	for entry in "$1"/* "$1"/.[!.]* "$1"/..?*; do
		if [[ -e $entry || -L $entry ]]; then ty_refill "$entry" "$2/${entry##*/}" || return; fi
	done
}

ty_link() {
	local link
	for link in "${ty_links[@]}"; do
		[[ -e $ty_work/$link || -L $ty_work/$link ]] && continue
		mkdir -p -- "$(dirname -- "$ty_work/$link")" && ln -s -- "$ty_source/$link" "$ty_work/$link" || return
	done
}

# ty_record: prints the exit record. "end" vouches for the rest, which a full disk can have refused a moment before.
ty_record() {
	local lengths lines
	# shellcheck disable=SC2006  # as in ty_mislaid
	lengths=`wc -c "$ty_dir"/node-*.std*`
	lines=("format $ty_format" "exit $ty_status" "signal $ty_signal" "nodes ${ty_hosts:-$HOSTNAME}")
	if [[ -e $ty_dir/warned ]]; then lines+=(warned); fi
	if [[ -e $ty_dir/timed-out ]]; then lines+=(timed-out); fi
	# A task that exits 0 when it is stopped has not finished.
	if ((ty_status == 0)) && { [[ -e $ty_dir/stopped ]] || ty_condemned; }; then lines+=("signal TERM"); fi
	printf '%s\n' "${lines[@]}" ${lengths:+"$lengths"} && echo end
}

# ty_trap HANDLER: notes each signal, so that ty_wait carries on, and passes its name to HANDLER.
ty_trap() {
	local name
	# shellcheck disable=SC2064  # the names are meant to expand now
	for name in USR1 USR2; do trap "ty_woken=1; $1 $name" "$name"; done
	# shellcheck disable=SC2064
	for name in TERM INT HUP; do trap "ty_woken=1 ty_signal=$name; $1 TERM" "$name"; done
}

ty_relay() { kill -s "$1" "${ty_children[@]}" 2>/dev/null; }

# ty_wait PID: leaves a child's exit status in ty_status. One signal can cut short two waits,
# with a status like a killed child's, so that is believed only the third time after the child has gone.
ty_wait() {
	local doubts=3
	while ((doubts)); do
		if [[ ${ty_woken-} ]] && ty_mislaid "$1"; then ty_status=143 && return; fi
		wait "$1" 2>/dev/null
		ty_status=$?
		[[ ${ty_woken-} ]] && ((ty_status > 128)) || return 0
		kill -0 "$1" 2>/dev/null || ((doubts--))
	done
}

# ty_mislaid PID: bash loses the status of a child that ends just as a trapped signal arrives, and would wait for it for ever.
# shellcheck disable=SC2006  # bash 5.2 gives up the script if a trap runs while it reads a $(...)
ty_mislaid() { ! kill -0 "$1" 2>/dev/null && [[ $'\n'`jobs -rp`$'\n' == *$'\n'"$1"$'\n'* ]]; }

# ty_task NODE LOCAL_RANK: runs one copy of the job's commands in a process group of its own, beside a watchdog.
ty_task() {
	local watchdog patience=20 supervisor=${BASHPID:-$$}
	ty_rank=$(($1 * ty_tasks + $2)) ty_command='' ty_stopper=''
	export NODE_RANK=$1 LOCAL_RANK=$2
	ty_trap ty_forward
	set -m
	"$BASH" -c '. "$1"; shift; ty_enter; eval "$ty_setup"; ty_share; eval "$ty_main"' job "$ty_script" \
		</dev/null >>"$ty_dir/node-$1.stdout" 2>>"$ty_dir/node-$1.stderr" &
	ty_command=$!
	ty_watch "$supervisor" 3>&- &
	watchdog=$!
	set +m
	if [[ $ty_signal ]]; then ty_terminate & ty_stopper=$!; fi
	ty_wait "$ty_command"
	if [[ $ty_signal ]]; then : 2>/dev/null >"$ty_dir/stopped"; fi
	if ((ty_nodes * ty_tasks > 1)); then ty_tell_others; fi
	# Give what the commands left behind, such as a tee, a moment to finish.
	while ((patience--)) && kill -0 -- "-$ty_command" 2>/dev/null; do sleep 0.1; done
	disown -a
	kill -KILL -- "-$ty_command" "-$watchdog" $ty_stopper 2>/dev/null
	return "$ty_status"
}

ty_tell_others() {
	if ((ty_status)); then
		(set -C && echo "$ty_status" >"$ty_dir/failed") 2>/dev/null
	elif ((LOCAL_RANK == 0)) && [[ $ty_setup && ! -e $ty_dir/secrets-setup.$NODE_RANK ]]; then
		echo exit >"$ty_dir/secrets-setup.$NODE_RANK"
	fi
}

# ty_forward SIGNAL: passes a signal on, in the background, where the next one can't disturb it.
ty_forward() {
	[[ $ty_command ]] || return 0
	if [[ " $ty_broadcast " == *" $1 "* ]]; then
		ty_forward_once "$1" &
	elif [[ $1 != TERM ]]; then
		ty_deliver "$1" &
	elif [[ -z $ty_stopper ]]; then
		ty_terminate &
		ty_stopper=$!
	fi
}

# ty_forward_once SIGNAL: Slurm signals every process at some sites, and with cgroups only the one that it started.
# If the watchdog has heard the signal, so has the program. Slurm sends the KILL itself, after the site's own grace.
ty_forward_once() {
	local family heard=$ty_dir/heard.$ty_rank.$1
	sleep 0.5
	if [[ -e $heard ]]; then
		rm -f -- "$heard"
	elif [[ $1 == TERM ]]; then
		ty_family
		kill -TERM "${family[@]}" 2>/dev/null
	else
		ty_deliver "$1"
	fi
}

# ty_watch SUPERVISOR: keeps the time limit, sends the checkpoint signal, and stops a task that must not go on.
ty_watch() {
	local name left=0 warning=$ty_warning
	trap '' TERM INT HUP USR1 USR2
	# shellcheck disable=SC2064
	for name in $ty_broadcast; do trap ": 2>/dev/null >\"\$ty_dir/heard.$ty_rank.$name\"" "$name"; done
	if ((ty_limit)); then left=$((TRAINYARD_DEADLINE - $(date +%s))); fi
	SECONDS=0
	while { sleep 1; } 2>/dev/null; kill -0 "$1" 2>/dev/null && ty_tick && [[ ! -e $ty_dir/failed ]]; do
		if [[ $warning ]] && ((SECONDS >= left - ty_before)); then
			: >"$ty_dir/warned"
			ty_deliver "$warning"
			warning=
		fi
		if ((ty_enforce && SECONDS >= left)); then
			: >"$ty_dir/timed-out"
			break
		fi
	done
	: 2>/dev/null >"$ty_dir/stopped"
	ty_terminate
}

# ty_terminate: asks the commands and all that they started to end, and kills them if they don't.
ty_terminate() {
	local family patience=$ty_grace
	ty_family
	kill -TERM "${family[@]}" 2>/dev/null
	while ((patience--)) && kill -0 -- "-$ty_command" 2>/dev/null; do sleep 1; done
	ty_family
	kill -KILL -- "-$ty_command" "${family[@]}" 2>/dev/null
}

# ty_family: sets "family" to the commands' shell and its descendants, which can have left its process group.
ty_family() {
	local pid parent i children=()
	while read -r pid parent; do children[parent]+=" $pid"; done < <(ty_processes)
	family=("$ty_command")
	for ((i = 0; i < ${#family[@]}; i++)); do
		for pid in ${children[family[i]]}; do family+=("$pid"); done
	done
}

# ty_deliver SIGNAL: signals the processes that handle it. It would kill the others, such as a tee or torchrun.
# Shells seem to handle every signal once they have an EXIT trap, so they count only if no program does.
ty_deliver() {
	local family pid key value name programs=() shells=() bit=$(($(kill -l "$1") - 1))
	ty_family
	for pid in "${family[@]}"; do
		while read -r key value; do
			[[ $key == Name: ]] && name=$value
			[[ $key == SigCgt: ]] && ((16#${value: -8} >> bit & 1)) || continue
			if [[ $name == bash || $name == *.sh ]]; then shells+=("$pid"); else programs+=("$pid"); fi
		done 2>/dev/null <"/proc/$pid/status" || [[ -d /proc/self ]] || programs+=("$pid")
	done
	((${#programs[@]})) || programs=("${shells[@]}")
	kill -s "$1" "${programs[@]}" 2>/dev/null
}

# The rest runs in the shell of the job's own commands.

ty_enter() {
	local ty_name
	ty_environment
	cd -- "$ty_cwd" || exit
	ty_shell
	[[ $ty_setup ]] && ((ty_tasks > 1)) || return 0
	# One task on each node runs the setup. The others take over what it changed.
	ty_changes=$ty_dir/secrets-setup.$NODE_RANK
	if ((LOCAL_RANK)); then
		until [[ -e $ty_changes ]]; do sleep 0.1; done
		ty_setup='. "$ty_changes"'
	else
		ty_exported=$(compgen -e)
		for ty_name in $ty_exported; do printf -v "ty_was_$ty_name" '=%s' "${!ty_name}"; done
	fi
}

ty_share() {
	[[ ${ty_exported-} ]] || return 0
	(
		set +eux
		umask 077
		IFS=$'\n'
		{
			for ty_name in $ty_exported; do [[ ${!ty_name+set} ]] || echo "unset $ty_name"; done
			for ty_name in $(compgen -e); do
				ty_old=ty_was_$ty_name
				[[ ${!ty_old} == "=${!ty_name}" ]] || printf 'export %s=%q\n' "$ty_name" "${!ty_name}"
			done
			printf 'cd -- %q\n' "$PWD"
		} | cat >"$ty_changes.new" && mv -- "$ty_changes.new" "$ty_changes" # cat fails if any write does
	)
}

# The traps keep this shell alive while the program that it waits for deals with a signal.
ty_shell() {
	trap : USR1 USR2
	trap 'exit 143' TERM
	# shellcheck disable=SC2317  # called by the job
	declare -F module >/dev/null || type -P module >/dev/null || module() { ty_load_module "$@"; }
	# shellcheck disable=SC2317
	[[ -z ${CONDA_EXE-} ]] || conda() {
		unset -f conda
		eval "$("$CONDA_EXE" shell.bash hook)" && conda "$@"
	}
	set -eo pipefail
}

# "module" is a shell function, which only login shells have.
ty_load_module() {
	local init
	for init in "${MODULESHOME:-/usr/share/modules}/init/bash" /etc/profile.d/*lmod.sh /etc/profile.d/*modules.sh; do
		[[ -r $init ]] || continue
		unset -f module
		# shellcheck disable=SC1090
		. "$init" || :
		module "$@"
		return
	done
	echo "module: command not found" >&2
	return 127
}
