# What the descheduler cases need beside kubeplace-synthetic-nodes. The descheduler runs as the same user.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubeplace-descheduler
rules:
  # The descheduler reads these in the whole cluster, whatever its policy selects.
  - {apiGroups: [""], resources: [nodes, namespaces, pods, persistentvolumeclaims], verbs: [list, watch]}
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [list, watch]}
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  # The cases' own pods, their owners and their budgets.
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  - {apiGroups: [apps], resources: [replicasets, daemonsets], verbs: [create, delete]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [create, get, list, watch, delete]}
