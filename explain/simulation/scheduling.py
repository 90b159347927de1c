"""The real scheduler of a simulation: starting it, asking it about a copy of a pod, and handing it a pod."""

import re
import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import count

from kubeplace.clusters.local.scheduler import LogFile, Scheduler
from kubeplace.explain.inputs.workloads import controller_of
from kubeplace.explain.simulation.control_plane import SCHEDULER, ControlPlane, check_readable
from kubeplace.explain.simulation.filter_probes import Probe, ProbeResult, probe_pod, probe_profiles
from kubeplace.explain.simulation.store import Store, full_name, uid_of
from kubeplace.explain.simulation.stored_forms import held
from kubeplace.explain.simulation.ties import Ties
from kubeplace.helpers.errors import EnvironmentFault
from kubeplace.helpers.kube.labels import PROBE
from kubeplace.helpers.kube.manifests import Manifest, name_of
from kubeplace.helpers.objects import condition
from kubeplace.helpers.scheduler.extender import ExtenderServer
from kubeplace.helpers.scheduler.messages import (
    LOG_ATTEMPT,
    LOG_POD_GONE,
    LOG_SCORE,
    SCHEDULER_ERROR,
    UNSCHEDULABLE,
)
from kubeplace.helpers.scheduler.profile import DEFAULT_SCHEDULER
from kubeplace.helpers.scheduler.score_log import WeightedScores

type Wait = Callable[[Callable[[], object], str], None]
"""Until the first is true. The second says what for."""

SAMPLE = "percentageOfNodesToScore"
_SCORE = re.compile(rf'{LOG_SCORE} pod="([^"]+)" plugin="([^"]+)" node="([^"]+)" score=(-?\d+)')
_ABOUT_POD = re.compile(rf'({LOG_ATTEMPT}|{LOG_POD_GONE}) pod="([^"]+)"')
# A scheduler that lags behind on these may choose a wrong node. Behind on the others, it finds none.
_MISLEADING = ("Node", "CSIStorageCapacity")
_HINDERING = ("PersistentVolume", "PersistentVolumeClaim", "PodDisruptionBudget", "ResourceClaim")


@dataclass
class Ranking:
    """What the scheduler made of the nodes that fit a pod."""

    feasible: list[str] = field(default_factory=list)
    scores: WeightedScores = field(default_factory=dict)
    winners: list[str] = field(default_factory=list)


