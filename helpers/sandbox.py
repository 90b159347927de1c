"""One case's own corner of a cluster: a namespace, synthetic nodes, and pods confined to them."""

from contextlib import ExitStack
from functools import partial
from http import HTTPStatus
from itertools import count
from typing import Self

from kubeplace.helpers.api import unless
from kubeplace.helpers.barrier import settle
from kubeplace.helpers.cluster import RUN_LABEL, Cluster, Need
from kubeplace.helpers.decision import DEFAULT_WEIGHTS, Decision, Expected, score_table
from kubeplace.helpers.errors import EnvironmentFault, WrongBehaviour
from kubeplace.helpers.nodes import SANDBOX_LABEL, SyntheticNodes
from kubeplace.helpers.objects import containers_of, merged, pinned
from kubeplace.helpers.parallel import in_parallel
from kubeplace.helpers.paths import NAMESPACES, Manifest, name_of, path_of
from kubeplace.helpers.pods import Pods
from kubeplace.helpers.record import CaseRecord, Evidence
from kubeplace.helpers.score_inference import infer_scores
from kubeplace.helpers.waiting import RETRY

__tracebackhide__ = True

# Kinds that a sandbox may create outside its namespace. `kubeplace clean` looks for each.
CLUSTER_WIDE = frozendict(PriorityClass="scheduling.k8s.io/v1", RuntimeClass="node.k8s.io/v1")
_serial = count(1)


