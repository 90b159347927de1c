# What `--karmada-members` needs in each of the two members. Bind it with a ClusterRoleBinding.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubeplace-karmada-member
rules:
  - {apiGroups: [""], resources: [namespaces], verbs: [create, get, list, delete]}
  - {apiGroups: [apps], resources: [deployments], verbs: [get, list, watch]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [kubeplace-run], verbs: [get, patch]}
