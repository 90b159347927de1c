# yaml-language-server: $schema=../../runner/scenario.schema.json
kind: KubeplaceScenario
version: 1
description: Checkout goes to the node that already holds its 900 MiB image.
nodes: [../manifests/nodes.yaml]
pods: [../manifests/checkout.yaml]
expect:
- pod: checkout
  node: general-a
  scores:
    general-a: {ImageLocality: 16}
    general-b: {ImageLocality: 0}
  ruledOut:
    small-a: Insufficient cpu
    gpu-a: untolerated taint