class SchedulerDriver:
    """A scheduler places nothing until it has taken in all that existed when it started.

    That is the proof that it knows the cluster, so it is started again whenever a lag could matter.
    """

    def __init__(
        self, plane: ControlPlane, scheduler: Scheduler, store: Store, ties: Ties, wait: Wait
    ) -> None:
        self._plane, self._scheduler, self._store, self._ties, self._wait = (
            plane,
            scheduler,
            store,
            ties,
            wait,
        )
        self._probing = ExtenderServer(filter=self._turn_down)
        self._steering = ExtenderServer(prioritize=self._break_tie, preempt=self._allow_preemption)
        self._passed: dict[str, list[str]] = {}
        self._rankings: dict[str, Ranking] = {}
        self._could_preempt: set[str] = set()
        self._may_preempt: str | None = None
        self._log: _Log | None = None
        self.is_scoring = True
        self._has_answered = self._is_misled = self.may_lag = False
        self._gone: set[str] = set()
        store.listeners.append(self._notice)

    @property
    def profiles(self) -> dict[str, Manifest]:
        """Left to sample, the scheduler would start wherever its last search ended."""
        own = self._scheduler.profiles
        named = {DEFAULT_SCHEDULER: own[self._scheduler.profile]} | own
        return {name: profile | {"schedulerName": name, SAMPLE: 100} for name, profile in named.items()}

    def restart(self) -> None:
        group, profiles = self._plane.group, list(self.profiles.values())
        group.stop(SCHEDULER)
        steering = self._steering.configuration | {"weight": 1}
        if not self.is_scoring:
            del steering["prioritizeVerb"]
        extenders = [
            self._probing.configuration | {"managedResources": [{"name": PROBE}]},
            steering,
            *map(_uncalled, self._scheduler.config.get("extenders") or []),
        ]
        profiles += [*probe_profiles(profile) for profile in profiles]
        command = self._scheduler.command(
            group, self._plane.apiserver.kubeconfig, profiles=profiles, extenders=extenders
        )
        verbosity = f"--vmodule=eventhandlers=3,schedule_one={10 if self.is_scoring else 3}"
        self._log = _Log(LogFile(group.serve(SCHEDULER, [*command, verbosity]).log))
        self._has_answered = self._is_misled = self.may_lag = False
        self._gone.clear()

    def stop_scoring(self) -> None:
        """Writing out every score takes most of a placement's time."""
        if self.is_scoring:
            self.is_scoring, self._is_misled = False, True

    def check(self) -> None:
        if self._log and SCHEDULER in self._plane.group.services and not self._has_answered:
            self._log.read()

    def ask(self, pod: Manifest, probes: Sequence[Probe]) -> list[ProbeResult]:
        self._catch_up()
        copies = [probe_pod(pod, probe) for probe in probes]
        self._store.put(*copies)
        self._wait(lambda: all(map(self._refusal, copies)), f"the scheduler to judge {name_of(pod)}")
        self._has_answered = True
        results = [
            ProbeResult(
                probe, frozenset(self._passed.pop(uid, ())), self._refusal(copy), uid in self._could_preempt
            )
            for probe, copy, uid in zip(probes, copies, map(uid_of, copies), strict=True)
        ]
        self._store.delete(*copies)
        return results

    def hand_over(
        self, pods: Sequence[Manifest], *, may_preempt: bool = False
    ) -> list[tuple[Manifest, Ranking]]:
        """Those that it places, in the order that it did. The others go back behind their gate."""
        self._catch_up()
        self._may_preempt = uid_of(pods[0]) if may_preempt else None
        self._store.change(pods, _released)
        undecided = list(pods)

        def is_done() -> bool:
            while undecided and self._is_decided(undecided[-1]):
                undecided.pop()
            return not undecided

        self._wait(is_done, f"the scheduler to place {name_of(pods[0])}")
        self._has_answered = True
        assert self._log is not None
        order = self._log.attempts()
        if not all(pod["spec"].get("nodeName") for pod in self._current(pods)):
            self._take_back(pods)
        placed = [pod for pod in self._current(pods) if pod["spec"].get("nodeName")]
        placed.sort(key=lambda pod: order.get(full_name(pod), 0))
        return [(pod, self._ranking_of(pod)) for pod in placed]

    def close(self) -> None:
        for server in (self._probing, self._steering):
            server.__exit__()

    def _take_back(self, pods: Sequence[Manifest]) -> None:
        """Left with the scheduler, they would be tried again at any moment."""
        self._plane.group.stop(SCHEDULER)
        self._store.catch_up()
        self._store.change(
            pods, lambda pod: pod if pod["spec"].get("nodeName") else pod | {"spec": held(pod["spec"])}
        )
        self._is_misled = True

    def _ranking_of(self, pod: Manifest) -> Ranking:
        node = pod["spec"]["nodeName"]
        ranking = self._rankings.pop(uid_of(pod), Ranking([node], {}, [node]))
        assert self._log is not None
        # The scheduler goes on if an extender fails, and its scores would then lie unread.
        is_whole = ranking.scores.keys() in (set(), set(ranking.feasible)) and not self._log.has_scores(
            full_name(pod)
        )
        if node not in ranking.winners or not is_whole:
            raise EnvironmentFault(f"the scheduler's answers about {name_of(pod)} contradict each other")
        return ranking

    def _catch_up(self) -> None:
        if self._log is None or self._is_misled:
            self.restart()
        if self._gone and (log := self._log):
            self._wait(lambda: log.has_forgotten(self._gone), "the scheduler to hear of deleted pods")
            self._gone.clear()

    def _current(self, pods: Sequence[Manifest]) -> list[Manifest]:
        return list(filter(None, map(self._store.latest, pods)))

    def _is_decided(self, given: Manifest) -> bool:
        if (pod := self._store.latest(given)) is None or pod["spec"].get("nodeName"):
            return True
        return bool(self._refusal(pod)) and not (self._may_preempt and pod["status"].get("nominatedNodeName"))

    def _refusal(self, pod: Manifest) -> str:
        """After an error the scheduler tries again, but what brought it about is still there."""
        verdict = condition(self._store.latest(pod) or {}, "PodScheduled")
        if verdict.get("reason") == SCHEDULER_ERROR and "127.0.0.1" in verdict.get("message", ""):
            raise EnvironmentFault(f"the scheduler could not judge the pod: {verdict['message']}")
        return str(verdict["message"]) if verdict.get("reason") in (UNSCHEDULABLE, SCHEDULER_ERROR) else ""

    def _notice(self, before: Manifest | None, after: Manifest | None) -> None:
        kind = (after or before or {}).get("kind")
        if kind in _MISLEADING:
            self._is_misled = True
        elif kind in _HINDERING:
            self.may_lag = True
            self._is_misled |= bool(before and after and controller_of(before) != controller_of(after))
            # A device that has come free may be the better choice.
            was_allocated = before is not None and "allocation" in before.get("status", {})
            self._is_misled |= was_allocated and "allocation" not in (after or {}).get("status", {})
        elif kind == "Pod" and before and not after and before["spec"].get("nodeName"):
            # Of a pod that went before the scheduler listed them, it would never tell.
            self._is_misled |= not self._has_answered
            self._gone.add(full_name(before))

    # The scheduler calls these three, on other threads, and waits for each.

    def _turn_down(self, asked: Manifest) -> Manifest:
        self._passed[uid_of(asked["Pod"])] = asked["NodeNames"]
        return {"NodeNames": []}

    def _break_tie(self, asked: Manifest) -> list[Manifest]:
        """Its plugins' scores are in the log by now. The points that are added here go to one of the best."""
        assert self._log is not None
        feasible, scores = sorted(asked["NodeNames"]), self._log.scores(full_name(asked["Pod"]))
        totals = {node: sum(scores.get(node, {}).values()) for node in feasible}
        best = max(totals.values())
        winners = [node for node in feasible if totals[node] == best]
        self._rankings[uid_of(asked["Pod"])] = Ranking(feasible, scores, winners)
        return [{"Host": self._ties.choose(winners), "Score": 1}]

    def _allow_preemption(self, asked: Manifest) -> Manifest:
        self._could_preempt.add(uid := uid_of(asked["Pod"]))
        return {"NodeNameToMetaVictims": asked["NodeNameToMetaVictims"] if uid == self._may_preempt else {}}


