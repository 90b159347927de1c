"""One run through a question: the cluster comes to rest, workloads are applied, and nodes leave."""

from collections.abc import Callable, Collection
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from kubeplace.clusters.local.scheduler import Scheduler
from kubeplace.explain.inputs.manifests import Key
from kubeplace.explain.inputs.snapshot import ClusterSnapshot
from kubeplace.explain.inputs.what_if import WhatIf
from kubeplace.explain.result import Answer, Outcome, PodResult
from kubeplace.explain.simulation.applying import Applier
from kubeplace.explain.simulation.cluster import SimulatedCluster
from kubeplace.explain.simulation.control_plane import SCHEDULER
from kubeplace.explain.simulation.disruption import Disruptor
from kubeplace.explain.simulation.fitting import depends_on_ties, measure_fit
from kubeplace.explain.simulation.loading import Loader
from kubeplace.explain.simulation.placing import Placer
from kubeplace.explain.simulation.remarks import remark_on_pods, remark_on_release
from kubeplace.explain.simulation.scheduling import SchedulerDriver
from kubeplace.explain.simulation.store import Store, full_name
from kubeplace.explain.simulation.ties import Ties
from kubeplace.explain.simulation.unknowns import Unknowns
from kubeplace.helpers.kube.labels import LEFT_PENDING_GATE
from kubeplace.helpers.kube.version import Release


@dataclass(frozen=True)
class Question:
    snapshot: ClusterSnapshot
    what_if: WhatIf = field(default_factory=WhatIf)
    scheduler_config: Path | None = None
    """In place of the settings'."""
    admission_plugins: Collection[str] = ()
    """Beside those that are on by default."""
    is_questioned: Callable[[Key], bool] = lambda _: False
    """Whether each pod of the workload needs reasons of its own, however many there are."""
    explores_ties: bool = False


class Simulation:
    def __init__(
        self, store: Store, loader: Loader, question: Question, config: Scheduler, ties: Ties
    ) -> None:
        self._plane, self._scope, self._store = loader.plane, loader.scope, store
        self._question, self._config = question, config
        snapshot = question.snapshot
        self._cluster = cluster = SimulatedCluster(loader.plane, store, snapshot, loader.scope, ties)
        self._scheduler = scheduler = SchedulerDriver(loader.plane, config, store, ties, cluster.wait)
        cluster.checks.append(scheduler.check)
        unknowns = Unknowns(store, snapshot, cluster.drivers, loader.priorities, scheduler.profiles)
        self._placer = Placer(cluster, scheduler, unknowns, ties, question.is_questioned)
        self._applier = Applier(cluster, self._placer, unknowns)
        self._given = {workload.key for workload in snapshot.workloads}

    def run(self, to_fit: Key | None) -> Answer:
        snapshot, what_if = self._question.snapshot, self._question.what_if
        answer = Answer([], snapshot.notes)
        with closing(self._scheduler):
            before = self._bring_to_rest()
            for workload in snapshot.workloads:
                self._applier.apply(workload, must_place=not (what_if.leaving or what_if.fit))
            if what_if.leaving:
                answer.disruption = Disruptor(self._cluster, self._placer, what_if).disrupt()
            answer.pods = [*self._results(before), *self._unmade()]
            answer.stuck = {
                key: old
                for key, made in self._applier.made.items()
                if key in self._given and (old := self._applier.old_pods(made))
            }
            for workload in (workload for workload in snapshot.workloads if workload.key == to_fit):
                if not (self._question.explores_ties and depends_on_ties(workload)):
                    self._scheduler.stop_scoring()
                answer.fits.append(measure_fit(self._applier, workload, what_if.fit[workload.key]))
        for pod in self._store.all("Pod"):
            if {"name": LEFT_PENDING_GATE} in (pod["spec"].get("schedulingGates") or []):
                remark = "pods with no nodeName were left Pending, and take no room"
                snapshot.notes.add(remark, full_name(pod))
        remark_on_release(snapshot, Release.parse(self._plane.versions[SCHEDULER]))
        return answer

    def _bring_to_rest(self) -> set[str]:
        """The cluster before anything is applied. Returns the UIDs of the pods that were made for that."""
        placer = self._placer
        self._scheduler.restart()
        self._cluster.start()
        if self._scope.watches_nodes:
            self._cluster.wait_for_node_controller()
        for claim in self._scope.new_claims:
            self._applier.make_claim(claim)
        placer.deferred, placer.names.earlier = set(self._given), self._given
        placer.come_to_rest()
        for workload in self._scope.run_first:
            self._applier.apply(workload, must_place=False)
        placer.names.earlier = set()
        return set(placer.results)

    def _results(self, before: set[str]) -> list[PodResult]:
        """Of the pods that the question brought about, and that are still there or were preempted."""
        question, placer = self._question, self._placer
        written = {workload.key for workload in self._scope.run_first}
        preempted = {*result.preempted for result in placer.results.values()}
        kept = {}
        for uid, result in placer.results.items():
            if (
                uid in placer.pods
                and not self._store.latest(placer.pods[uid])
                and result.full_name not in preempted
            ):
                continue
            is_own_daemon = result.workload[0] == "DaemonSet" and result.workload not in self._given
            is_troubled = result.outcome is not Outcome.PLACED
            if not (uid in before or is_own_daemon) or (is_troubled and result.workload in written):
                kept[uid] = result
            elif is_troubled:
                remark = "the cluster's own workloads have pods that found no place"
                question.snapshot.notes.add(remark, "/".join(result.workload[1:]))
        placed = ((result, placer.pods[uid]) for uid, result in kept.items() if uid in placer.pods)
        remark_on_pods(question.snapshot, self._config, question.admission_plugins, placed)
        return list(kept.values())

    def _unmade(self) -> list[PodResult]:
        disrupted = self._scope.acting if self._question.what_if.leaving else ()
        own = filter(None, (self._store.get(*key) for key in disrupted if key[0] != "DaemonSet"))
        makers = [*self._applier.made.values(), *(maker for maker in own if not self._store.owner_of(maker))]
        return [*self._applier.results_of_unmade(maker) for maker in makers]
