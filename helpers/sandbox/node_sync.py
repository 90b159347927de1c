"""Proof that the scheduler has heard of every change so far to a sandbox's nodes."""

from collections.abc import Callable, Set
from itertools import count

from kubeplace.helpers.errors import EnvironmentFault
from kubeplace.helpers.kube.labels import NOWHERE, REVISION_LABEL
from kubeplace.helpers.kube.manifests import Manifest, name_of
from kubeplace.helpers.objects import NO_REQUESTS, node_affinity, pod, rule, term
from kubeplace.helpers.sandbox.pods import Pods
from kubeplace.helpers.scheduler.known_nodes import KnownNodes
from kubeplace.helpers.scheduler.messages import MISSING_LABEL
from kubeplace.helpers.util.deadlines import SCHEDULING
from kubeplace.helpers.waiting import eventually

__tracebackhide__ = True


class NodeSync:
    """`selector` matches the sandbox's nodes, and `check` raises if somebody has spoilt them."""

    def __init__(
        self, pods: Pods, selector: dict[str, str], known_nodes: KnownNodes | None, check: Callable[[], None]
    ) -> None:
        self._pods, self._selector, self._known_nodes, self._check = pods, selector, known_nodes, check
        self._revisions = count(1)
        self._unproved: dict[str, str] = {}
        self._due = False
        self._names_tell_all = True

    def next_revision(self) -> Manifest:
        """To merge into each write, so that the scheduler's answers show which one it knows."""
        return {"metadata": {"labels": {REVISION_LABEL: str(next(self._revisions))}}}

    def wrote(self, node: Manifest, *, is_new: bool) -> None:
        self._unproved[name_of(node)] = node["metadata"]["labels"][REVISION_LABEL]
        self._due = True
        if not is_new:
            self._names_tell_all = False

    def removed(self, name: str) -> None:
        self._unproved.pop(name, None)
        self._due, self._names_tell_all = True, False

    def doubt_the_count(self) -> None:
        self._due = True

    def obtain(self, names: Set[str], everyone: int | None) -> None:
        """`names` are the sandbox's nodes, and `everyone` is the cluster's number of nodes, if it matters."""
        if self._due and not (
            self._names_tell_all and self._known_nodes and self._known_nodes.soon_shows(names)
        ):
            self._probe(everyone)
        self._unproved.clear()
        self._due, self._names_tell_all = False, True

    def _probe(self, everyone: int | None) -> None:
        """Submit pods that fit nowhere until the scheduler's refusal counts every node that we wrote."""
        # Either obstacle alone would do; with two, a scheduler that lacks one plugin still refuses.
        unplaceable = pod(
            requests=NO_REQUESTS | {NOWHERE: "1"},
            topologySpreadConstraints=[
                {"maxSkew": 1, "topologyKey": NOWHERE, "whenUnsatisfiable": "DoNotSchedule"}
            ],
            tolerations=[{"operator": "Exists"}],
            nodeSelector=self._selector,
            affinity=node_affinity(
                required=[term(rule(REVISION_LABEL, "In", *self._unproved.values() or "0"))]
            ),
        )

        def refusal() -> None:
            decision = self._pods.trial(unplaceable, "probe")
            if decision.node:
                raise EnvironmentFault(
                    f"cannot tell which nodes the scheduler knows: it bound {decision.name}"
                )
            current = decision.ruled_out(NOWHERE) + decision.ruled_out(MISSING_LABEL)
            if current < len(self._unproved) or everyone not in (None, decision.nodes_considered or 0):
                self._check()
                raise AssertionError(decision.message)

        what = "the scheduler to know the case's nodes"
        eventually(refusal, lambda _: True, what=what, within=SCHEDULING, every=0.005, blame=EnvironmentFault)
