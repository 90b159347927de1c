# A member cluster for Karmada.
kind: Cluster
nodes:
  - role: control-plane
