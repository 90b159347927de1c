# The cluster of `--target kind`. The other files here, and `--kind-config`, are laid over it.
kind: Cluster
apiVersion: kind.x-k8s.io/v1alpha4
nodes:
  - role: control-plane
  - role: worker
  - role: worker
kubeadmConfigPatches:
  # kind applies the one that has its kubeadm's version. Only `vmodule` is needed: it logs the scores.
  # The rest is for speed, and keeps a busy machine from costing a component its leadership.
  # The TTL controller and TaintNodesByCondition would each have every synthetic node written again.
  - |
    apiVersion: kubeadm.k8s.io/v1beta3
    kind: ClusterConfiguration
    scheduler:
      extraArgs: {vmodule: schedule_one=10, leader-elect: "false", kube-api-qps: "1000", kube-api-burst: "2000"}
    controllerManager:
      extraArgs:
        leader-elect: "false"
        kube-api-qps: "200"
        kube-api-burst: "400"
        controllers: "*,bootstrapsigner,tokencleaner,-ttl"
    apiServer:
      extraArgs: {disable-admission-plugins: TaintNodesByCondition, enable-priority-and-fairness: "false"}
    etcd:
      local:
        extraArgs: {unsafe-no-fsync: "true"}
  - |
    apiVersion: kubeadm.k8s.io/v1beta4
    kind: ClusterConfiguration
    scheduler:
      extraArgs:
        - {name: vmodule, value: schedule_one=10}
        - {name: leader-elect, value: "false"}
        - {name: kube-api-qps, value: "1000"}
        - {name: kube-api-burst, value: "2000"}
    controllerManager:
      extraArgs:
        - {name: leader-elect, value: "false"}
        - {name: kube-api-qps, value: "200"}
        - {name: kube-api-burst, value: "400"}
        - {name: controllers, value: "*,bootstrapsigner,tokencleaner,-ttl"}
    apiServer:
      extraArgs:
        - {name: disable-admission-plugins, value: TaintNodesByCondition}
        - {name: enable-priority-and-fairness, value: "false"}
    etcd:
      local:
        extraArgs:
          - {name: unsafe-no-fsync, value: "true"}
  # A kubelet can drop the lines that are written at the very moment of a rotation, so rotate seldom.
  - |
    kind: KubeletConfiguration
    containerLogMaxSize: 100Mi
  # With kind's own settings, allocatable would simply be the capacity.
  - |
    kind: KubeletConfiguration
    kubeReserved: {cpu: 20m, memory: 64Mi}
    systemReserved: {cpu: 30m, memory: 32Mi}
    evictionHard: {memory.available: 16Mi}
