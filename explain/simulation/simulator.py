"""Answering a question about a cluster, by letting the real programs play it out."""

from collections.abc import Callable, Collection, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from kubeplace.clusters.local.scheduler import Scheduler
from kubeplace.explain.inputs.manifests import Key
from kubeplace.explain.inputs.snapshot import ClusterSnapshot
from kubeplace.explain.inputs.what_if import WhatIf
from kubeplace.explain.result import Answer, Outcome, PodResult
from kubeplace.explain.simulation.applying import Applier
from kubeplace.explain.simulation.cluster import SimulatedCluster
from kubeplace.explain.simulation.control_plane import SCHEDULER, ControlPlane, Unreadable
from kubeplace.explain.simulation.disruption import Disruptor
from kubeplace.explain.simulation.fitting import depends_on_ties, measure_fit
from kubeplace.explain.simulation.loading import Loader
from kubeplace.explain.simulation.placing import Placer
from kubeplace.explain.simulation.remarks import remark_on_pods, remark_on_release
from kubeplace.explain.simulation.scheduling import SchedulerDriver
from kubeplace.explain.simulation.scope import Scope
from kubeplace.explain.simulation.store import Store, key_of
from kubeplace.explain.simulation.ties import Ties
from kubeplace.explain.simulation.unknowns import Unknowns
from kubeplace.explain.simulation.validation import find_unreadable
from kubeplace.helpers.kube.labels import LEFT_PENDING_GATE
from kubeplace.helpers.kube.manifests import Manifest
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


class Simulator(ControlPlane):
    """Answers one question after another."""

    def answer(self, question: Question) -> Answer:
        """With every tie going to the first by name."""
        return self.load(question)(Ties())

    def load(self, question: Question) -> Callable[[Ties], Answer]:
        """Returns what plays the question out, which may be called for one way after another to break ties."""
        scheduler = self.scheduler
        if question.scheduler_config is not None:
            scheduler = self._scheduler(question.scheduler_config)
            scheduler.validate()
        scope = Scope(question.snapshot, question.what_if)
        loader = Loader(self, question.snapshot, scope, question.admission_plugins)
        loaded: list[Manifest] = []
        last: Store | None = None

        @contextmanager
        def as_loaded() -> Iterator[Store]:
            nonlocal loaded, last
            if last is None:
                loaded = loader.load()
            else:
                last.roll_back()
            try:
                last = Store(self.etcd, loaded, self.group.check)
                yield last
            except Unreadable as unreadable:
                find_unreadable(self.api, question.snapshot.of_kind(unreadable.kind))
                raise
            finally:
                self.stop_acting()
                if last and "ResourceQuota" in last.changed_kinds:
                    self.forget_admission()
                    last.close()
                    last = None

        def play(ties: Ties) -> Answer:
            """Each workload's room is measured in a cluster that the others' extra replicas have not filled."""
            first, *others = question.what_if.fit or [None]
            with as_loaded() as store:
                answer = _Play(self, store, loader, question, scheduler, ties).run(first)
            for workload in others:
                with as_loaded() as store:
                    again = Ties([step.chosen for step in ties.steps if len(step.options) > 1])
                    answer.fits += _Play(self, store, loader, question, scheduler, again).run(workload).fits
            return answer

        return play


class _Play:
    def __init__(
        self,
        plane: ControlPlane,
        store: Store,
        loader: Loader,
        question: Question,
        scheduler: Scheduler,
        ties: Ties,
    ) -> None:
        self._plane, self._question, self._config, self._scope = plane, question, scheduler, loader.scope
        self._cluster = cluster = SimulatedCluster(plane, store, question.snapshot, loader.scope, ties)
        self._scheduler = SchedulerDriver(plane, scheduler, store, ties, cluster.wait)
        cluster.checks.append(self._scheduler.check)
        unknowns = Unknowns(
            store, question.snapshot, cluster.drivers, loader.priorities, self._scheduler.profiles
        )
        self._placer = Placer(cluster, self._scheduler, unknowns, ties, question.is_questioned)
        self._applier = Applier(cluster, self._placer, unknowns)

    def run(self, to_fit: Key | None) -> Answer:
        snapshot, what_if = self._question.snapshot, self._question.what_if
        cluster, placer, applier = self._cluster, self._placer, self._applier
        with closing(self._scheduler):
            self._plane.api.check()
            self._scheduler.restart()
            cluster.start()
            if self._scope.watches_nodes:
                cluster.wait_for_node_controller()
            placer.come_to_rest()
            for workload in self._scope.run_first:
                applier.apply(workload, must_place=False)
            background = set(placer.results)
            for workload in snapshot.workloads:
                applier.apply(workload, must_place=not (what_if.leaving or what_if.fit))
            answer = Answer([], snapshot.notes)
            background |= {uid for uid, result in placer.results.items() if result.workload[0] == "DaemonSet"}
            if what_if.leaving:
                answer.disruption = Disruptor(cluster, placer, what_if).disrupt()
            answer.pods = self._results(background)
            answer.stuck = {
                workload.key: old
                for workload in snapshot.workloads
                if workload.key in applier.made and (old := applier.old_pods(applier.made[workload.key]))
            }
            for workload in (workload for workload in snapshot.workloads if workload.key == to_fit):
                if not (self._question.explores_ties and depends_on_ties(workload)):
                    self._scheduler.stop_scoring()
                answer.fits.append(measure_fit(applier, workload, what_if.fit[workload.key]))
        remark_on_release(snapshot, Release.parse(self._plane.versions[SCHEDULER]))
        return answer

    def _results(self, background: set[str]) -> list[PodResult]:
        """Of the pods that were asked about, and are still there or were preempted."""
        question, placer, store = self._question, self._placer, self._cluster.store
        notes, given = question.snapshot.notes, {workload.key for workload in question.snapshot.workloads}
        preempted = {*result.preempted for result in placer.results.values()}
        results, placed = [], []
        for uid, result in placer.results.items():
            pod = placer.pods.get(uid)
            if pod and store.latest(pod) is None and result.full_name not in preempted:
                continue
            if uid not in background or result.workload in given:
                results.append(result)
                placed += [(result, pod)] if pod else []
            elif result.outcome is not Outcome.PLACED:
                notes.add(
                    "the cluster's own workloads have pods that found no place", "/".join(result.workload[1:])
                )
        makers = [
            made for key, made in self._applier.made.items() if key in given or question.what_if.leaving
        ]
        makers += filter(
            None,
            (
                store.get(*key)
                for key in self._scope.acting
                if question.what_if.leaving and key[0] != "DaemonSet"
            ),
        )
        makers = [maker for maker in makers if store.owner_of(maker) is None]
        results += [*self._applier.results_of_unmade(maker) for maker in makers]
        for pod in store.all("Pod"):
            if {"name": LEFT_PENDING_GATE} in (pod["spec"].get("schedulingGates") or []):
                notes.add(
                    "pods with no nodeName were left Pending, and take no room", "/".join(key_of(pod)[1:])
                )
        remark_on_pods(question.snapshot, self._config, question.admission_plugins, placed)
        return results
