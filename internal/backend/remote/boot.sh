# shellcheck shell=bash disable=SC2154,SC2034  # the parts of the script share their ty_ variables
# ty_boot BATCH: the first process of a container. Only one container ever gets past ty_admit for each rank.
ty_boot() {
	trap 'exit 143' TERM INT HUP
	ty_batch=$1
	ty_place
	ty_owner="$ty_batch 0 ${ty_id:-$ty_batch}" ty_self=$HOSTNAME.$$.$RANDOM$RANDOM${SRANDOM-}
	ty_gate && ty_admit || exit "$ty_refused"
	ty_launcher=${ty_launcher:-0}
	ty_serve
}

ty_claim() { :; }

ty_refuse() {
	echo "trainyard: not starting: $1" >&2
	return 1
}
