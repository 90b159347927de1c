"""Names for the pods whose real names are random: NAME-0, NAME-1 and so on, as they are placed."""

from collections.abc import Iterator
from itertools import count

from kubeplace.explain.inputs.manifests import Key
from kubeplace.explain.inputs.snapshot import ClusterSnapshot
from kubeplace.explain.inputs.workloads import ordinal_names, replica_count


class ReplicaNames:
    def __init__(self, snapshot: ClusterSnapshot) -> None:
        pods = (*snapshot.of_kind("Pod"), *(entry for entry in snapshot.workloads if entry.kind == "Pod"))
        self._taken = {(pod.namespace, pod.name) for pod in pods}
        self._sizes = {entry.key: replica_count(entry.kind, entry.spec) for entry in snapshot.workloads}
        for entry in snapshot.workloads:
            if entry.kind == "StatefulSet":
                self._taken |= {(entry.namespace, name) for name in ordinal_names(entry.name, entry.spec)}
        self._names: dict[Key, Iterator[str]] = {}
        self.earlier: set[Key] = set()
        """The workloads that are yet to be applied, so that their pods are an earlier version's."""

    def next_for(self, workload: Key) -> str:
        if workload in self.earlier:
            workload = (workload[0], workload[1], f"{workload[2]}-old")
        kind, namespace, stem = workload
        if workload not in self._names:
            ordinals = range(max(self._sizes.get(workload, 1), 1))
            while any((namespace, f"{stem}-{ordinal}") in self._taken for ordinal in ordinals):
                stem += f"-{kind.lower()}"
            self._names[workload] = (f"{stem}-{ordinal}" for ordinal in count())
        name = next(name for name in self._names[workload] if (namespace, name) not in self._taken)
        self._taken.add((namespace, name))
        return name
