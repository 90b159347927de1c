# yaml-language-server: $schema=../../runner/scenario.schema.json
kind: KubeplaceScenario
version: 1
description: Each database replica gets a zone of its own, and a fourth waits.
nodes: [../manifests/nodes.yaml]
pods:
- apiVersion: apps/v1
  kind: StatefulSet
  metadata: {name: db, namespace: shop}
  spec:
    replicas: 4
    selector:
      matchLabels: {app: db}
    template:
      metadata:
        labels: {app: db}
      spec:
        affinity:
          podAntiAffinity:
            requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: topology.kubernetes.io/zone
              labelSelector:
                matchLabels: {app: db}
        containers:
        - name: db
          image: registry.example/shop/db:17
          resources:
            requests: {cpu: 2, memory: 4Gi}
expect:
- {pod: db-0, oneOf: [general-a, general-b, general-c]}
- {pod: db-2, pending: false}
- pod: db-3
  pending: true
  ruledOut:
    general-b: anti-affinity
