# Broken on purpose: the workers' kubelets take their samples too seldom, so the case on statistics must fail.
kind: Cluster
kubeadmConfigPatches:
  - |
    apiVersion: kubeadm.k8s.io/v1beta3
    kind: JoinConfiguration
    nodeRegistration:
      kubeletExtraArgs: {housekeeping-interval: 2m}
  - |
    apiVersion: kubeadm.k8s.io/v1beta4
    kind: JoinConfiguration
    nodeRegistration:
      kubeletExtraArgs: [{name: housekeeping-interval, value: 2m}]
