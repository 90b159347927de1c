"""Requests to one API server, as plain dictionaries, through the `kubernetes` client.

The client's typed models cost 0.6 s to import and reject manifests that the server accepts, so this
uses its transport and authentication only.
"""

import json
import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from typing import Any

import tenacity
import urllib3
lazy from kubernetes.client import ApiClient
lazy from kubernetes.client.exceptions import ApiException

from kubeplace.helpers.errors import ClusterDown, EnvironmentFault
from kubeplace.helpers.kube.manifests import Manifest, collection_of, name_of, path_of
from kubeplace.helpers.util.deadlines import LAST_TRY, REQUEST
from kubeplace.helpers.waiting import eventually

__tracebackhide__ = True

_log = logging.getLogger(__name__)
MERGE_PATCH = "application/merge-patch+json"
JSON_PATCH = "application/json-patch+json"
_CONNECT_SECONDS = 5
_PASSING_STATUSES = {429, 502, 503, 504}
# A restarted API server refuses everyone until it has read its RBAC rules again.
_RECOVERY_SECONDS = 5


class ApiError(EnvironmentFault):
    """The API server refused a request."""

    def __init__(self, request: str, status: int, body: bytes) -> None:
        self.status = status
        self.message = body.decode(errors="replace").strip()
        said = json.loads(self.message) if self.message.startswith("{") else {}
        self.message = said.get("message", self.message)
        self.causes: list[str] = [cause.get("message") for cause in said.get("details", {}).get("causes", [])]
        super().__init__(f"the API server answered {request} with {status}: {self.message}")


class NoAnswer(EnvironmentFault):
    """The request got no final answer, and may be tried again after `retry_after` seconds."""

    def __init__(self, message: str, retry_after: float = 0.1) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class Throttled(NoAnswer):
    """The server is there, but asks to try again."""


