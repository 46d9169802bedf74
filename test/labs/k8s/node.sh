# shellcheck shell=bash
# The node: containerd, the kubelet and DNS.

ctr() { inside "$DIR/bin/ctr" --namespace k8s.io "$@"; }

# The lab asks for no lower OOM score or higher file limit than its caller has.
write_node_config() {
	cat >"$DIR/etc/containerd.toml" <<-CONF
		version = 2
		disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs"]
		[plugins."io.containerd.grpc.v1.cri"]
		  sandbox_image = "$PAUSE"
		  restrict_oom_score_adj = true
		[plugins."io.containerd.grpc.v1.cri".cni]
		  bin_dir = "$CACHE/deb/usr/lib/cni"
		  conf_dir = "$DIR/etc/cni"
	CONF
	[[ -s $DIR/etc/cni/lab.conflist ]] || cat >"$DIR/etc/cni/lab.conflist" <<-CONF
		{"cniVersion": "1.0.0", "name": "lab", "plugins": [{
		  "type": "bridge", "bridge": "pods", "isDefaultGateway": true,
		  "ipam": {"type": "host-local", "subnet": "${NODE_IP%.*}.0/24", "dataDir": "/run/ipam"}}]}
	CONF
	cat >"$DIR/etc/kubelet.yaml" <<-CONF
		apiVersion: kubelet.config.k8s.io/v1beta1
		kind: KubeletConfiguration
		containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
		tlsCertFile: $DIR/etc/server.crt
		tlsPrivateKeyFile: $DIR/etc/server.key
		authentication: {x509: {clientCAFile: $DIR/etc/ca.crt}}
		clusterDNS: [$NODE_IP]
		clusterDomain: cluster.local
		resolvConf: ""
		volumePluginDir: /var/lib/kubelet/volume-plugins
		makeIPTablesUtilChains: false
		hairpinMode: none
		failSwapOn: false
		oomScoreAdj: 0
		maxOpenFiles: $(ulimit -Hn)
		# Naming one signal turns off the others: no disk eviction. No image GC either.
		evictionHard: {memory.available: 100Mi}
		imageGCHighThresholdPercent: 100
	CONF
	cat >"$DIR/etc/Corefile" <<-CONF
		.:53 {
		  bind $NODE_IP
		  kubernetes cluster.local in-addr.arpa {
		    kubeconfig $DIR/kubeconfig lab
		  }
		}
	CONF
}

start_node() {
	local image
	write_node_config
	start containerd lab "$DIR/bin/containerd" --config "$DIR/etc/containerd.toml"
	await containerd ctr version
	for image in pause job; do ctr images import "$CACHE/images/$image.tar" >/dev/null; done
	running kubelet || date -u +%FT%TZ >"$DIR/run/kubelet.started"
	start kubelet lab "$DIR/bin/kubelet" --config="$DIR/etc/kubelet.yaml" --kubeconfig="$DIR/kubeconfig" --node-ip="$NODE_IP"
	start coredns lab "$DIR/bin/coredns" -conf "$DIR/etc/Corefile"
	relay service lab "$API_IP:443" lab "127.0.0.1:$PORT"
	relay http lab "$NODE_IP:$((PORT + 1))" host "127.0.0.1:$((PORT + 1))"
}

# Ready according to this kubelet, not one from before a restart.
node_ready() {
	local ready='.status.conditions[?(@.type=="Ready")]' status beat taints
	read -r status beat taints < <(kubectl get node lab -o \
		"jsonpath={$ready.status} {$ready.lastHeartbeatTime} {.spec.taints[*].key}{'\n'}")
	[[ $status == True && ! $beat < $(<"$DIR/run/kubelet.started") && ! $taints =~ not-ready|unreachable ]]
}
