# What the cases on in-place resizes need beside kubeplace-basic and kubeplace-cpu-limits.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubeplace-resize
rules:
  - {apiGroups: [""], resources: [pods/resize], verbs: [patch]}
