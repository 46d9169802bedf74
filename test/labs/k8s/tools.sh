# shellcheck shell=bash
# Fetches the lab's programs and builds its images, once for each CACHE.

# cached NAME COMMAND...: run COMMAND unless it has succeeded before for this cache.
cached() {
	local stamp=$CACHE/done/$1
	shift
	[[ -e $stamp ]] && return
	echo "${0##*/}: preparing ${stamp##*/}" >&2
	"$@" >&2
	touch "$stamp"
}

fetch_conda() {
	rm -rf "$CACHE/conda"
	micromamba create -q -y -p "$CACHE/conda" --override-channels -c conda-forge \
		kubernetes-{server,node,client}=1.34 coredns
	ln -sf "$CACHE"/conda/bin/{kube-apiserver,kube-controller-manager,kube-scheduler,kubelet,kubectl,coredns} "$CACHE/bin"
}

# Unpacked rather than installed, so that the host gains no services.
fetch_debs() (
	local deb
	rm -rf "$CACHE/deb"
	mkdir "$CACHE/deb"
	cd "$CACHE/deb" || exit
	apt-get update -qq
	apt-get download -qq etcd-server containerd runc containernetworking-plugins busybox-static catatonit
	for deb in *.deb; do dpkg-deb -x "$deb" .; done
	rm -- *.deb
	ln -sf "$PWD"/usr/bin/{etcd,containerd,containerd-shim-runc-v2,ctr,runc,catatonit} "$CACHE/bin"
)

# pack_image NAME ROOT CMD: write ROOT.tar, a one-layer image in "docker save" format.
pack_image() {
	local work=$2.work sum
	mkdir -p "$work"
	tar -C "$2" -cf "$work/layer.tar" .
	sum=$(sha256sum <"$work/layer.tar")
	cat >"$work/config.json" <<-JSON
		{"os": "linux", "architecture": "$(dpkg --print-architecture)",
		 "config": {"Env": ["PATH=/usr/bin:/bin"], "Cmd": $3},
		 "rootfs": {"type": "layers", "diff_ids": ["sha256:${sum%% *}"]}}
	JSON
	echo "[{\"Config\": \"config.json\", \"RepoTags\": [\"$1\"], \"Layers\": [\"layer.tar\"]}]" >"$work/manifest.json"
	tar -C "$work" -cf "$2.tar" manifest.json config.json layer.tar
	rm -rf "$work" "$2"
}

build_images() {
	local root=$CACHE/images/job programs file
	rm -rf "$CACHE/images"
	install -D "$CACHE/bin/catatonit" "$CACHE/images/pause/pause"
	pack_image "$PAUSE" "$CACHE/images/pause" '["/pause", "-P"]'

	# The host's own Debian programs and their libraries; busybox supplies the rest.
	mkdir -p "$root"/{usr/bin,etc,root}
	mkdir -m 1777 "$root/tmp"
	ln -s usr/bin "$root/bin"
	mapfile -t programs < <(dpkg -L bash dash coreutils tar gzip grep sed curl | grep -E '^(/usr)?/bin/.')
	programs+=(/usr/bin/getent)
	cp -L "${programs[@]}" "$CACHE/deb/bin/busybox" "$root/usr/bin"
	for file in $(ldd "${programs[@]}" 2>/dev/null | grep -oP '\s\K/\S+(?= \()' | sort -u); do
		install -D "$file" "$root$file"
	done
	# The operator's init container calls nslookup, and busybox's mishandles search domains.
	install /dev/stdin "$root/usr/bin/nslookup" <<<$'#!/bin/sh\nexec getent hosts "$1"'
	for file in $("$root/usr/bin/busybox" --list); do
		[[ -e $root/usr/bin/$file ]] || ln -s busybox "$root/usr/bin/$file"
	done
	echo 'root:x:0:0::/root:/bin/bash' >"$root/etc/passwd"
	echo 'root:x:0:' >"$root/etc/group"
	pack_image "$IMAGE" "$root" '["bash"]'
}

# The CRD comes with the operator's Go module.
copy_crd() {
	local module
	module=$(go -C / mod download -json "${OPERATOR/\/cmd\/*@/@}" | grep -oP '"Dir": "\K[^"]+')
	install -m 644 "$module/manifests/base/crds/kubeflow.org_pytorchjobs.yaml" "$CACHE/pytorchjobs.yaml"
}

install_tools() (
	mkdir -p "$CACHE"/{bin,done}
	exec 9>"$CACHE/lock"
	flock 9
	install_packages curl iproute2 libseccomp2 openssl socat
	cached kubernetes-1.34 fetch_conda
	cached debian-packages fetch_debs
	cached "${OPERATOR##*/}" env GOBIN="$CACHE/bin" CGO_ENABLED=0 go install "$OPERATOR"
	cached pytorchjobs-crd copy_crd
	cached images-1 build_images
)
