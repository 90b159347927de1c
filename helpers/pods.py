"""The pods of one sandbox: handing them to the scheduler and hearing its answer."""

from contextlib import ExitStack
from functools import cached_property
from itertools import count

from kubeplace.helpers.admission import not_yet
from kubeplace.helpers.cluster import Cluster
from kubeplace.helpers.decision import Decision, is_decided
from kubeplace.helpers.errors import EnvironmentFault
from kubeplace.helpers.objects import condition, merged
from kubeplace.helpers.paths import Manifest, collection, name_of, path_of
from kubeplace.helpers.waiting import REQUEST, SCHEDULING, Hopeless, eventually
from kubeplace.helpers.watch import Watch

__tracebackhide__ = True


class Pods:
    def __init__(self, cluster: Cluster, namespace: str, labels: dict[str, str], cleanup: ExitStack) -> None:
        self._cluster, self._namespace, self._labels, self._cleanup = cluster, namespace, labels, cleanup
        self.path = collection("v1", "Pod", namespace)
        self._serial = count(1)

    @cached_property
    def watch(self) -> Watch:
        return self._cleanup.enter_context(Watch(self._cluster.api, self.path))

    def completed(self, manifest: Manifest) -> Manifest:
        """The pod or pod template with the run's labels, scheduler and image filled in."""
        spec = {"schedulerName": self._cluster.scheduler_name} | manifest["spec"]
        image = self._cluster.workloads.linux_image
        for group in ("containers", "initContainers"):
            spec[group] = [each | {"image": each.get("image") or image} for each in spec.get(group, [])]
        return merged(manifest | {"spec": spec}, {"metadata": {"labels": self._labels}})

    def create(self, manifest: Manifest, stem: str = "pod", **query: object) -> Manifest:
        """Create the pod as it is, with no confinement."""
        name = manifest["metadata"].get("name") or f"{stem}-{next(self._serial)}"
        identity = {"metadata": {"name": name, "namespace": self._namespace}}
        self.watch.deleted.pop(name, None)
        complete = merged(self.completed(manifest), identity)

        def attempt() -> Manifest:
            # Each API server hears of the sandbox's new classes in its own time.
            with not_yet(f"no PriorityClass with name {self._namespace}-"):
                return self._cluster.api.create(complete, **query)

        what = "admission to know the pod's priority class"
        return eventually(attempt, what=what, within=REQUEST, every=0.005, blame=EnvironmentFault)

    def delete(self, manifest: Manifest) -> None:
        self._cluster.api.delete(path_of(manifest))

    def answer(self, created: Manifest) -> Decision:
        """Wait until the scheduler has bound the pod or found it no place."""
        name, latest = name_of(created), created

        def verdict(pods: dict[str, Manifest]) -> Manifest:
            nonlocal latest
            latest = pods.get(name) or self.watch.deleted.get(name, latest)
            if name in self.watch.deleted and not is_decided(latest):
                raise Hopeless("something else deleted the pod")
            return condition(latest, "PodScheduled")

        self.watch.until(
            verdict,
            lambda _: is_decided(latest),
            what=f"{created['spec']['schedulerName']} to decide on {self._namespace}/{name}",
            within=SCHEDULING,
            blame=EnvironmentFault,
        )
        return Decision(latest)

    def trial(self, manifest: Manifest, stem: str) -> Decision:
        """Get the scheduler's answer for a pod, and take the pod away again."""
        decision = self.answer(self.create(manifest, stem))
        self.delete(decision.pod)
        return decision
