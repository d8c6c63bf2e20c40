"""The outside system that an agent acts on."""

import json
import ssl
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread


@dataclass
class Request:
    method: str
    path: str
    headers: dict[str, str]  # names in lower case
    body: bytes


@dataclass
class Reply:
    status: int
    body: object = None
    headers: dict[str, str] = field(default_factory=dict)


class Destination:
    """Notes each request, and answers as a deployment service until a test sets `respond`."""

    def __init__(self, tls: ssl.SSLContext | None = None, protocol: str = "HTTP/1.0") -> None:
        self.requests: list[Request] = []
        self.respond: Callable[[Request], Reply] = self.start_deployment
        destination = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = protocol

            def answer(self) -> None:
                body = self.rfile.read(int(self.headers.get("content-length", 0)))
                headers = {name.lower(): value for name, value in self.headers.items()}
                request = Request(self.command, self.path, headers, body)
                destination.requests.append(request)
                reply = destination.respond(request)
                payload = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
                with suppress(ConnectionError):  # the test may have killed the gateway meanwhile
                    self.send_response(reply.status)
                    self.send_header("content-length", str(len(payload)))
                    for name, value in {"content-type": "application/json", **reply.headers}.items():
                        self.send_header(name, value)
                    self.end_headers()
                    self.wfile.write(payload)

            do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = answer

            def log_message(self, format: str, *args: object) -> None:
                pass

        self.http = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        if tls:
            self.http.socket = tls.wrap_socket(self.http.socket, server_side=True)
        self.port = self.http.server_port
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        Thread(target=self.http.serve_forever, args=(0.02,), daemon=True).start()

    def start_deployment(self, _: Request) -> Reply:
        """The nth request makes the deployment `dep_000n`."""
        nth = len(self.requests)
        return Reply(201, {"id": f"dep_{nth:04}", "state": "queued"}, {"x-request-id": f"req_{nth:04}"})

    def close(self) -> None:
        self.http.shutdown()
        self.http.server_close()
