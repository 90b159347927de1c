# What a few scheduler cases need beside kubeplace-synthetic-nodes: headless Services, and resizing their pods.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubeplace-workloads
rules:
  - {apiGroups: [""], resources: [services], verbs: [create, get, delete]}
  - {apiGroups: [""], resources: [pods/resize], verbs: [patch]}
