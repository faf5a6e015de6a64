"""An HTTP server on loopback that records what it is sent."""

import contextlib
import http.server
import threading
from typing import NamedTuple


class Seen(NamedTuple):
    method: str
    path: str
    headers: dict
    body: bytes
    port: int  # the client's, which tells its connections apart


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        seen = Seen(self.command, self.path, dict(self.headers), body, self.client_address[1])
        self.server.seen.append(seen)
        if self.path == "/drop":
            self.close_connection = True
        elif self.path == "/events":
            self.reply(200, b"data: a\n\n: ping\n\ndata: b\n\n", "text/event-stream; charset=utf-8")
        elif self.path == "/status":
            self.reply(int(body), b"it says\n" + body)
        else:
            self.reply(302 if self.path == "/moved" else 200, b"{}")

    do_GET = do_POST = do_PUT = answer

    def reply(self, status, body, media_type="text/plain"):
        self.send_response(status)
        headers = {"Content-Type": media_type, "Location": "/elsewhere", "Set-Cookie": "a=b"}
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def running_site():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.seen, server.url = [], f"http://127.0.0.1:{server.server_port}"
        thread = threading.Thread(target=server.serve_forever, args=[0.01])
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()