class Sandbox:
    """Use as a context manager: what was made goes in reverse order, pass or fail."""

    def __init__(self, cluster: Cluster, record: CaseRecord | None = None) -> None:
        self.cluster, self.api = cluster, cluster.api
        self.record = record or CaseRecord()
        self.name = f"kubeplace-{cluster.run}-{next(_serial)}"
        """The namespace, and a prefix that makes any other name unique in the cluster."""
        self.labels = {RUN_LABEL: cluster.run, SANDBOX_LABEL: self.name}
        self.cleanup = ExitStack()
        self._sent: dict[str, Manifest] = {}
        self._objects = ExitStack()
        self.created: list[Manifest] = []
        """What `create` made, for diagnostics."""

    def __enter__(self) -> Self:
        with ExitStack() as cleanup:
            self._open_namespace(cleanup)
            self.pods = Pods(self.cluster, self.name, self.labels, self.cleanup)
            self.synthetic = SyntheticNodes(self.cluster, self.pods, self.labels, cleanup)
            # Pods go after the controllers that would replace them, and before their nodes if that matters.
            remove_pods = partial(self.api.delete, self.pods.path)
            if self.cluster.shared:
                cleanup.callback(self.synthetic.remove_all)
                cleanup.callback(remove_pods)
            else:
                cleanup.callback(in_parallel, lambda step: step(), [remove_pods, self.synthetic.remove_all])
            cleanup.enter_context(self.cleanup)
            self._objects = cleanup.pop_all()
        self.record.checks.append(self.check)
        return self

    def __exit__(self, *_: object) -> None:
        self.record.checks.remove(self.check)
        self._objects.close()

    def nodes(self, *manifests: Manifest) -> list[str]:
        """Create synthetic nodes, built with `node()`, and return their names."""
        return self.synthetic.add(manifests)

    def create(self, manifest: Manifest) -> Manifest:
        """Create any other object in the namespace. A cluster-wide class gets the sandbox's prefix."""
        if manifest["kind"] in CLUSTER_WIDE:
            self.cluster.require(Need.SYNTHETIC_NODES)
            identity = {"name": f"{self.name}-{name_of(manifest)}"}
        else:
            identity = {"namespace": self.name}
        labelled = merged(manifest, {"metadata": {**identity, "labels": self.labels}})
        # Registered first, so that an interrupt between the two leaves nothing.
        self.cleanup.callback(self.api.delete, path_of(labelled))
        self.created.append(self.api.create(labelled))
        return self.created[-1]

    def confined(self, manifest: Manifest) -> Manifest:
        """The pod or pod template, able to land on this sandbox's synthetic nodes and on no others."""
        confinement = {
            "nodeSelector": {SANDBOX_LABEL: self.name},
            "tolerations": [{"key": SANDBOX_LABEL, "value": self.name, "effect": "NoSchedule"}],
        }
        return merged(self.pods.completed(manifest), {"spec": confinement})

    def submit(self, manifest: Manifest) -> Manifest:
        """Create a confined pod once the scheduler knows the nodes, without waiting for its answer."""
        self.synthetic.confirm()
        sent = self.confined(manifest)
        created = self.pods.create(sent)
        self._sent[name_of(created)] = sent
        asked, stored = ([each["image"] for each in containers_of(pod)] for pod in (sent, created))
        if asked != stored and any(node["status"].get("images") for node in self.synthetic.written.values()):
            raise EnvironmentFault(f"admission changed the pod's images from {asked} to {stored}")
        return created

    def schedule(self, manifest: Manifest) -> Decision:
        """Create a confined pod and return the scheduler's answer: a node, or that there is none."""
        return self.noted(self.pods.answer(self.submit(manifest)))

    def place(self, manifest: Manifest, on: str) -> Manifest:
        """Put a pod on a node as part of a set-up. The scheduler binds it, so it is sure to count it."""
        decision = self.pods.answer(self.submit(pinned(manifest, on)))
        if decision.node != on:
            raise WrongBehaviour(f"a pod that fits on {on} was not placed there: {decision}")
        return decision.pod

    def remove(self, *pods: Manifest) -> None:
        """Delete pods, and return once the scheduler no longer counts them."""
        for each in pods:
            self.pods.delete(each)
        self.settle()

    def settle(self) -> None:
        """Return once the scheduler knows of every change so far to the nodes and the pods on them."""
        settle(self.synthetic, self.pods)

    def wait_until_bound(self, name: str) -> Decision:
        """Wait for a pod that was pending to get a node."""
        self.pods.watch.until(
            lambda pods: Decision(pods[name]) if name in pods else None,
            lambda seen: seen and seen.node,
            what=f"{name} to be bound",
            within=RETRY,
        )
        return self.noted(Decision(self.pods.watch.current()[name]))

    def admitting(self, manifest: Manifest) -> set[str]:
        """The nodes that would take the pod, found by offering each a copy. Copies must not interact."""
        copies = [self.submit(pinned(manifest, name)) for name in self.synthetic.written]
        self._rests_on(Evidence.PLACEMENT)
        admitted = {decision.node for decision in map(self.pods.answer, copies) if decision.node}
        for copy in copies:
            self.pods.delete(copy)
        return admitted

    def noted(self, decision: Decision) -> Decision:
        """Add the logged scores to a decision, and the decision to the case's record."""
        if self.cluster.score_log:
            decision.weighted = (
                self.cluster.score_log.scores(self.name, decision.name) if decision.node else {}
            )
        self._rests_on(Evidence.PLACEMENT)
        self.record.decisions.append(decision)
        return decision

    def assert_scores(self, decision: Decision, expected: Expected, *, may_skip: bool = False) -> None:
        """Fail unless these plugins gave exactly these scores, from 0 to 100, at their default weights.

        `may_skip` accepts a plugin that scored no node in place of one that gave every node 0.
        With no log the scores are inferred from placements, which removes the pod. For that,
        `expected` must have every plugin whose score differs between the nodes.
        """
        decision.expected |= {plugin: dict(scores) for plugin, scores in expected.items()}
        if decision.node is None:
            raise WrongBehaviour(f"expected scores, but the pod was not placed: {decision.message}")
        if decision.weighted is None:
            self.record.evidence = Evidence.WEIGHED
            self.pods.delete(decision.pod)
            infer_scores(self.synthetic, self.pods, self._sent[decision.name], expected)
            return
        self.record.evidence = Evidence.LOGGED
        for plugin, scores in expected.items():
            observed = decision.scores(plugin)
            if may_skip and not observed:
                observed = dict.fromkeys(decision.weighted, 0)
            if observed != scores:
                weight = DEFAULT_WEIGHTS[plugin]
                raise WrongBehaviour(
                    f"wrong {plugin} scores (weight {weight})\n{score_table(decision, expected)}"
                )

    def check(self) -> None:
        """Raise if something else interfered with the sandbox."""
        if self.cluster.shared:
            namespace = self.api.find(f"{NAMESPACES}/{self.name}")
            if namespace is None or "deletionTimestamp" in namespace["metadata"]:
                raise EnvironmentFault(f"something else deleted the namespace {self.name} during the case")
        self.synthetic.check()

    def _rests_on(self, evidence: Evidence) -> None:
        if self.record.evidence is Evidence.OBSERVED:
            self.record.evidence = evidence

    def _open_namespace(self, cleanup: ExitStack) -> None:
        cleanup.callback(self._close_namespace)
        metadata = {"name": self.name, "labels": self.labels}
        self.api.create({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
        if self.cluster.shared:
            # Pods are refused until this account exists, and its controller may be slow.
            metadata = {"name": "default", "namespace": self.name, "labels": self.labels}
            with unless(HTTPStatus.CONFLICT):
                self.api.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata})

    def _close_namespace(self) -> None:
        if self.cluster.score_log:
            self.cluster.score_log.forget(self.name)
        # An empty one affects nothing, and a private control plane has no controller to finish its removal.
        if self.cluster.shared:
            self.api.delete(f"{NAMESPACES}/{self.name}")
