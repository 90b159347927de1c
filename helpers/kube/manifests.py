"""Where objects live in the Kubernetes API."""

from typing import Any

type Manifest = dict[str, Any]

NAMESPACES = "/api/v1/namespaces"
NODES = "/api/v1/nodes"


def api_root(api_version: str) -> str:
    return f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"


def collection(api_version: str, kind: str, namespace: str | None = None) -> str:
    """The path that lists and creates objects of a kind with a regular plural. `Discovery` knows any."""
    scope = f"/namespaces/{namespace}" if namespace else ""
    return f"{api_root(api_version)}{scope}/{_plural(kind.lower())}"


def collection_of(manifest: Manifest) -> str:
    return collection(manifest["apiVersion"], manifest["kind"], manifest["metadata"].get("namespace"))


def path_of(manifest: Manifest) -> str:
    return f"{collection_of(manifest)}/{name_of(manifest)}"


def name_of(manifest: Manifest) -> str:
    return str(manifest["metadata"]["name"])


def _plural(noun: str) -> str:
    if noun == "endpoints":
        return noun
    if noun.endswith("y") and noun[-2] not in "aeiou":
        return f"{noun[:-1]}ies"
    return f"{noun}es" if noun.endswith("s") else f"{noun}s"
