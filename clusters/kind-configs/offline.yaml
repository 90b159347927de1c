# What the offline node image needs.
kind: Cluster
networking:
  # The image configures its own pod network, and has no kube-proxy or CoreDNS.
  disableDefaultCNI: true
  kubeProxyMode: none
kubeadmConfigPatches:
  - |
    kind: InitConfiguration
    skipPhases: [preflight, addon/coredns, addon/kube-proxy]
    patches: {directory: /kind/patches}
  - |
    kind: ClusterConfiguration
    imageRepository: localhost
    # Up to 1.35, kubeadm chooses etcd's flags by this tag. build-node-image.sh gives the image the same one.
    etcd: {local: {imageTag: 3.4.16}}
  # From 1.35 a kubelet refuses cgroup v1 unless told otherwise. Older ones pass over the field.
  - |
    kind: KubeletConfiguration
    failCgroupV1: false
