# What `rollout.kubeconfig` may do. The kubelet's own identity cordons, evicts and reports.
apiVersion: v1
kind: Namespace
metadata: {name: nodeup-system}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: rollout, namespace: nodeup-system}
---
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  name: rollout
  namespace: nodeup-system
  annotations: {kubernetes.io/service-account.name: rollout}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: rollout, namespace: nodeup-system}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create, delete, get, list, patch, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: rollout, namespace: nodeup-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: rollout}
subjects: [{kind: ServiceAccount, name: rollout, namespace: nodeup-system}]
---
# To count the nodes of a pool that are unavailable, and to learn whether a DaemonSet's pod is gone on purpose.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: nodeup-count-nodes}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list]}
  - {apiGroups: [apps], resources: [daemonsets], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: nodeup-count-nodes}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nodeup-count-nodes}
subjects: [{kind: ServiceAccount, name: rollout, namespace: nodeup-system}]
