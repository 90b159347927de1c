"""A mutating admission webhook on loopback, through which a mutation edits what an API server stores."""

import base64
import copy
import json
import ssl
import threading
from collections.abc import Callable, Sequence
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Self

import trustme

from kubeplace.helpers.errors import ClusterDown
from kubeplace.helpers.kube.client import Api
from kubeplace.helpers.kube.manifests import Manifest
from kubeplace.helpers.util.deadlines import REQUEST
from kubeplace.helpers.waiting import eventually

type Edit = Callable[[Manifest], object]
"""Changes an object in place."""

_TRIAL = "kubeplace-webhook-trial"
# What the helpers make to learn what the scheduler knows. Spoiling these would give errors, not verdicts.
_PROBE_PREFIXES = ("probe-", "marker-", "canary")


class Webhook:
    def __init__(self, edits: Sequence[Edit]) -> None:
        self._edits = edits
        self._ca = trustme.CA()
        self._heard = threading.Event()
        answer = self._answer

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def do_POST(self) -> None:
                review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                body = json.dumps(review | {"request": None, "response": answer(review["request"])}).encode()
                self.send_response_only(200)
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        self._ca.issue_cert("127.0.0.1").configure_cert(context)
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.socket = context.wrap_socket(self._server.socket, server_side=True)

    def register(self, api: Api, resources: list[str]) -> None:
        """Return once the API server sends writes of these resources here."""
        rule = {"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["CREATE", "UPDATE"]}
        webhook = {
            "name": "mutation.kubeplace.test",
            "clientConfig": {
                "url": f"https://127.0.0.1:{self._server.server_port}",
                "caBundle": base64.b64encode(self._ca.cert_pem.bytes()).decode(),
            },
            "rules": [rule | {"resources": [*resources, "namespaces"]}],
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
        }
        kind = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration"}
        api.create(kind | {"metadata": {"name": "kubeplace-mutation"}, "webhooks": [webhook]})

        def is_called() -> bool:
            api.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": _TRIAL}}, dryRun="All")
            return self._heard.is_set()

        eventually(is_called, what="the API server to call the webhook", within=REQUEST, blame=ClusterDown)

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=[0.05], name="webhook", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    def _answer(self, request: Manifest) -> Manifest:
        self._heard.set()
        sent, response = request["object"], {"uid": request["uid"], "allowed": True}
        if sent["kind"] == "Namespace" or request.get("name", "").startswith(_PROBE_PREFIXES):
            return response
        edited = copy.deepcopy(sent)
        for edit in self._edits:
            edit(edited)
        patch = [{"op": "remove", "path": f"/{key}"} for key in sent.keys() - edited.keys()]
        patch += [
            {"op": "add", "path": f"/{key}", "value": new}
            for key, new in edited.items()
            if new != sent.get(key)
        ]
        return response | {
            "patchType": "JSONPatch",
            "patch": base64.b64encode(json.dumps(patch).encode()).decode(),
        }
