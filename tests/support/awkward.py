"""What healthy clusters do to kubeplace's objects, as simulated controllers on a real control plane."""

import threading
from contextlib import contextmanager, suppress
from itertools import count

from kubeplace.helpers.errors import EnvironmentFault
from kubeplace.helpers.kube.manifests import NAMESPACES, NODES, collection, name_of, path_of
from kubeplace.helpers.objects import container, merged, named, pod, taint
from kubeplace.helpers.waiting import eventually
from kubeplace.helpers.watch import Watch
from kubeplace.runner.prove.webhook import Webhook

from driving import PATIENCE
from tenants import manifest

ANYWHERE = [{"operator": "Exists"}]


@contextmanager
def on_each_new(api, path, act):
    """A controller that acts once on each of kubeplace's objects."""
    seen = set()

    def changed(found):
        if name_of(found).startswith("kubeplace-") and found["metadata"]["uid"] not in seen:
            seen.add(found["metadata"]["uid"])
            with suppress(EnvironmentFault):  # it may have gone already
                act(found)

    with Watch(api, path, changed):
        yield


def default_limits(api):
    limits = {
        "type": "Container",
        "defaultRequest": {"cpu": "100m", "memory": "64Mi", "ephemeral-storage": "1Gi"},
        "default": {"cpu": "500m", "memory": "512Mi", "ephemeral-storage": "2Gi"},
    }
    return on_each_new(
        api,
        NAMESPACES,
        lambda made: api.create(
            manifest("v1", "LimitRange", "house", name_of(made), spec={"limits": [limits]})
        ),
    )


def tainting_controller(api):
    added = [{"op": "add", "path": "/spec/taints/-", "value": taint("example.invalid/agent-not-ready")}]
    return on_each_new(api, NODES, lambda made: api.patch(path_of(made), added))


@contextmanager
def webhook(api, resources, edit):
    with Webhook([edit]) as hook:
        hook.register(api, [resources])
        try:
            yield
        finally:
            api.delete(
                "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/kubeplace-mutation"
            )
            heard = threading.Event()
            hook._heard = heard

            def is_called():
                heard.clear()
                api.create(manifest("v1", "Namespace", "trial"), dryRun="All")
                return heard.is_set()

            eventually(is_called, lambda called: not called, what="the webhook to go", within=PATIENCE)


def tainting_webhook(api):
    def edit(made):
        taints = made["spec"].setdefault("taints", [])
        if (
            name_of(made).startswith("kubeplace-")
            and "uid" not in made["metadata"]
            and name_of(made)[-1] in "13"
        ):
            taints.append(taint("example.invalid/spot", "PreferNoSchedule"))

    return webhook(api, "nodes", edit)


def cordon_briefly(api, name):
    for cordoned in (True, False):
        api.patch(f"{NODES}/{name}", {"spec": {"unschedulable": cordoned}})


def make_briefly_not_ready(api, name):
    for ready in ("False", "True"):
        api.patch(f"{NODES}/{name}/status", {"status": {"conditions": [{"type": "Ready", "status": ready}]}})


def occasional_blips(api, every):
    serial = count(1)

    def act(made):
        if (number := next(serial)) % every == 0:
            (cordon_briefly if number // every % 2 else make_briefly_not_ready)(api, name_of(made))

    return on_each_new(api, NODES, act)


def tolerant_pod(name, **spec):
    """Somebody's pod that tolerates everything, and by default fits only on a large synthetic node."""
    built = pod(
        **{"containers": [container(image="shop:1", requests={"cpu": "5"})], "tolerations": ANYWHERE} | spec
    )
    return merged(named(built, name), {"metadata": {"namespace": "tenant"}})


@contextmanager
def waiting_tenants(api):
    """Pods that no real node takes. Afterwards they must be the same pods, still without a node."""
    not_real = {"matchExpressions": [{"key": "foo", "operator": "DoesNotExist"}]}
    affinity = {
        "nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [not_real]}}
    }
    made = [
        api.create(tolerant_pod("large")),
        api.create(tolerant_pod("modest", containers=[container(image="shop:1")], affinity=affinity)),
    ]
    try:
        yield
        for before in made:
            after = api.get(path_of(before))
            assert (after["metadata"]["uid"], after["spec"]) == (before["metadata"]["uid"], before["spec"])
    finally:
        for before in made:
            api.delete(path_of(before))


@contextmanager
def passing_tenants(api):
    """Pods that fit anywhere come and go. Yields the nodes that they were bound to."""
    stop, hosts = threading.Event(), set()

    def churn():
        for number in count():
            made = api.create(tolerant_pod(f"passing-{number}", containers=[container(image="shop:1")]))
            stopping = stop.wait(0.3)
            api.delete(path_of(made))
            if stopping:
                return

    thread = threading.Thread(target=churn)
    with Watch(api, collection("v1", "Pod", "tenant"), lambda seen: hosts.add(seen["spec"].get("nodeName"))):
        thread.start()
        try:
            yield hosts
        finally:
            stop.set()
            thread.join()


def definition(group, kind, scope, plural=None):
    """A CustomResourceDefinition whose objects may hold anything."""
    plural = plural or kind.lower()
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {
        "group": group,
        "scope": scope,
        "names": {"kind": kind, "plural": plural, "singular": f"one{plural}"},
        "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
    }
    return manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", f"{plural}.{group}", spec=spec)
