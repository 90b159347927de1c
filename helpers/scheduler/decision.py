"""What the scheduler decided about one pod."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import override

from kubeplace.helpers.kube.manifests import Manifest, name_of
from kubeplace.helpers.objects import condition
from kubeplace.helpers.scheduler.messages import UNSCHEDULABLE, parse_refusal
from kubeplace.helpers.scheduler.profile import DEFAULT_WEIGHTS
from kubeplace.helpers.scheduler.score_log import WeightedScores
from kubeplace.helpers.util.text import aligned

type Expected = Mapping[str, Mapping[str, int]]
"""Plugin, then node, then the score from 0 to 100, before the plugin's weight."""


@dataclass
class Decision:
    pod: Manifest
    """The pod as the API server showed it once the scheduler had answered."""
    weighted: WeightedScores | None = None
    """Empty if nothing was scored, and None if the scheduler's log is out of reach."""
    expected: dict[str, dict[str, int]] = field(default_factory=dict)
    """What the case went on to claim, in the shape of `Expected`, for reports."""
    weights: Mapping[str, int] = DEFAULT_WEIGHTS
    """Those of the expected profile."""

    @property
    def name(self) -> str:
        return name_of(self.pod)

    @property
    def node(self) -> str | None:
        """Where the pod was bound, or None if the scheduler found it no place."""
        return self.pod["spec"].get("nodeName") or None

    @property
    def nominated(self) -> str | None:
        """The node on which the scheduler is making room for the pod."""
        return self.pod["status"].get("nominatedNodeName") or None

    @property
    def message(self) -> str:
        """The scheduler's reason for leaving the pod pending."""
        return str(condition(self.pod, "PodScheduled").get("message", ""))

    @property
    def nodes_considered(self) -> int | None:
        """For a pending pod, how many nodes the scheduler knew of."""
        refusal = parse_refusal(self.message)
        return refusal.nodes if refusal else None

    def ruled_out(self, reason: str) -> int:
        """For a pending pod, how many nodes were refused for a reason that contains this text."""
        refusal = parse_refusal(self.message)
        return sum(count for count, said in refusal.reasons if reason in said) if refusal else 0

    def scores(self, plugin: str) -> dict[str, float]:
        """A plugin's logged scores by node, divided by its expected weight."""
        weight = self.weights[plugin] or 1
        return {
            node: given[plugin] / weight for node, given in (self.weighted or {}).items() if plugin in given
        }

    @override
    def __repr__(self) -> str:
        return f"<{self.name} on {self.node}>" if self.node else f"<{self.name} pending: {self.message}>"


def is_decided(pod: Manifest) -> bool:
    """Whether the scheduler has answered. After an error, such as a failed binding, it will try again."""
    verdict = condition(pod, "PodScheduled")
    return bool(pod["spec"].get("nodeName")) or verdict.get("reason") == UNSCHEDULABLE


def score_table(decision: Decision) -> str:
    """Every node against every plugin, with the expected figure beside each one that was claimed."""
    observed, expected = decision.weighted or {}, decision.expected
    plugins = list(dict.fromkeys([*expected, *(*given for given in observed.values())]))
    nodes = sorted({*observed, *(*claimed for claimed in expected.values())})

    def cell(node: str, plugin: str) -> str:
        seen = observed.get(node, {}).get(plugin)
        shown = "-" if seen is None else str(seen)
        if node not in expected.get(plugin, {}):
            return shown
        wanted = expected[plugin][node] * decision.weights[plugin]
        is_right = decision.weighted is None or (seen or 0) == wanted
        return f"{shown} (expected {wanted})" if is_right else f"{shown} (EXPECTED {wanted})"

    rows = [[node, *(cell(node, plugin) for plugin in plugins)] for node in nodes]
    return aligned([["weighted scores", *plugins], *rows])
