# What the case of default spread constraints needs beside kubeplace-synthetic-nodes. Its Services are headless.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubeplace-services
rules:
  - {apiGroups: [""], resources: [services], verbs: [create, get, delete]}
