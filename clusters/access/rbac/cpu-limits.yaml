# What the cases on real kubelets need beside kubeplace-basic: each one's stats summary and configuration.
# This permission also allows running commands in any container, so grant it with care.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubeplace-cpu-limits
rules:
  - {apiGroups: [""], resources: [nodes/proxy], verbs: [get]}
