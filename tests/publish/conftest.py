import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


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


@pytest.fixture(autouse=True)
def quick_pytest(monkeypatch):
    """For the suites that these tests run."""
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")


@pytest.fixture
def hook(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with Hook() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.closing.set()
        server.shutdown()
