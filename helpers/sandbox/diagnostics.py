"""A failed case's objects, events and log lines, as text that is short enough to read."""

from collections.abc import Iterable
from typing import Any

lazy import yaml

from kubeplace.helpers.kube.labels import SANDBOX_LABEL
from kubeplace.helpers.kube.manifests import NODES, Manifest, collection
from kubeplace.helpers.sandbox import Sandbox

_MOST_OBJECTS = 50
# Bookkeeping, server defaults that never affect placement, and fields where people put secrets.
_LEFT_OUT = {
    *(
        "managedFields",
        "resourceVersion",
        "uid",
        "generation",
        "creationTimestamp",
        "nodeInfo",
        "daemonEndpoints",
    ),
    *(
        "dnsPolicy",
        "enableServiceLinks",
        "terminationMessagePath",
        "terminationMessagePolicy",
        "serviceAccount",
    ),
    *("env", "annotations", "data", "stringData"),
}
_USERS_KEYS = {"labels", "matchLabels", "nodeSelector"}


def short_yaml(manifests: Iterable[Manifest]) -> str:
    return yaml.safe_dump_all(map(_trimmed, manifests), sort_keys=False)


def objects_of(sandbox: Sandbox) -> dict[str, str]:
    api, selector = sandbox.api, f"{SANDBOX_LABEL}={sandbox.name}"
    found = [
        *(api.items(NODES, labelSelector=selector, limit=_MOST_OBJECTS) if sandbox.synthetic.written else []),
        *api.items(sandbox.pods.path, limit=_MOST_OBJECTS),
        *filter(
            None,
            (api.find(sandbox.cluster.discovery.path_of(made)) for made in sandbox.created[:_MOST_OBJECTS]),
        ),
    ]
    events = api.items(collection("v1", "Event", sandbox.name), limit=10 * _MOST_OBJECTS)
    return {"objects.yaml": short_yaml(found), "events.txt": "".join(sorted(map(_event_line, events)))}


def log_lines_of(sandbox: Sandbox) -> dict[str, str]:
    log = sandbox.cluster.score_log
    # The delimiters keep sandbox 1 from matching sandbox 10.
    lines = log.lines_about(f"{sandbox.name}/", f"{sandbox.name}-") if log else []
    return {"scheduler-lines.log": "".join(f"{line}\n" for line in lines)}


def _event_line(event: Manifest) -> str:
    when = event.get("lastTimestamp") or event.get("eventTime") or ""
    about = event["involvedObject"]
    return f"{when} {about.get('kind')}/{about.get('name')} {event.get('reason')}: {event.get('message')}\n"


def _trimmed(value: Any) -> Any:
    if isinstance(value, list):
        return [_trimmed(item) for item in value]
    if not isinstance(value, dict):
        return value
    kept = {
        key: part if key in _USERS_KEYS else _trimmed(part)
        for key, part in value.items()
        if key not in _LEFT_OUT
    }
    return {key: part for key, part in kept.items() if part not in (None, {}, [])}
