# What `--target existing` needs by default. Bind it with a ClusterRoleBinding: namespaces are made per case.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubeplace-basic
rules:
  - {apiGroups: [""], resources: [namespaces], verbs: [create, get, list, delete]}
  - {apiGroups: [""], resources: [serviceaccounts], verbs: [create]}
  - {apiGroups: [""], resources: [pods], verbs: [create, get, list, watch, delete, deletecollection]}
  - {apiGroups: [""], resources: [nodes, events], verbs: [list]}
  # The run's sign of life. RBAC cannot limit `create` by name.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [kubeplace-run], verbs: [get, patch]}
