"""The floor for the five core Karmada cases: the same control plane, and the same moves.

Usage: floor_karmada.py PROGRAMS

PROGRAMS is a directory that `kubeplace fetch` filled. Prints the seconds of the cases alone.
"""

import base64
import sys
import time
from typing import Any

from bare import TOKEN, Plane, Server, free_port, plane, poll

PP = "/apis/policy.karmada.io/v1alpha1/namespaces/floor/propagationpolicies"
CPP = "/apis/policy.karmada.io/v1alpha1/clusterpropagationpolicies"
DEPLOYMENTS = "/apis/apps/v1/namespaces/floor/deployments"
CLUSTERS = "/apis/cluster.karmada.io/v1alpha1/clusters"
CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
KINDS = {
    "policy": "propagationpolicies clusterpropagationpolicies overridepolicies clusteroverridepolicies",
    "work": "resourcebindings clusterresourcebindings works",
    "config": "resourceinterpretercustomizations resourceinterpreterwebhookconfigurations",
}
HOOKS = {
    "propagationpolicy": "propagationpolicies",
    "clusterpropagationpolicy": "clusterpropagationpolicies",
    "resourcebinding": "resourcebindings",
    "work": "works",
}
PROXY = (
    "--requestheader-client-ca-file=tls.crt",
    "--requestheader-username-headers=X-Remote-User",
    "--requestheader-group-headers=X-Remote-Group",
)
QUIET = ("--metrics-bind-address=0", "--health-probe-bind-address=0")


def named(name: str, **fields: Any) -> dict[str, Any]:
    return {"metadata": {"name": name}, **fields}


def install_kinds(started: Plane, hub: Server) -> None:
    names = [
        (f"{group}.karmada.io", plural) for group, plurals in KINDS.items() for plural in plurals.split()
    ]
    for group, plural in names:
        (file,) = (started.programs / "crds").rglob(f"{group}_{plural}.yaml")
        connection = hub.connection()
        headers = {"Authorization": f"Bearer {TOKEN}", "Content-Type": "application/yaml"}
        connection.request("POST", CRDS, file.read_bytes(), headers)
        connection.getresponse().read()
    for group, plural in names:
        path = f"{CRDS}/{plural}.{group}"
        poll(
            lambda path=path: any(
                each["type"] == "Established" and each["status"] == "True"
                for each in hub.call("GET", path)["status"]["conditions"] or []
            )
        )
        found = hub.call("GET", path)
        # As kubeplace does: a young kind makes each create wait, and a cold one makes controllers retry.
        aged = [
            each | {"lastTransitionTime": "2000-01-01T00:00:00Z"} for each in found["status"]["conditions"]
        ]
        hub.call("PATCH", f"{path}/status", {"status": {"conditions": aged}}, "merge-patch+json")
        hub.wait(f"/apis/{group}/{found['status']['storedVersions'][0]}/{plural}?limit=1")


def connect_servers(hub: Server, webhook: int, aggregated: Server, authority: str) -> None:
    for verb, kind, count in (("mutate", "mutating", 4), ("validate", "validating", 2)):
        hooks = [
            {
                "name": f"{hook}.karmada.io",
                "clientConfig": {"url": f"https://127.0.0.1:{webhook}/{verb}-{hook}", "caBundle": authority},
                "rules": [
                    {
                        "apiGroups": ["*"],
                        "apiVersions": ["*"],
                        "resources": [plural],
                        "operations": ["CREATE"] if hook == "resourcebinding" else ["CREATE", "UPDATE"],
                    }
                ],
                "sideEffects": "None",
                "admissionReviewVersions": ["v1"],
            }
            for hook, plural in list(HOOKS.items())[:count]
        ]
        hub.call(
            "POST",
            f"/apis/admissionregistration.k8s.io/v1/{kind}webhookconfigurations",
            named("floor", webhooks=hooks),
        )
    aggregated.wait("/readyz")
    external = {"type": "ExternalName", "externalName": "127.0.0.1"}
    hub.call("POST", "/api/v1/namespaces/floor/services", named("aggregated", spec=external))
    service = {"name": "aggregated", "namespace": "floor", "port": aggregated.port}
    spec = {"group": "cluster.karmada.io", "version": "v1alpha1", "service": service, "caBundle": authority}
    spec |= {"groupPriorityMinimum": 2000, "versionPriority": 10}
    hub.call(
        "POST", "/apis/apiregistration.k8s.io/v1/apiservices", named("v1alpha1.cluster.karmada.io", spec=spec)
    )
    hub.wait(CLUSTERS)

    def discovered() -> bool:
        connection = hub.connection()
        accept = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"
        connection.request("GET", "/apis", headers={"Authorization": f"Bearer {TOKEN}", "Accept": accept})
        listed = connection.getresponse().read().decode()
        return all(f'"{plural}"' in listed for plural in " ".join(["clusters", *KINDS.values()]).split())

    # Controllers that start sooner miss a kind, and look again only after seconds.
    poll(discovered, every=0.02)


