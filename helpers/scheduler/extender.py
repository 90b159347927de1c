"""A scheduler extender on loopback."""

import json
import secrets
import threading
from collections.abc import Callable, Mapping
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import override

from kubeplace.helpers.kube.manifests import Manifest
from kubeplace.helpers.util.deadlines import SCHEDULING


class ExtenderServer(ThreadingHTTPServer):
    """`verbs` has what answers `filter`, `prioritize` or `preempt`, from the request's JSON."""

    def __init__(self, **verbs: Callable[[Manifest], object]) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self._secret = secrets.token_hex(16)  # any user of the machine can reach the port
        self._verbs = verbs
        self.answers: Mapping[str, Callable[[Manifest], object]] = {
            f"/{self._secret}/{verb}": answer for verb, answer in verbs.items()
        }
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    @property
    def configuration(self) -> Manifest:
        """An entry of `extenders`."""
        return {
            "urlPrefix": f"http://127.0.0.1:{self.server_port}/{self._secret}",
            **{f"{verb}Verb": verb for verb in self._verbs},
            "nodeCacheCapable": True,
            "httpTimeout": f"{SCHEDULING.seconds:f}s",
        }

    @override
    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    @override
    def handle_error(self, *_: object) -> None:
        """A scheduler that is stopped mid-request is no news, and one that still runs reports the failure."""


class _Handler(BaseHTTPRequestHandler):
    server: ExtenderServer

    def do_POST(self) -> None:
        if (answer := self.server.answers.get(self.path)) is None:
            self.send_error(404)
            return
        body = json.dumps(answer(json.loads(self.rfile.read(int(self.headers["Content-Length"])))))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(body.encode())

    @override
    def log_message(self, *_: object) -> None:
        pass
