# shellcheck shell=bash disable=SC2154
# The run's folder is on a volume that all nodes share with the worker.

ty_admit() {
	ty_take claim "$ty_owner" || ty_refuse "the attempt was withdrawn, or belongs to another job" || return
	ty_take "claim.${ty_launcher:-0}" "$ty_self" || ty_refuse "this node has run before"
}

# ty_take NAME OWNER: succeeds if OWNER has the claim, or gets it.
ty_take() {
	ln -sn -- "$2" "$ty_dir/$1" 2>/dev/null || [[ -L $ty_dir/$1 ]] || ln -sn -- "$2" "$ty_dir/$1"
	[[ $(readlink -- "$ty_dir/$1") == "$2" ]]
}

ty_serve() { ty_launch "$ty_owner" 2>>"$ty_dir/launcher.log"; }

# The first node makes the copy of the code that all use.
ty_prepare() {
	if ((ty_launcher)); then
		until [[ -e $ty_dir/prepared ]]; do
			[[ -z $ty_signal && ! -e $ty_dir/revoked && ! -e $ty_dir/exit.0 ]] || [[ -e $ty_dir/prepared ]] || return
			sleep 0.2
		done
	else
		ty_code && ty_link && : >"$ty_dir/prepared"
	fi
}
