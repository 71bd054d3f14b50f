"""Servers on loopback that take notifications."""

import asyncio
import json
import socket
import threading
from concurrent.futures import Future
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Hook(ThreadingHTTPServer):
    """Gives the `answers` in turn, then 202. "drop" hangs up, and "silence" never answers."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answers, self.received, self.closing = [], [], threading.Event()

    def url(self, path="/workflows/s3cretpath?sig=s3cretsig"):
        return f"http://127.0.0.1:{self.server_port}{path}"

    def messages(self):
        return [json.loads(body) for body in self.received]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.received.append(self.rfile.read(int(self.headers["Content-Length"])))
        answer = self.server.answers.pop(0) if self.server.answers else 202
        if answer == "silence":
            self.server.closing.wait()
        elif answer != "drop":
            status, headers = answer if isinstance(answer, tuple) else (answer, {})
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(json.dumps(f"no route {self.path}").replace("/", "\\/").encode())

    def log_message(self, *_):
        pass


@contextmanager
def webhook():
    with Hook() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.closing.set()
        server.shutdown()


@contextmanager
def unanswered_port():
    """Its queue of connections is full, so a new one times out."""
    listener = socket.create_server(("127.0.0.1", 0), backlog=0)
    with listener, socket.create_connection(listener.getsockname()):
        yield listener.getsockname()[1]


@contextmanager
def listening(protocol):
    """aiosmtpd's own controller cannot take a free port."""
    started = Future()

    async def listen():
        stop = Future()
        server = await asyncio.get_running_loop().create_server(protocol, "127.0.0.1", 0)
        with closing(server):
            started.set_result((server.sockets[0].getsockname()[1], stop))
            await asyncio.wrap_future(stop)

    thread = threading.Thread(target=asyncio.run, args=(listen(),))
    thread.start()
    port, stop = started.result(60)
    try:
        yield port
    finally:
        stop.set_result(None)
        thread.join()
