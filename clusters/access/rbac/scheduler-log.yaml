# Lets a run read exact scores from a verbose scheduler's log. Bind it with a RoleBinding.
# RBAC cannot select pods by label: list your scheduler pods under `resourceNames` to narrow it.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kubeplace-scheduler-log
  namespace: kube-system
rules:
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
