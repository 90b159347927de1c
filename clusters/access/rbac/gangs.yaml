# What the gang cases need beside kubeplace-synthetic-nodes.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubeplace-gangs
rules:
  - {apiGroups: [scheduling.k8s.io], resources: [podgroups, compositepodgroups], verbs: [create, get, patch, delete]}
