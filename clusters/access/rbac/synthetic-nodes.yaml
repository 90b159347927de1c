# What `--allow-synthetic-nodes` needs beside kubeplace-basic.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubeplace-synthetic-nodes
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [create, get, watch, patch, delete]}
  - {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [create, get, list, update, patch, delete]}
  - {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [create, get, list, delete]}
  # The policy that keeps other pods off the synthetic nodes, and a dry run that shows it to hold.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
    verbs: [create, get, list, delete]
  - {apiGroups: [""], resources: [pods/binding], verbs: [create]}
  # Used only inside the cases' own namespaces: lifting gates, and standing in for a kubelet's reports.
  - {apiGroups: [""], resources: [pods, pods/status], verbs: [patch]}
  - {apiGroups: [""], resources: [limitranges], verbs: [create, get, list, patch, delete, deletecollection]}
  - {apiGroups: [apps], resources: [replicasets], verbs: [create, get, patch, delete]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [create, get, delete]}
---
# Heartbeats, and the lock that holds the node count still. Bind it with a RoleBinding.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kubeplace-synthetic-nodes
  namespace: kube-node-lease
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, list, patch, delete]}
