# What the volume cases need beside kubeplace-synthetic-nodes.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubeplace-volumes
rules:
  - {apiGroups: [""], resources: [persistentvolumes, persistentvolumeclaims], verbs: [create, get, list, patch, delete]}
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, csidrivers, csinodes, csistoragecapacities, volumeattachments]
    verbs: [create, get, list, patch, delete]
