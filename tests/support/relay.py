"""A loopback relay to a real API server, through which a test simulates trouble at a chosen request."""

import http.client
import ssl
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextmanager
def serving(handler, tls=None):
    """The URL of a loopback server for the length of the block."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), handler)
    if tls:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
    server.handle_error = lambda *_: None
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    try:
        yield f"http{'s' if tls else ''}://127.0.0.1:{server.server_port}"
    finally:
        server.shutdown()
        server.server_close()


class QuietHandler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in ({"Content_Length": len(body)} | headers).items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(body)


def relay(apiserver, intercept):
    """`intercept(method, path, body)` may act, and may return a status to answer in the server's place."""
    context = ssl.create_default_context(cafile=apiserver.keys.ca)

    class Relay(QuietHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def forward(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if status := intercept(self.command, self.path, body):
                return self.answer(status, b"slow down", Retry_After=0)
            upstream = http.client.HTTPSConnection("127.0.0.1", apiserver.port, context=context)
            self.close_connection = True
            with suppress(OSError, http.client.HTTPException):
                upstream.request(self.command, self.path, body, dict(self.headers))
                response = upstream.getresponse()
                self.send_response(response.status)
                self.send_header("Transfer-Encoding", "chunked")
                self.end_headers()
                while chunk := response.read1():
                    self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
                self.wfile.write(b"0\r\n\r\n")
                self.close_connection = False
            return upstream.close()

        do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = forward

    return serving(Relay)
