# shellcheck shell=bash disable=SC2154,SC2034
# The ticket leads to the entry, a list of signed URLs for the job's own objects. One is for the grant, which
# the worker renews and the job reads again and again. The worker deletes both to stop the job.

# ty_http URL FILE [put [HEADER]]: leaves the HTTP status in ty_reply, and succeeds for 2xx.
ty_http() {
	local options=() type='Content-Type: application/octet-stream'
	if type -P curl >/dev/null; then
		if [[ $3 ]]; then options=(-T "$2" -o /dev/null -H "$type" ${4:+-H "$4"}); else options=(-o "$2"); fi
		ty_reply=$(curl -sg -K - -w '%{http_code}' --connect-timeout 10 -Y 1 -y 60 "${options[@]}" <<<"url = \"$1\"") || ty_reply=none
	else
		if [[ $3 ]]; then options=(--method=PUT "--body-file=$2" -O /dev/null "--header=$type" ${4:+"--header=$4"}); else options=(-O "$2"); fi
		ty_reply=$(wget -qS -t 1 -T 60 "${options[@]}" -- "$1" 2>&1) && ty_reply=200 && return
		if [[ $ty_reply =~ HTTP/[0-9.]+\ ([45][0-9][0-9]) ]]; then ty_reply=${BASH_REMATCH[1]}; else ty_reply=none; fi
	fi
	[[ $ty_reply == 2* ]]
}

# ty_fetch URL: leaves a small object in ty_body.
ty_fetch() {
	local file=$ty_home/fetched.$BASHPID
	ty_http "$1" "$file" && ty_body=$(<"$file")
	rm -f -- "$file"
	[[ $ty_reply == 2* ]]
}

# ty_insist COMMAND...: repeats a request for two minutes, unless the object is gone or the URL has expired.
ty_insist() {
	local until=$((SECONDS + 120))
	until "$@"; do
		[[ $ty_reply != 40[34] ]] && ((SECONDS < until)) || return
		sleep 2
	done
}

ty_renew() {
	ty_fetch "$ty_grant" && eval "$ty_body" && return
	if [[ $ty_reply == 404 ]]; then : >"$ty_dir/revoked"; fi
	return 1
}

# ty_take SLOT OWNER: leaves the claim's owner in ty_body. Only reading it back tells who won.
ty_take() {
	printf %s "$2" >"$ty_home/claim"
	ty_http "${ty_claim_put[$1]}" "$ty_home/claim" put 'If-None-Match: *'
	ty_fetch "${ty_claim_get[$1]}" && return
	ty_reply=none
	return 1
}

ty_admit() {
	local rank address
	{ type -P curl || type -P wget; } >/dev/null || ty_refuse "the image has neither curl nor wget" || return
	type -P curl >/dev/null || [[ $(wget --help 2>&1) == *--method* ]] || ty_refuse "the image has no curl, and its wget cannot upload" || return
	mkdir -p -- "$ty_dir" || return
	if ! ty_insist ty_fetch "$TRAINYARD_TICKET"; then
		[[ $ty_reply != 404 ]] || ty_refuse "the attempt has started before, or was withdrawn" || return
		ty_refuse "no access to the store (HTTP status: $ty_reply); can the job reach it, and is the worker running?" || return
	fi
	eval "$ty_body"
	unset TRAINYARD_TICKET
	if [[ $ty_secrets ]]; then ty_insist ty_fetch "$ty_secrets" && eval "$ty_body" || ty_refuse "the secrets are gone" || return; fi

	# The last slot is the claim on the whole attempt.
	ty_insist ty_take "$ty_nodes" "$ty_owner" || ty_refuse "could not write to the store" || return
	[[ $ty_body == "$ty_owner" ]] || ty_refuse "the attempt belongs to another job" || return
	read -r address _ < <(hostname -i 2>/dev/null)
	ty_self+=" ${address:-$HOSTNAME}"
	for ((rank = ${ty_launcher:-0}; rank < ty_nodes; rank++)); do
		ty_insist ty_take "$rank" "$ty_self" || ty_refuse "could not write to the store" || return
		if ((rank == 0)); then ty_master=${ty_master:-${ty_body#* }}; fi
		[[ $ty_body != "$ty_self" && -z $ty_launcher ]] || break
	done
	[[ $ty_body == "$ty_self" ]] || ty_refuse "this node has run before" || return
	ty_launcher=$rank
	until [[ $ty_master ]]; do
		if ty_fetch "${ty_claim_get[0]}"; then ty_master=${ty_body#* }; else sleep 1; ty_renew || break; fi
	done
	# Claims are deleted with the rest when an attempt is over, so one counts only while the grant is there.
	ty_insist ty_renew || ty_refuse "the attempt was withdrawn" || return
	ty_tape=${ty_tape_put:+$ty_dir/tape} ty_from=0 ty_due=0
}

ty_code() {
	[[ $ty_archive ]] || return 0
	local file=$ty_home/code.tar.gz sum=$ty_sum
	ty_insist ty_download "$file" || { echo "trainyard: could not download the code (HTTP status: $ty_reply)" >&2 && return 1; }
	if type -P sha256sum >/dev/null; then sum=$(sha256sum <"$file"); fi
	[[ $sum == "$ty_sum"* ]] || { echo "trainyard: the code in the store does not match its digest" >&2 && return 1; }
	tar -xzof "$file" -C "$ty_work" && rm -f -- "$file"
}

ty_download() {
	[[ -z $ty_signal ]] || ty_reply=404
	[[ -z $ty_signal ]] && { ty_http "$ty_archive" "$1" || { ty_renew && ty_http "$ty_archive" "$1"; }; }
}

# A long job reports less often, and so does one whose uploads have grown because no worker collects them.
ty_ship() {
	if [[ $1 ]]; then
		[[ -z $ty_tape ]] || ty_insist ty_upload
	elif ((SECONDS >= ty_due)); then
		ty_size=0
		if [[ $ty_tape ]]; then ty_upload; else ty_renew; fi
		ty_due=$((SECONDS + (SECONDS < 420 ? 1 + SECONDS / 30 : 15) + (ty_size < 2 ** 26 ? ty_size >> 20 : 64)))
	fi
}

# ty_upload: replaces the node's object with all of the tape that the worker has not confirmed.
ty_upload() {
	ty_renew
	if ((ty_confirmed[ty_launcher] > ty_from)); then ty_from=${ty_confirmed[ty_launcher]}; fi
	{ echo "$ty_from $SECONDS" && tail -c "+$((ty_from + 1))" "$ty_tape"; } >"$ty_tape.part"
	ty_size=$(wc -c <"$ty_tape.part")
	ty_http "${ty_tape_put[ty_launcher]}" "$ty_tape.part" put
}
