# What a Trainyard worker needs in each namespace where it runs jobs:
#   kubectl apply --namespace NAMESPACE -f rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: trainyard
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: trainyard
rules:
  # One of these two is enough if the cluster's config names its kind.
  - apiGroups: [kubeflow.org]
    resources: [pytorchjobs]
    verbs: [create, list, watch, delete]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [create, list, watch, delete]
  # Patches let a pod be scheduled, and stop it without losing its log.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, patch, delete]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  # Only events say why a pod was not created, or why a volume can't be mounted.
  - apiGroups: [""]
    resources: [events]
    verbs: [list, watch]
  # Each attempt has a Secret, and an Indexed Job on several nodes has a headless Service.
  - apiGroups: [""]
    resources: [secrets, services]
    verbs: [create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: trainyard
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: trainyard
subjects:
  - kind: ServiceAccount
    name: trainyard
