# Lets nodes list DaemonSets, so that a new one pulls their images while its kubelet starts.
# Every node can then read every DaemonSet's template, including any secret that is written into one.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: nodeup-prepull}
rules: [{apiGroups: [apps], resources: [daemonsets], verbs: [list]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: nodeup-prepull}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nodeup-prepull}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:nodes"}]
