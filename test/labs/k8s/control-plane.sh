# shellcheck shell=bash
# The API server and its controllers, with the certificates and settings that lead to them.

kubectl() { "$DIR/bin/kubectl" --kubeconfig="$DIR/kubeconfig" --cache-dir="$DIR/kubectl" --request-timeout=20s "$@"; }

# certificate NAME SUBJECT OPTION...: a key and a certificate, self-signed by default.
certificate() {
	local path=$DIR/etc/$1 subject=$2
	shift 2
	[[ -s $path.crt ]] || openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 3650 \
		-subj "$subject" -keyout "$path.key" -out "$path.crt" "$@" 2>>"$DIR/log/openssl.log"
}

write_config() {
	local leaf=(-CA "$DIR/etc/ca.crt" -CAkey "$DIR/etc/ca.key" -addext basicConstraints=CA:FALSE)
	if running init && [[ $(<"$DIR/run/settings") != "$PORT $NODE $CACHE" ]]; then
		die "$DIR is running with other settings; run down first"
	fi
	echo "$PORT $NODE $CACHE" >"$DIR/run/settings"
	ln -sfn "$CACHE/bin" "$DIR/bin"
	ln -sf "$CACHE/bin/kubectl" "$DIR/path/kubectl"

	certificate ca /CN=lab-ca
	certificate accounts /CN=service-accounts
	certificate admin /O=system:masters/CN=admin "${leaf[@]}"
	certificate server /CN=lab "${leaf[@]}" -addext \
		"subjectAltName=IP:127.0.0.1,IP:$NODE_IP,IP:$API_IP,DNS:kubernetes.default.svc,DNS:kubernetes.default.svc.cluster.local"

	install -m 600 /dev/stdin "$DIR/kubeconfig" <<-CONF
		apiVersion: v1
		kind: Config
		current-context: lab
		contexts:
		- name: lab
		  context: {cluster: lab, user: admin, namespace: default}
		clusters:
		- name: lab
		  cluster:
		    server: https://127.0.0.1:$PORT
		    certificate-authority-data: $(base64 -w0 "$DIR/etc/ca.crt")
		users:
		- name: admin
		  user:
		    client-certificate-data: $(base64 -w0 "$DIR/etc/admin.crt")
		    client-key-data: $(base64 -w0 "$DIR/etc/admin.key")
	CONF
	cat >"$DIR/env" <<-CONF
		export KUBECONFIG=$DIR/kubeconfig KUBECACHEDIR=$DIR/kubectl PATH=$DIR/path:\$PATH K8S_LAB=$DIR
		export LAB_IMAGE=$IMAGE LAB_NODE_IP=$NODE_IP LAB_NETNS=$DIR/run/netns
		export LAB_HTTP_LISTEN=127.0.0.1:$((PORT + 1)) LAB_HTTP_URL=http://$NODE_IP:$((PORT + 1))
	CONF
}

start_control_plane() {
	local client=(--kubeconfig="$DIR/kubeconfig" --leader-elect=false --secure-port=0)
	start etcd lab "$DIR/bin/etcd" --data-dir="$DIR/etcd" --unsafe-no-fsync --logger=zap
	relay api host "127.0.0.1:$PORT" lab "127.0.0.1:$PORT"
	await etcd healthy 2379/health
	start apiserver lab "$DIR/bin/kube-apiserver" --etcd-servers=http://127.0.0.1:2379 \
		--secure-port="$PORT" --advertise-address="$NODE_IP" --service-cluster-ip-range="${API_IP%.*}.0/24" \
		--tls-cert-file="$DIR/etc/server.crt" --tls-private-key-file="$DIR/etc/server.key" \
		--client-ca-file="$DIR/etc/ca.crt" --authorization-mode=RBAC \
		--service-account-issuer=https://kubernetes.default.svc \
		--service-account-key-file="$DIR/etc/accounts.crt" --service-account-signing-key-file="$DIR/etc/accounts.key" \
		--kubelet-client-certificate="$DIR/etc/admin.crt" --kubelet-client-key="$DIR/etc/admin.key" \
		--kubelet-preferred-address-types=InternalIP
	await "the API server" kubectl get --raw /readyz
	start controller-manager lab "$DIR/bin/kube-controller-manager" "${client[@]}" --kube-api-qps=200 --kube-api-burst=400 \
		--root-ca-file="$DIR/etc/ca.crt" --service-account-private-key-file="$DIR/etc/accounts.key" \
		--flex-volume-plugin-dir="$DIR/node/volume-plugins"
	start scheduler lab "$DIR/bin/kube-scheduler" "${client[@]}"
}