def boot(started: Plane) -> tuple[Server, list[Server]]:
    started.etcd("aggregated.floor.svc")
    hub = started.apiserver(
        "hub", "--proxy-client-cert-file=tls.crt", "--proxy-client-key-file=tls.key", *PROXY
    )
    members = [started.apiserver(f"member{number}") for number in (1, 2)]
    authority = base64.b64encode(hub.certificate.read_bytes()).decode()
    config, webhook = f"--kubeconfig={hub.kubeconfig}", free_port()
    aggregated = Server(free_port(), started.directory, "aggregated")
    hub.wait("/version")
    started.start(
        "karmada-webhook",
        config,
        "--bind-address=127.0.0.1",
        f"--secure-port={webhook}",
        "--cert-dir=.",
        *QUIET,
    )
    started.start(
        "karmada-aggregated-apiserver",
        *(f"--{use}kubeconfig={hub.kubeconfig}" for use in ("", "authentication-", "authorization-")),
        *("--authentication-skip-lookup", *PROXY, "--etcd-servers=unix://etcd:2379"),
        *("--bind-address=127.0.0.1", f"--secure-port={aggregated.port}"),
        *(
            "--tls-cert-file=tls.crt",
            "--tls-private-key-file=tls.key",
            "--enable-priority-and-fairness=false",
        ),
    )
    hub.wait()
    hub.call("POST", "/api/v1/namespaces", named("floor"))
    install_kinds(started, hub)
    connect_servers(hub, webhook, aggregated, authority)
    login = {"token": base64.b64encode(TOKEN.encode()).decode(), "caBundle": authority}
    hub.call("POST", "/api/v1/namespaces/floor/secrets", named("login", data=login))
    for number, member in enumerate(members, 1):
        member.wait("/readyz")
        member.call("POST", "/api/v1/namespaces", named("floor"))
        spec = {"syncMode": "Push", "apiEndpoint": f"https://127.0.0.1:{member.port}"}
        spec |= {"secretRef": {"namespace": "floor", "name": "login"}}
        hub.call("POST", CLUSTERS, named(f"member{number}", spec=spec))
    shared = (
        config,
        "--leader-elect=false",
        "--rate-limiter-qps=1000",
        "--kube-api-qps=1000",
        "--kube-api-burst=2000",
        *QUIET,
    )
    started.start(
        "karmada-controller-manager",
        "--feature-gates=PropagationPolicyPreemption=true",
        "--controllers=cluster,clusterStatus,binding,execution",
        *("--enable-cluster-resource-modeling=false", "--cluster-api-qps=1000", "--cluster-api-burst=2000"),
        *shared,
    )
    started.start("karmada-scheduler", *shared)
    poll(
        lambda: all(each.get("status", {}).get("conditions") for each in hub.call("GET", CLUSTERS)["items"]),
        every=0.02,
    )
    return hub, members


class Case:
    def __init__(self, hub: Server, members: list[Server], name: str) -> None:
        self.hub, self.members, self.name = hub, members, name

    def policy(self, place: str, member: int, priority: int, preemption: str = "Never") -> str:
        spec = {
            "resourceSelectors": [
                {"apiVersion": "apps/v1", "kind": "Deployment", "namespace": "floor", "name": self.name}
            ],
            "placement": {"clusterAffinity": {"clusterNames": [f"member{member}"]}},
            "priority": priority,
            "preemption": preemption,
        }
        kind = "PropagationPolicy" if place == PP else "ClusterPropagationPolicy"
        name = f"{self.name}-{member}"
        self.hub.call(
            "POST", place, named(name, apiVersion="policy.karmada.io/v1alpha1", kind=kind, spec=spec)
        )
        return f"{place}/{name}"

    def deploy(self) -> None:
        labels = {"app": self.name}
        template = {
            "metadata": {"labels": labels},
            "spec": {"containers": [{"name": "main", "image": "floor"}]},
        }
        self.hub.call(
            "POST",
            DEPLOYMENTS,
            named(self.name, spec={"selector": {"matchLabels": labels}, "template": template}),
        )
        self.only_on(1)

    def only_on(self, member: int) -> None:
        path, wanted = f"{DEPLOYMENTS}/{self.name}", [200 if number == member else 404 for number in (1, 2)]
        poll(lambda: [each.send("GET", path)[0] for each in self.members] == wanted, every=0.01)


def main(programs: str) -> None:
    with plane(programs) as started:
        hub, members = boot(started)
        began = time.monotonic()
        for number, (holder, low, rival, high) in enumerate(
            [(PP, 5, PP, 10), (CPP, 0, PP, 0), (CPP, 5, CPP, 10)]
        ):
            case = Case(hub, members, f"preempted-{number}")
            case.policy(holder, 1, low)
            case.deploy()
            winner = case.policy(rival, 2, high, "Always")
            case.only_on(2)
            hub.call("DELETE", winner)
            case.only_on(1)
        for number, place in enumerate((PP, CPP)):
            case = Case(hub, members, f"demoted-{number}")
            demoted = case.policy(place, 1, 10, "Always")
            case.policy(place, 2, 5, "Always")
            case.deploy()
            hub.call(
                "PATCH", demoted, [{"op": "replace", "path": "/spec/priority", "value": 4}], "json-patch+json"
            )
            case.only_on(2)
        print(f"{time.monotonic() - began:.3f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
