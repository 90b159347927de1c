# What `--karmada-context` needs in Karmada's own API server. Bind it with a ClusterRoleBinding.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubeplace-karmada
rules:
  - {apiGroups: [""], resources: [namespaces], verbs: [create, get, list, delete]}
  - {apiGroups: [""], resources: [events], verbs: [list, watch]}
  - {apiGroups: [apps], resources: [deployments], verbs: [create, get, list, watch, patch, delete]}
  - {apiGroups: [cluster.karmada.io], resources: [clusters], verbs: [get, list]}
  - apiGroups: [policy.karmada.io]
    resources: [propagationpolicies, clusterpropagationpolicies]
    verbs: [create, get, patch, delete]
  - {apiGroups: [work.karmada.io], resources: [resourcebindings], verbs: [get, delete]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [kubeplace-run], verbs: [get, patch]}
