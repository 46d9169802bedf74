# shellcheck shell=bash disable=SC2016  # single-quoted scripts are expanded by the shell that runs them
# The Kubeflow training operator and its webhook.

apply() { kubectl apply --server-side --force-conflicts --validate=false -f "$1" >/dev/null; }

# In a cluster the operator's certificate reaches it through a mounted Secret.
copy_webhook_certificate() {
	local file certs=$DIR/operator/k8s-webhook-server/serving-certs
	mkdir -p "$certs"
	for file in tls.key tls.crt; do
		kubectl -n kubeflow get secret training-operator-webhook-cert -o "jsonpath={.data.${file/./\\.}}" |
			base64 -d >"$certs/new" && [[ -s $certs/new ]] && mv "$certs/new" "$certs/$file" || return
	done
}

start_operator() {
	running operator && return
	apply "$CACHE/pytorchjobs.yaml"
	apply - <<-YAML
		{apiVersion: v1, kind: Namespace, metadata: {name: kubeflow}}
		---
		{apiVersion: v1, kind: Secret, metadata: {name: training-operator-webhook-cert, namespace: kubeflow}}
		---
		apiVersion: v1
		kind: Service
		metadata: {name: training-operator, namespace: kubeflow}
		spec: {type: ExternalName, externalName: localhost}
		---
		apiVersion: admissionregistration.k8s.io/v1
		kind: ValidatingWebhookConfiguration
		metadata: {name: validator.training-operator.kubeflow.org}
		webhooks:
		- name: validator.pytorchjob.training-operator.kubeflow.org
		  admissionReviewVersions: [v1]
		  sideEffects: None
		  clientConfig:
		    service: {name: training-operator, namespace: kubeflow, port: 9443, path: /validate-kubeflow-org-v1-pytorchjob}
		  rules:
		  - {apiGroups: [kubeflow.org], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pytorchjobs]}
	YAML
	await "the CRD" kubectl get pytorchjobs
	# It reads its certificate from a fixed path in /tmp, so DIR/operator becomes its /tmp.
	# That may hide the program itself, which is therefore opened first.
	cp "$DIR/kubeconfig" "$DIR/operator/kubeconfig"
	start operator lab unshare --mount \
		bash -c 'exec 3<"$0" && mount -n --bind "$1" /tmp && exec -a "$0" /proc/self/fd/3 "${@:2}"' \
		"$DIR/bin/training-operator.v1" "$DIR/operator" --kubeconfig=/tmp/kubeconfig --enable-scheme=pytorchjob \
		--metrics-bind-address=0 --health-probe-bind-address=127.0.0.1:8081 --pytorch-init-container-image="$IMAGE"
}

webhook_ready() {
	kubectl create --dry-run=server --validate=false -f - <<-YAML
		apiVersion: kubeflow.org/v1
		kind: PyTorchJob
		metadata: {generateName: probe-}
		spec: {pytorchReplicaSpecs: {Worker: {replicas: 1, template: {spec: {containers: [{name: pytorch, image: "$IMAGE"}]}}}}}
	YAML
}
