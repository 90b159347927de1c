"""Playing a scenario again for each other way to break its ties that could end differently."""

import json
import re
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from functools import cached_property

from kubeplace.explain.inputs.kinds import KINDS
from kubeplace.explain.inputs.manifests import Entry
from kubeplace.explain.inputs.snapshot import ClusterSnapshot
from kubeplace.explain.result import Answer
from kubeplace.explain.simulation.kubelet import OS
from kubeplace.explain.simulation.ties import Step, Ties
from kubeplace.helpers.objects import HOSTNAME

MOST_OUTCOMES = 32
MOST_SCORED = 50_000
"""Pods times nodes, over all outcomes. Past it no other is begun, unless the scenario sets its own bound."""
_OF_ONE_MACHINE = (
    "addresses",
    "conditions",
    "daemonEndpoints",
    "nodeInfo",
    "podCIDR",
    "podCIDRs",
    "providerID",
)


class TieSearch:
    """Outcomes are one if they differ only in the order of like pods, or in which of like nodes is used."""

    def __init__(
        self, play: Callable[[Ties], Answer], snapshot: ClusterSnapshot, named: Collection[str], bound: int
    ) -> None:
        """`named` are the nodes that the scenario tells from others. A `bound` of 0 is the default."""
        self._play, self._snapshot, self._named, self._bound = play, snapshot, named, bound
        self._seen: set[Hashable] = set()
        self.outcomes = 0
        self.reached_bound = False

    def __iter__(self) -> Iterator[tuple[Answer, list[Step]]]:
        """Each outcome, with the ties that did not go to the first by name."""
        sources, scored = deque([iter([list[str]()])]), 0
        while sources:
            if (script := next(sources[0], None)) is None:
                sources.popleft()
                continue
            if self.outcomes >= (self._bound or MOST_OUTCOMES) or (scored > MOST_SCORED and not self._bound):
                self.reached_bound = True
                return
            answer = self._play(ties := Ties(script))
            self.outcomes += 1
            scored += len(ties.steps) * len(self._snapshot.nodes)
            yield answer, [step for step in ties.steps if step.chosen != step.options[0]]
            is_final = answer.is_clean and not (answer.disruption or answer.fits)
            sources.append(self._other_scripts(ties.steps, is_final=is_final))

    def _other_scripts(self, steps: Sequence[Step], *, is_final: bool) -> Iterator[list[str]]:
        """Each differs from these steps at one tie. First come those that take a later pod's node."""
        if all(len(step.options) == 1 for step in steps):
            return iter([])
        contents, forks = defaultdict[str, tuple[str, ...]](tuple), []
        state = Counter[Hashable]()
        for index, step in enumerate(steps):
            options = step.options
            if is_final and index == len(steps) - 1:  # nothing follows, and every tied node has been judged
                options = [option for option in options if self._system(option) != self._system(step.chosen)]
            by_effect = {(self._likeness(option), contents[option]): option for option in reversed(options)}
            needs = (
                {later.chosen: later.feasible for later in reversed(steps[index + 1 :])}
                if len(options) > 1
                else {}
            )
            for place, option in by_effect.items():
                forks.append((needs.get(option, len(self._snapshot.nodes) + 1), index, option, place, state))
            state = _after(state, (self._likeness(step.chosen), contents[step.chosen]), step.subject)
            contents[step.chosen] = tuple(sorted((*contents[step.chosen], step.subject)))
            self._seen.add(frozenset(state.items()))

        def unseen() -> Iterator[list[str]]:
            for _, index, option, place, before in sorted(forks, key=lambda fork: fork[:3]):
                if (
                    reached := frozenset(_after(before, place, steps[index].subject).items())
                ) not in self._seen:
                    self._seen.add(reached)
                    yield [*(step.chosen for step in steps[:index] if len(step.options) > 1), option]

        return unseen()

    def _system(self, name: str) -> object:
        node = self._snapshot.objects.get(("Node", "", name))
        return node.metadata.get("labels", {}).get(OS) if node else name

    def _likeness(self, option: str) -> str:
        return self._like_nodes.get(option, option)

    @cached_property
    def _like_nodes(self) -> dict[str, str]:
        """For each empty node that nothing names, the first one that is just like it."""
        snapshot = self._snapshot
        pods = snapshot.of_kind("Pod")
        parts = [
            entry.manifest
            for entry in (*snapshot.workloads, *snapshot.of_kind(*KINDS.keys() - {"Node", "Pod"}))
        ]
        parts += [
            {key: pod.spec.get(key) for key in ("nodeName", "nodeSelector", "affinity")} for pod in pods
        ]
        named = {*self._named, *re.findall(r'"([\w.-]*)"', json.dumps(parts))}
        hostnames = Counter(_hostname(node) for node in snapshot.nodes)
        firsts: dict[str, str] = {}
        return {
            node.name: firsts.setdefault(_apart_from_its_name(node), node.name)
            for node in snapshot.nodes
            if named.isdisjoint({node.name, _hostname(node)})
            and (hostnames[_hostname(node)] == 1 or not _hostname(node))
        }


def _after(state: Counter[Hashable], place: tuple[str, tuple[str, ...]], subject: str) -> Counter[Hashable]:
    """The state counts the nodes of each likeness by what has been put on them."""
    likeness, held = place
    return state - Counter([place]) + Counter([(likeness, tuple(sorted((*held, subject))))])


def _hostname(node: Entry) -> str | None:
    return node.metadata.get("labels", {}).get(HOSTNAME)  # type: ignore[no-any-return]


def _apart_from_its_name(node: Entry) -> str:
    labels = node.metadata.get("labels", {}) | {HOSTNAME: _hostname(node) is not None}
    rest = {key: part for key, part in (node.spec | node.status).items() if key not in _OF_ONE_MACHINE}
    states = [(state.get("type"), state.get("status")) for state in node.status.get("conditions", [])]
    return json.dumps([labels, rest, states], sort_keys=True)
