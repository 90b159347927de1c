# Broken on purpose: these kubelets do not enforce CPU limits, so the CPU cases must fail.
kind: Cluster
kubeadmConfigPatches:
  - |
    kind: KubeletConfiguration
    cpuCFSQuota: false