class _Log:
    def __init__(self, file: LogFile) -> None:
        self._file, self._reading = file, threading.Lock()
        self._scores = defaultdict[str, WeightedScores](lambda: defaultdict(dict))
        self._attempts: dict[str, int] = {}
        self._gone: set[str] = set()
        self._serial = count()

    def read(self) -> None:
        with self._reading:
            check_readable(text := self._file.text())
            for pod, plugin, node, score in _SCORE.findall(text):
                self._scores[pod][node][plugin] = int(score)
            for said, pod in _ABOUT_POD.findall(text):
                if said == LOG_ATTEMPT:
                    self._attempts[pod] = next(self._serial)
                else:
                    self._gone.add(pod)

    def scores(self, pod: str) -> WeightedScores:
        self.read()
        return dict(self._scores.pop(pod, {}))

    def has_scores(self, pod: str) -> bool:
        return pod in self._scores

    def attempts(self) -> dict[str, int]:
        self.read()
        return self._attempts

    def has_forgotten(self, pods: set[str]) -> bool:
        self.read()
        if has_all := pods <= self._gone:
            self._gone -= pods
        return has_all


def _released(pod: Manifest) -> Manifest:
    return pod | {"spec": pod["spec"] | {"schedulingGates": []}, "status": pod["status"] | {"conditions": []}}


def _uncalled(extender: Manifest) -> Manifest:
    """With no verb and no real address. The resources that it has the scheduler ignore still count."""
    return {"urlPrefix": "http://127.0.0.1:1", "managedResources": extender.get("managedResources")}
