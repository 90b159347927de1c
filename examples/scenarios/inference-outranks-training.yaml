# yaml-language-server: $schema=../../runner/scenario.schema.json
kind: KubeplaceScenario
version: 1
description: Inference takes the only GPU from a training run.
nodes: [../manifests/nodes.yaml]
running:
- apiVersion: scheduling.k8s.io/v1
  kind: PriorityClass
  metadata: {name: serving}
  value: 1000
- apiVersion: v1
  kind: Pod
  metadata: {name: training, namespace: research}
  spec:
    nodeName: gpu-a
    containers:
    - name: train
      image: registry.example/research/train:9
      resources:
        limits: {nvidia.com/gpu: 1}
pods:
- apiVersion: v1
  kind: Pod
  metadata: {name: inference, namespace: shop}
  spec:
    priorityClassName: serving
    tolerations:
    - {key: nvidia.com/gpu, operator: Exists}
    containers:
    - name: model
      image: registry.example/shop/recommend:2
      resources:
        limits: {nvidia.com/gpu: 1}
expect:
- pod: inference
  node: gpu-a
  preempts: [research/training]