class Api:
    """One API server. Requests outlast a restart or throttling, up to the request deadline.

    `check` costs next to nothing, and raises if the cluster is known to be broken. `investigate` may
    take a moment to do the same, and runs only when the server gave no answer.
    """

    def __init__(self, client: ApiClient, check: Callable[[], None] = lambda: None) -> None:
        self._client = client
        self.check = check
        self.investigate: Callable[[], None] = lambda: None
        self.renew_credentials: Callable[[bool], None] = lambda _: None
        """Called before each request, and with True after one whose credentials were refused."""
        self.server: str = client.configuration.host
        self._last_outage = float("-inf")
        self._given_up: ClusterDown | None = None
        self._dated: tuple[str, float] | None = None

    def get(self, path: str, **query: object) -> Manifest:
        return self.request("GET", path, **query)

    def find(self, path: str) -> Manifest | None:
        """The object, or None if there is none."""
        return self._unless_missing("GET", path)

    def items(self, path: str, **query: object) -> list[Manifest]:
        return items_of(self.get(path, **query))

    def create(self, manifest: Manifest, collection: str | None = None, **query: object) -> Manifest:
        started, collection = time.monotonic(), collection or collection_of(manifest)
        try:
            return self.request("POST", collection, manifest, **query)
        except ApiError as error:
            # An attempt whose answer was lost may have gone through.
            if error.status == 409 and self._last_outage >= started and "name" in manifest["metadata"]:
                found = self.get(f"{collection}/{name_of(manifest)}")
                wanted = manifest["metadata"].get("labels", {})
                if wanted.items() <= found["metadata"].get("labels", {}).items():
                    return found
            raise

    def patch(self, path: str, change: Manifest | list[Manifest]) -> Manifest:
        """Apply a merge patch, or a JSON patch if `change` is a list."""
        content_type = JSON_PATCH if isinstance(change, list) else MERGE_PATCH
        return self.request("PATCH", path, change, content_type=content_type)

    def delete(self, path: str, *, uid: str | None = None, **query: object) -> Manifest | None:
        """Delete an object or a collection with no grace period. What is already gone is no error."""
        options: Manifest = {"gracePeriodSeconds": 0, "propagationPolicy": "Background"}
        if uid:
            options["preconditions"] = {"uid": uid}
        return self._unless_missing("DELETE", path, options, **query)

    def delete_own(self, created: Manifest, path: str | None = None) -> None:
        """Delete that very object, and not another that has since taken its name."""
        with unless(HTTPStatus.CONFLICT):
            self.delete(path or path_of(created), uid=created["metadata"]["uid"])

    def request(self, method: str, path: str, body: object = None, **options: Any) -> Manifest:
        reply: Manifest = json.loads(self.read(method, path, body, **options))
        return reply

    def read(self, method: str, path: str, body: object = None, **options: Any) -> bytes:
        """The body of the answer, trying again while the server is away or busy."""
        if self._given_up:
            return self._last_try(method, path, body, **options)
        doubt_until = float("inf")

        def attempt() -> bytes:
            nonlocal doubt_until
            try:
                return self.read_once(method, path, body, **options)
            except ApiError as refusal:
                if refusal.status not in (401, 403) or time.monotonic() > doubt_until:
                    raise
                # A refusal stands once it follows an answer to what every user may ask.
                patience = 0 if self._serves_everyone() else _RECOVERY_SECONDS
                doubt_until = min(doubt_until, time.monotonic() + patience)
                raise NoAnswer(str(refusal), retry_after=0.02) from None
            except NoAnswer as trouble:
                self.check()
                if not isinstance(trouble, Throttled):
                    self.investigate()
                raise

        try:
            return eventually(
                attempt,
                lambda _: True,
                what=f"{self.server} to answer {method} {path}",
                within=REQUEST,
                every=_as_the_server_asks,
                tolerate=(NoAnswer,),
                blame=ClusterDown,
            )
        except ClusterDown as down:
            # Otherwise each step of the clean-up would wait out the deadline again.
            self._given_up = down
            raise

    def read_once(self, method: str, path: str, body: object = None, **options: Any) -> bytes:
        response = self.open(method, path, body, **options)
        try:
            return response.data
        except urllib3.exceptions.HTTPError as error:
            raise self._outage(error) from None

    def open(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        content_type: str = "application/json",
        accept: str = "application/json, */*",
        timeout: float | None = None,
        **query: object,
    ) -> urllib3.HTTPResponse:
        """Make one attempt, and return a successful answer with its body unread."""
        self.renew_credentials(False)
        _, url, headers, _, _ = self._client.param_serialize(
            method,
            path,
            query_params=[(key, value) for key, value in query.items() if value is not None],
            header_params={"Accept": accept, "Content-Type": content_type},
            auth_settings=["BearerToken"],
        )
        sent = time.monotonic()
        limits = (_CONNECT_SECONDS, timeout or REQUEST.seconds)
        try:
            answer = self._client.call_api(method, url, headers, body, _request_timeout=limits)
            response: urllib3.HTTPResponse = answer.response
            # Neither headers nor bodies: either may hold a secret.
            _log.debug("%s %s: %d in %.0f ms", method, url, response.status, 1000 * (time.monotonic() - sent))
            if date := response.headers.get("Date"):
                self._dated = (date, time.monotonic())
            if response.status < 300:
                return response
            refusal = ApiError(f"{method} {path}", response.status, response.data)
        except (urllib3.exceptions.HTTPError, ApiException) as error:
            raise self._outage(error) from None
        if refusal.status == HTTPStatus.UNAUTHORIZED:
            self.renew_credentials(True)
        # A disruption budget or a webhook says no with a 429 too, but in a Status, which a busy server omits.
        if refusal.status == 429 and path.endswith("/eviction") and response.data.startswith(b"{"):
            raise refusal
        recovering = time.monotonic() - self._last_outage < _RECOVERY_SECONDS
        retry_after = response.headers.get("Retry-After", "")
        # What a proxied kubelet or pod answers says nothing about the API server.
        passing = refusal.status in _PASSING_STATUSES and (refusal.status == 429 or "/proxy/" not in path)
        if passing or retry_after or (recovering and refusal.status == 500):
            raise Throttled(str(refusal), min(int(retry_after) if retry_after.isdigit() else 0, 5) or 0.1)
        raise refusal

    def server_time(self) -> datetime:
        """Now by the API server's clock, to a second: machines that share a cluster agree on no other."""
        if self._dated is None:
            self.get("/version")
        if self._dated is None:
            return datetime.now(UTC)
        date, received = self._dated
        stamp = parsedate_to_datetime(date).timestamp() + time.monotonic() - received
        return datetime.fromtimestamp(stamp, UTC)

    def close(self) -> None:
        self._client.close()

    def _last_try(self, method: str, path: str, body: object, **options: Any) -> bytes:
        """Clean-up goes on after the server was given up on, but with no patience."""
        assert self._given_up is not None
        try:
            return self.read_once(method, path, body, **options | {"timeout": LAST_TRY.seconds})
        except NoAnswer:
            raise self._given_up from None

    def _serves_everyone(self) -> bool:
        try:
            self.read_once("GET", "/api")
        except EnvironmentFault:
            return False
        return True

    def _outage(self, error: Exception) -> NoAnswer:
        self._last_outage = time.monotonic()
        _log.debug("no answer from %s: %s", self.server, error)
        return NoAnswer(f"no answer from {self.server}: {error}")

    def _unless_missing(
        self, method: str, path: str, body: object = None, **query: object
    ) -> Manifest | None:
        with unless(HTTPStatus.NOT_FOUND):
            return self.request(method, path, body, **query)
        return None


def _as_the_server_asks(state: tenacity.RetryCallState) -> float:
    error = state.outcome.exception() if state.outcome else None
    return error.retry_after if isinstance(error, NoAnswer) else 0


def items_of(listing: Manifest) -> list[Manifest]:
    """The items of a list, each with the kind that the server leaves out."""
    kind = {"apiVersion": listing["apiVersion"], "kind": listing["kind"].removesuffix("List")}
    return [kind | item for item in listing["items"] or []]


@contextmanager
def unless(status: HTTPStatus) -> Iterator[None]:
    """Pass over a refusal with this status."""
    try:
        yield
    except ApiError as error:
        if error.status != status:
            raise
