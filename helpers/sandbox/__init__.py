"""One case's own corner of a cluster: a namespace, synthetic nodes, and pods confined to them."""

import json
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from functools import partial
from http import HTTPStatus
from itertools import batched, count
from typing import Self

from kubeplace.helpers.cluster import Cluster, Need
from kubeplace.helpers.errors import BadInput, EnvironmentFault, Unavailable, WrongBehaviour
from kubeplace.helpers.kube.client import unless
from kubeplace.helpers.kube.labels import RUN_LABEL, SANDBOX_LABEL
from kubeplace.helpers.kube.leases import run_namespace
from kubeplace.helpers.kube.manifests import NAMESPACES, NODES, Manifest, name_of
from kubeplace.helpers.objects import merged, pinned
from kubeplace.helpers.record import CaseRecord, Evidence
from kubeplace.helpers.sandbox.altered_pods import of_fit, of_requests, skip_if_altered
from kubeplace.helpers.sandbox.confinement import confine, unlike_any_other, without_default_requests
from kubeplace.helpers.sandbox.foreign_pods import check_for_contenders
from kubeplace.helpers.sandbox.nodes import SyntheticNodes
from kubeplace.helpers.sandbox.pod_sync import settle
from kubeplace.helpers.sandbox.pods import Pods
from kubeplace.helpers.sandbox.score_checks import RankingCheck, misscored, skip_if_unmodelled, wrong_scores
from kubeplace.helpers.sandbox.score_inference import infer_scores
from kubeplace.helpers.sandbox.witness import Witness
from kubeplace.helpers.scheduler.configuration import profiles_of
from kubeplace.helpers.scheduler.decision import Decision, Expected, is_decided
from kubeplace.helpers.scheduler.profile import CONFIG_KIND, DEFAULT_WEIGHTS
from kubeplace.helpers.scheduler.reference_models.scene import Scene
from kubeplace.helpers.scheduler.reference_models.selectors import matches_any
from kubeplace.helpers.util.deadlines import RETRY, Deadline
from kubeplace.helpers.util.parallel import try_all

__all__ = ["Sandbox"]

__tracebackhide__ = True

# What the suites create outside a namespace. `kubeplace clean` looks for each, and for any that a run notes.
CLUSTER_WIDE = frozendict(PriorityClass="scheduling.k8s.io/v1", RuntimeClass="node.k8s.io/v1")
# Their names must be those of what they serve.
FIXED_NAMES = ("CustomResourceDefinition", "APIService")
_serial = count(1)


