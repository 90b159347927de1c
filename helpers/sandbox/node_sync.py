"""Proof that the scheduler has heard of every change so far to a sandbox's nodes."""

from collections.abc import Callable, Iterable, Set
from itertools import count

from kubeplace.helpers.cluster import Cluster
from kubeplace.helpers.errors import EnvironmentFault
from kubeplace.helpers.kube.labels import NOWHERE, REVISION_LABEL
from kubeplace.helpers.kube.manifests import Manifest, name_of
from kubeplace.helpers.objects import NO_REQUESTS, merged, node_affinity, pod, rule, term
from kubeplace.helpers.sandbox.pods import UNPLACEABLE, Pods
from kubeplace.helpers.scheduler.decision import Decision
from kubeplace.helpers.scheduler.messages import ADDED_AFFINITY, MISSING_LABEL
from kubeplace.helpers.scheduler.mismatch import UnexpectedAffinity
from kubeplace.helpers.scheduler.reference_models.selectors import matches_any
from kubeplace.helpers.util.deadlines import SCHEDULING
from kubeplace.helpers.waiting import eventually

__tracebackhide__ = True

_TOLERANT = merged(UNPLACEABLE, {"spec": {"tolerations": [{"operator": "Exists"}]}})


class NodeSync:
    """`selector` matches the sandbox's nodes, and `check` raises if somebody has spoilt them."""

    def __init__(
        self, cluster: Cluster, pods: Pods, selector: dict[str, str], check: Callable[[], None]
    ) -> None:
        self._cluster, self._pods, self._selector, self._check = cluster, pods, selector, check
        self.witness: Callable[[], None] | None = None
        """If set, the proof to use in place of kube-scheduler's log and wording."""
        self._revisions = count(1)
        self._unproved: dict[str, str] = {}
        self._due = False
        self._names_tell_all = True

    def next_revision(self) -> Manifest:
        """To merge into each write, so that the scheduler's answers show which one it knows."""
        return {"metadata": {"labels": {REVISION_LABEL: str(next(self._revisions))}}}

    def wrote(self, node: Manifest, *, is_new: bool) -> None:
        # A probe cannot reach a node that the profile rules out. A later write to another node proves both.
        if matches_any(self._cluster.profile.required_terms, node):
            self._unproved[name_of(node)] = node["metadata"]["labels"][REVISION_LABEL]
        else:
            self._unproved.pop(name_of(node), None)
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
        known = self._cluster.known_nodes
        if self._due and self.witness:
            self.witness()
        elif self._due and not (self._names_tell_all and known and known.soon_shows(names)):
            self._probe(everyone)
        self._unproved.clear()
        self._due, self._names_tell_all = False, True

    def check_added_affinity(self, nodes: Iterable[str]) -> None:
        """Fail if the scheduler keeps every pod off one of these, though they meet the expected terms."""
        if barred := self._barred(self._pods.trial(_TOLERANT, "probe"), nodes):
            raise UnexpectedAffinity(self._pods.scheduler_name, barred)

    def _barred(self, refusal: Decision, nodes: Iterable[str]) -> str | None:
        # The refusal may be about other nodes. A pod that names one is tried on no other.
        for node in nodes if refusal.ruled_out(ADDED_AFFINITY) else ():
            only = node_affinity(required=[term(fields=[rule("metadata.name", "In", node)])])
            if self._pods.trial(merged(_TOLERANT, {"spec": {"affinity": only}}), "probe").ruled_out(
                ADDED_AFFINITY
            ):
                return node
        return None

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

        def barred_node() -> str | None:
            decision = self._pods.trial(unplaceable, "probe")
            if decision.node:
                raise EnvironmentFault(
                    f"cannot tell which nodes the scheduler knows: it bound {decision.name}"
                )
            current = decision.ruled_out(NOWHERE) + decision.ruled_out(MISSING_LABEL)
            if current < len(self._unproved) and (barred := self._barred(decision, self._unproved)):
                return barred
            if current < len(self._unproved) or everyone not in (None, decision.nodes_considered or 0):
                self._check()
                raise AssertionError(decision.message)
            return None

        what = "the scheduler to know the case's nodes"
        if barred := eventually(
            barred_node, lambda _: True, what=what, within=SCHEDULING, every=0.005, blame=EnvironmentFault
        ):
            raise UnexpectedAffinity(self._pods.scheduler_name, barred)
