"""The priority classes that pods name, but that were not given. Admission would refuse those pods."""

from collections.abc import Iterable

from kubeplace.explain.inputs.snapshot import ClusterSnapshot
from kubeplace.helpers.kube.manifests import Manifest
from kubeplace.helpers.objects import SYSTEM_PRIORITIES, priority_class


class Priorities:
    """`specs` are those of every pod that may come before admission."""

    def __init__(self, snapshot: ClusterSnapshot, specs: Iterable[Manifest]) -> None:
        self._given = {entry.name for entry in snapshot.of_kind("PriorityClass")}
        self._made = {name: priority_class(name, value) for name, value in SYSTEM_PRIORITIES.items()}
        self.unknown: set[str] = set()
        """Those that count as 0, for want of a pod that tells their value."""
        specs = list(specs)
        telling = {
            _class_of(spec): spec
            for spec in (*(pod.spec for pod in snapshot.of_kind("Pod")), *specs)
            if "priority" in spec
        }
        for name in filter(None, {_class_of(spec) for spec in specs} - self._given - self._made.keys()):
            if told := telling.get(name):
                policy = {"preemptionPolicy": told["preemptionPolicy"]} if "preemptionPolicy" in told else {}
                self._made[name] = priority_class(name, told["priority"], **policy)
            elif "PriorityClass" not in snapshot.whole_kinds:
                self._made[name] = priority_class(name, 0)
                self.unknown.add(name)

    @property
    def classes(self) -> list[Manifest]:
        return [self._made[name] for name in sorted(self._made.keys() - self._given)]


def by_class(spec: Manifest) -> Manifest:
    """The spec with its priority told by a class alone, which is all that admission takes."""
    if "priority" not in spec:
        return spec
    rest = {key: spec[key] for key in spec if key not in ("priority", "preemptionPolicy")}
    return rest | ({"priorityClassName": name} if (name := _class_of(spec)) else {})


def _class_of(spec: Manifest) -> str | None:
    policy = "-never" if spec.get("preemptionPolicy") == "Never" else ""
    made_up = f"kubeplace-priority-{spec['priority']}{policy}" if spec.get("priority") else None
    return spec.get("priorityClassName") or made_up