class Sandbox:
    """Use as a context manager: what was made goes in reverse order, pass or fail."""

    def __init__(self, cluster: Cluster, record: CaseRecord | None = None) -> None:
        self.cluster, self.api = cluster, cluster.api
        self.record = record or CaseRecord()
        self.name = f"{run_namespace(cluster.run)}-{next(_serial)}"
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
            self._witness = self._new_witness(cleanup) if self.cluster.by_placements else None
            if self.cluster.shared:
                cleanup.callback(self.synthetic.remove_all)
                cleanup.callback(remove_pods)
            else:
                cleanup.callback(try_all, lambda step: step(), [remove_pods, self.synthetic.remove_all])
            cleanup.enter_context(self.cleanup)
            self._objects = cleanup.pop_all()
        self.record.checks.append(self.check)
        self.record.explanations.append(self._explain_failure)
        return self

    def __exit__(self, *_: object) -> None:
        self.record.checks.remove(self.check)
        self.record.explanations.remove(self._explain_failure)
        self._objects.close()

    def nodes(self, *manifests: Manifest) -> list[str]:
        """Create synthetic nodes, built with `node()`, and return their names."""
        return self.synthetic.add(manifests)

    def create(self, manifest: Manifest) -> Manifest:
        """Create any other object in the namespace. A cluster-wide one gets the sandbox's prefix."""
        resource, metadata = self.cluster.discovery.resource(manifest), manifest.get("metadata", {})
        if manifest["kind"] == "Node":
            raise BadInput("sandbox.nodes() creates nodes")
        if not (naming := metadata.keys() & {"name", "generateName"}):
            raise BadInput(f"this {manifest['kind']} has no metadata.name or metadata.generateName")
        if resource.namespaced:
            identity = {"namespace": self.name}
        else:
            self.cluster.require(Need.SYNTHETIC_NODES)
            self.cluster.note_cluster_wide(resource.collection(None))
            prefix = "" if manifest["kind"] in FIXED_NAMES else f"{self.name}-"
            identity = {key: f"{prefix}{metadata[key]}" for key in naming}
        labelled = merged(manifest, {"metadata": {**identity, "labels": self.labels}})
        # If an interrupt comes before the next line, the object goes with the run.
        created = self.api.create(labelled, resource.collection(self.name))
        self.cleanup.callback(self.api.delete_own, created, self.cluster.discovery.path_of(created))
        self.created.append(created)
        if manifest["kind"] == "CustomResourceDefinition":
            self.cluster.discovery.wait_for(created)
        return created

    def confined(self, manifest: Manifest) -> Manifest:
        """The pod or pod template, able to land on this sandbox's synthetic nodes and on no others."""
        confined = confine(self.pods.completed(manifest), self.name, self.synthetic.foreign_tolerations())
        if self._has_limit_range:
            return confined
        return without_default_requests(confined, self.synthetic.written.values())

    def submit(self, manifest: Manifest) -> Manifest:
        """Create a confined pod once the scheduler knows the nodes, without waiting for its answer."""
        self.synthetic.confirm()
        sent = self.confined(manifest)
        self._check_added_labels(manifest)
        created = self.pods.create(sent)
        self._sent[name_of(created)] = sent
        self._vet(sent, created)
        return created

    def schedule(self, manifest: Manifest) -> Decision:
        """Create a confined pod and return the scheduler's answer: a node, or that there is none."""
        return self.noted(self._answer(self.submit(unlike_any_other(manifest))))

    def place(self, manifest: Manifest, on: str) -> Manifest:
        """Put a pod on a node as part of a set-up. The scheduler binds it, so it is sure to count it."""
        decision = self._answer(self.submit(pinned(manifest, on)))
        if decision.node != on:
            raise WrongBehaviour(f"a pod that fits on {on} was not placed there: {decision}")
        return decision.pod

    def put(self, residents: Iterable[tuple[str, Manifest]], *, settle: bool = True) -> list[Manifest]:
        """Put pods on the named nodes whether they fit or not, and by default wait until they are counted."""
        created = [
            self.pods.create(merged(self.confined(own), {"spec": {"nodeName": on}})) for on, own in residents
        ]
        if created and settle:
            self.settle()
        return created

    def remove(self, *pods: Manifest) -> None:
        """Delete pods, and return once the scheduler no longer counts them."""
        for pod in pods:
            self.pods.delete(pod)
        self.settle()

    def settle(self) -> None:
        """Return once the scheduler knows of every change so far to the nodes and the pods on them."""
        if self._witness:
            self._witness.catch_up()
        else:
            settle(self.synthetic, self.pods)

    def wait_until_bound(self, name: str, within: Deadline = RETRY) -> Decision:
        """Wait for a pod that was pending to get a node."""
        return self.noted(self.pods.until(name, lambda seen: seen.node, f"{name} to be bound", within))

    def wait_until_refused(self, name: str, reason: str) -> Decision:
        """Wait, past any other refusal, for a pod to be refused with these words. Fails if it gets a node."""
        what = f"{name} to be refused with {reason!r}"
        seen = self.pods.until(
            name, lambda seen: is_decided(seen.pod) and (seen.node or reason in seen.message), what, RETRY
        )
        if seen.node:
            raise WrongBehaviour(f"expected {what}, but got {seen}")
        return self.noted(seen)

    def admitting(self, manifest: Manifest) -> set[str]:
        """The nodes that would take the pod, found by offering each a copy. Copies must not interact."""
        answers = self.ask_each({name: pinned(manifest, name) for name in self.synthetic.written})
        return {answer.node for answer in answers.values() if answer.node}

    def ask_each(self, pods: Mapping[str, Manifest]) -> dict[str, Decision]:
        """The answer for each of some pods that do not interact, and that are then taken away again."""
        self._rests_on(Evidence.PLACEMENT)
        answers: dict[str, Decision] = {}
        # A scheduler with queues may hold a pod back for the sake of another that is pending.
        for batch in batched(pods, 1 if self._witness else len(pods) or 1, strict=True):
            created = {key: self.submit(pods[key]) for key in batch}
            answers |= {key: self._answer(copy) for key, copy in created.items()}
            for copy in created.values():
                self.pods.delete(copy)
            if self._witness:
                self.settle()
        return answers

    def assert_pending(
        self, decision: Decision, reason: str, nodes: int = 1, *, exactly: bool = True
    ) -> None:
        """Fail unless the pod got no node. kube-scheduler must also give the reason for so many, or more."""
        counted = decision.ruled_out(reason)
        is_told = self.cluster.by_placements or (counted == nodes if exactly else counted >= nodes)
        if decision.node or not is_told:
            raise WrongBehaviour(f"expected {reason!r} to rule out {nodes} node(s), but got {decision}")

    def noted(self, decision: Decision) -> Decision:
        """Add the logged scores to a decision, and the decision to the case's record."""
        if self.cluster.score_log:
            decision.weighted = (
                self.cluster.score_log.scores(self.name, decision.name) if decision.node else {}
            )
        decision.weights = self.cluster.profile.weights
        self._rests_on(Evidence.PLACEMENT)
        self.record.decisions.append(decision)
        return decision

    def assert_scores(self, decision: Decision, expected: Expected, *, may_skip: bool = False) -> None:
        """Fail unless these plugins gave exactly these scores, from 0 to 100, at their expected weights.

        `may_skip` accepts a plugin that scored no node in place of one that gave every node 0.
        With no log the scores are inferred from placements, which removes the pod. For that,
        `expected` must have every plugin whose score differs between the nodes.
        """
        self._check_claim(decision, expected)
        decision.expected |= {plugin: dict(scores) for plugin, scores in expected.items()}
        if decision.node is None:
            raise WrongBehaviour(f"expected scores, but the pod was not placed: {decision.message}")
        if decision.weighted is None:
            skip_if_unmodelled(decision, self.cluster.profile)
            self._infer(decision, expected)
            return
        self.record.evidence = Evidence.LOGGED
        for plugin in misscored(decision, expected, self.cluster.profile, expected if may_skip else ()):
            raise WrongBehaviour(wrong_scores(decision, plugin))

    def assert_ranking(
        self, decision: Decision, by_default: Expected = frozendict(), *, infer: bool = True
    ) -> None:
        """Fail unless the pod was scored and placed as the reference models say for the expected profile.

        `by_default` has what some plugins give under upstream's default profile. The models must agree, and
        the log is then read for those plugins alone. With no log the scores are inferred from placements,
        which removes the pod, or with `infer` off only the winner is checked.
        """
        if by_default:
            self._check_claim(decision, by_default)
        if decision.weighted:
            self.record.evidence = Evidence.LOGGED
        check = RankingCheck(decision, self.scene(decision), self.cluster.profile)
        check.run(by_default, partial(self._infer, decision) if infer else None)

    def scene(self, decision: Decision) -> Scene:
        """What the scheduler had before it, for the reference models. Pods are as the case wrote them."""

        def as_sent(stored: Manifest) -> Manifest:
            spec = self._sent.get(name_of(stored), stored)["spec"]
            return stored | {"spec": spec | {"nodeName": stored["spec"].get("nodeName")}}

        nodes = dict(self.synthetic.written)
        residents = [
            as_sent(stored)
            for name, stored in self.pods.watch.current().items()
            if name != decision.name
            and stored["spec"].get("nodeName") in nodes
            and stored["status"].get("phase") not in ("Succeeded", "Failed")
        ]
        services = [created for created in self.created if created["kind"] == "Service"]
        return Scene(
            self.cluster.release, as_sent(decision.pod), nodes, residents, services, self.synthetic.others
        )

    def start_scheduler(self, profile: Manifest, **fields: object) -> Callable[[], None]:
        """Send the sandbox's pods to a new kube-scheduler with this one profile, and expect it to obey.

        Call it before making any node. `fields` go at the top of its configuration. The result stops it.
        """
        self.cluster.require(Need.OWN_SCHEDULER)
        assert self.cluster.start_scheduler is not None
        config = {**CONFIG_KIND, **fields, "profiles": [profile | {"schedulerName": self.name}]}
        [expected] = profiles_of(config, "the case's scheduler configuration").values()
        running = self.cleanup.enter_context(ExitStack())
        log, known = running.enter_context(self.cluster.start_scheduler(config))
        running.enter_context(self.cluster.using(profile=expected, score_log=log, known_nodes=known))
        return running.close

    def check(self) -> None:
        """Raise if something else interfered with the sandbox."""
        if self.cluster.shared:
            namespace = self.api.find(f"{NAMESPACES}/{self.name}")
            if namespace is None or "deletionTimestamp" in namespace["metadata"]:
                raise EnvironmentFault(f"something else deleted the namespace {self.name} during the case")
        self.synthetic.check()

    def _new_witness(self, cleanup: ExitStack) -> Witness:
        nodes = SyntheticNodes(
            self.cluster, self.pods, self.labels | {SANDBOX_LABEL: f"{self.name}-witness"}, cleanup
        )
        cleanup.callback(nodes.remove_all)
        witness = Witness(nodes, self.pods)
        self.synthetic.sync.witness = witness.catch_up
        return witness

    def _answer(self, created: Manifest) -> Decision:
        decision = self.pods.answer(created)
        return self._witness.upheld(decision) if self._witness and not decision.node else decision

    def _infer(self, decision: Decision, expected: Expected) -> None:
        self.record.evidence = Evidence.INFERRED
        self.pods.delete(decision.pod)
        sent = self._sent[decision.name]
        infer_scores(self.synthetic, self.pods, sent, expected, self.cluster.profile, self._vet)

    def _check_added_labels(self, manifest: Manifest) -> None:
        for key in self.synthetic.added_labels:
            if json.dumps(key) in json.dumps(manifest["spec"]):
                raise Unavailable(
                    f"needs nodes without the label {key}, which the profile's addedAffinity demands"
                )

    def _rests_on(self, evidence: Evidence) -> None:
        if self.record.evidence is Evidence.OBSERVED:
            self.record.evidence = evidence

    @property
    def _has_limit_range(self) -> bool:
        """Whether the case itself has asked for default requests."""
        return any(created["kind"] == "LimitRange" for created in self.created)

    def _vet(self, sent: Manifest, stored: Manifest) -> None:
        if not self.cluster.offers(Need.DISPOSABLE):
            skip_if_altered(of_fit(sent, stored, self.synthetic.written.values()))
            skip_if_altered(() if self._has_limit_range else of_requests(sent, stored))

    def _explain_failure(self) -> None:
        terms = self.cluster.profile.required_terms
        open_nodes = [name for name, node in self.synthetic.written.items() if matches_any(terms, node)]
        if self.pods.check_scheduler() and open_nodes:
            self.synthetic.sync.check_added_affinity(open_nodes)
        if self.cluster.shared and self.synthetic.written:
            check_for_contenders(self.api, self.synthetic.written)

    def _check_claim(self, decision: Decision, expected: Expected) -> None:
        if not expected or not all(expected.values()):
            raise BadInput("assert_scores was given no score to check")
        for plugin in expected.keys() - DEFAULT_WEIGHTS.keys():
            raise BadInput(f"assert_scores knows no plugin {plugin!r}; use {', '.join(DEFAULT_WEIGHTS)}")
        known = [*self.synthetic.written, *(decision.weighted or ())]
        if unknown := {*scores for scores in expected.values()}.difference(known):
            for name in unknown.difference(map(name_of, self.api.items(NODES))):
                raise BadInput(
                    f"assert_scores knows no node {name!r}; there are: {', '.join(sorted({*known}))}"
                )

    def _open_namespace(self, cleanup: ExitStack) -> None:
        metadata = {"name": self.name, "labels": self.labels}
        namespace = self.api.create({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
        cleanup.callback(self._close_namespace, namespace)
        if self.cluster.shared:
            with unless(HTTPStatus.CONFLICT):
                self.api.create(default_service_account(self.name))

    def _close_namespace(self, namespace: Manifest) -> None:
        if self.cluster.removes_namespaces:
            self.api.delete_own(namespace)
        if self.cluster.score_log:
            self.cluster.score_log.forget(self.name)


def default_service_account(namespace: str) -> Manifest:
    """Pods are refused until it exists, and its controller may be slow."""
    return {
        "apiVersion": "v1",
        "kind": "ServiceAccount",
        "metadata": {"name": "default", "namespace": namespace},
    }
