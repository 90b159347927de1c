"""Having the API server find the mistakes in what a person wrote."""

import json
import re
from collections.abc import Iterable
from http import HTTPStatus
from typing import Any
from urllib.parse import quote

from kubeplace.explain.inputs.manifests import Entry
from kubeplace.explain.notes import Notes
from kubeplace.helpers.kube.client import Api, ApiError
from kubeplace.helpers.kube.manifests import Manifest, api_root, collection
from kubeplace.helpers.util.parallel import in_parallel

_UNKNOWN_FIELD = re.compile(r'unknown field \\"(.*?)\\"')
_INDEX = re.compile(r"\[\d+\]")
_MISTAKES = (HTTPStatus.BAD_REQUEST, HTTPStatus.CONTENT_TOO_LARGE, HTTPStatus.UNPROCESSABLE_CONTENT)


def create(
    api: Api,
    entry: Entry,
    notes: Notes,
    manifest: Manifest | None = None,
    *,
    replacing: bool = False,
    **query: Any,
) -> Manifest:
    """Send the entry, or `manifest` on its behalf. A mistake is BadInput, and any other refusal an ApiError.

    An unknown field is a mistake, unless a cluster wrote it: then it is newer than this release.
    """
    manifest = manifest or entry.manifest
    path = collection(manifest["apiVersion"], manifest["kind"], quote(entry.namespace, safe=""))
    method, path = ("PUT", f"{path}/{entry.name}") if replacing else ("POST", path)
    try:
        response = api.open(
            method, path, manifest, fieldValidation="Warn" if entry.dumped else "Strict", **query
        )
    except ApiError as refusal:
        if refusal.status in _MISTAKES:
            raise entry.mistake(_cause(refusal.message)) from None
        raise
    for name in _UNKNOWN_FIELD.findall(response.headers.get("Warning", "")):
        remark = "fields that this release of Kubernetes does not know were left out"
        notes.add(remark, f"{entry.kind} {_INDEX.sub('[]', name).removeprefix('template.')}")
    made: Manifest = json.loads(response.data)
    made["metadata"].pop("managedFields", None)
    return made


def checked(api: Api, entry: Entry, notes: Notes, manifest: Manifest | None = None) -> Manifest | None:
    """With the defaults that the API server and its admission give. None if it exists, or is not admitted."""
    try:
        return create(api, entry, notes, manifest, dryRun="All")
    except ApiError as refusal:
        if refusal.status not in (HTTPStatus.FORBIDDEN, HTTPStatus.CONFLICT):
            raise
        return None


def check_served(api: Api, entries: Iterable[Entry], release: str) -> None:
    for (version, kind), entry in {
        (entry.manifest["apiVersion"], entry.kind): entry for entry in entries
    }.items():
        served = api.find(api_root(version)) or {"resources": []}
        if not any(resource["kind"] == kind for resource in served["resources"]):
            remedy = "see --kubernetes-version and --feature-gates"
            raise entry.mistake(f"Kubernetes {release} does not serve it in {version}; {remedy}")


def find_unreadable(api: Api, entries: Iterable[Entry]) -> None:
    """Raise for the object from a cluster that somebody has since edited past reading."""

    def read(entry: Entry) -> None:
        if entry.dumped:
            checked(
                api, entry, Notes(), entry.manifest | {"metadata": entry.metadata | {"name": "unreadable"}}
            )

    in_parallel(read, entries)


def _cause(message: str) -> str:
    return re.sub(
        r"^.*? (?:cannot be handled as a \w+|is invalid): (?:strict decoding error: )?", "", message
    )
