"""Every plugin's score for every node, read from a kube-scheduler's log at `--vmodule=schedule_one=10`."""

import re
from collections import defaultdict, deque
from collections.abc import Callable, Iterable

from kubeplace.helpers.errors import EnvironmentFault
from kubeplace.helpers.scheduler.messages import LOG_ATTEMPT, LOG_BOUND, LOG_SCORE
from kubeplace.helpers.util.deadlines import POD_IN_LOG, SCHEDULING
from kubeplace.helpers.waiting import eventually

type WeightedScores = dict[str, dict[str, int]]
"""Node, then plugin, then the normalised score times the plugin's weight."""

_PAIR = re.compile(r'(\w+)="?([^" ]*)')
_RECENT_LINES = 2000


class ScoreLog:
    """`read` returns the whole lines that are new since it was last called."""

    def __init__(self, read: Callable[[], Iterable[str]], check: Callable[[], None] = lambda: None) -> None:
        self._read = read
        self._check = check
        self._scores: dict[str, WeightedScores] = {}
        self._feasible: dict[str, int] = {}
        self._recent: deque[str] = deque(maxlen=_RECENT_LINES)

    def scores(self, namespace: str, name: str) -> WeightedScores:
        """The scores behind a bound pod's placement. Empty if only one node was feasible."""
        pod = f"{namespace}/{name}"

        def bound() -> bool:
            self._catch_up()
            self._check()
            return pod in self._feasible

        what = f"the scheduler's log to show that it bound {pod}"
        eventually(bound, what=what, within=SCHEDULING, every=0.002, blame=EnvironmentFault)
        feasible, scores = self._feasible.pop(pod), self._scores.pop(pod, None)
        # Lines lost to rotation must not read as a plugin that gave no score.
        plugin_sets = {frozenset(given) for given in (scores or {}).values()}
        if scores is None or len(scores) not in (0, feasible) or len(plugin_sets) > 1:
            raise EnvironmentFault(f"part of the scheduler's log about {pod} is missing")
        return dict(scores)

    def soon_shows(self, namespace: str, name: str) -> bool:
        """Whether this is the log of the scheduler that has answered the pod. False proves nothing."""

        def shows() -> bool:
            self._catch_up()
            return f"{namespace}/{name}" in self._scores

        try:
            return eventually(shows, what="", within=POD_IN_LOG, blame=TimeoutError)
        except TimeoutError:
            return False

    def lines_about(self, *texts: str) -> list[str]:
        """Recent lines that mention any of these, for diagnostics."""
        self._catch_up()
        return [line for line in self._recent if any(text in line for text in texts)]

    def forget(self, namespace: str) -> None:
        """Drop what nobody asked for, so that memory stays flat over a long run."""
        self._catch_up()
        for known in (self._scores, self._feasible):
            for pod in [pod for pod in known if pod.startswith(f"{namespace}/")]:
                del known[pod]

    def _catch_up(self) -> None:
        for line in self._read():
            self._recent.append(line)
            if LOG_SCORE in line:
                said = dict(_PAIR.findall(line))
                if said["pod"] in self._scores:
                    self._scores[said["pod"]][said["node"]][said["plugin"]] = int(said["score"])
            elif LOG_ATTEMPT in line:
                self._scores[dict(_PAIR.findall(line))["pod"]] = defaultdict(dict)
            elif LOG_BOUND in line:
                said = dict(_PAIR.findall(line))
                self._feasible[said["pod"]] = int(said["feasibleNodes"])
