# A worker inside the cluster that it serves, with the rights in rbac.yaml. Set the image, the store and Temporal's
# address, put any keys in the Secret trainyard-worker, and then:
#   kubectl apply --namespace NAMESPACE -f rbac.yaml -f worker.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: trainyard-worker
data:
  config.yaml: |
    clusters:
      k8s:
        backend: kubernetes
        root: /var/lib/trainyard/k8s
        store: s3://example-bucket/k8s
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: trainyard-worker
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 50Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: trainyard-worker
spec:
  # Workers of one cluster must share its root, so more than one needs a ReadWriteMany volume.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: trainyard-worker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: trainyard-worker}
    spec:
      serviceAccountName: trainyard
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          image: registry.example.com/trainyard:VERSION
          args: [worker, --listen, ":9464"]
          env:
            - {name: TEMPORAL_ADDRESS, value: "temporal.example.com:7233"}
          envFrom:
            - secretRef: {name: trainyard-worker, optional: true}
          ports:
            - {name: metrics, containerPort: 9464}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 250m, memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/trainyard, readOnly: true}
            - {name: root, mountPath: /var/lib/trainyard}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: config, configMap: {name: trainyard-worker}}
        - {name: root, persistentVolumeClaim: {claimName: trainyard-worker}}
        - {name: tmp, emptyDir: {}}
