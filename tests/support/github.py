"""A server on loopback with the routes for issue comments that GitHub's REST API documents."""

import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

APP_TOKEN, USER_TOKEN, READ_TOKEN = "ghs_ofanapp0001", "ghp_ofauser0002", "ghs_readonly0003"
BOT = {"login": "github-actions[bot]", "type": "Bot"}
_USERS = {APP_TOKEN: BOT, READ_TOKEN: BOT, USER_TOKEN: {"login": "ci-user", "type": "User"}}
_REFUSED = 403, {"message": "Resource not accessible by integration"}


class GitHub(ThreadingHTTPServer):
    """Has the pull request o/r#7. `after_post` replaces the status of a comment that was made."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/api/v3"
        self.comments, self.requests, self.after_post = [], [], 201

    def add(self, body, user):
        self.comments.append({"id": 2**33 + len(self.comments), "body": body, "user": user})
        return self.comments[-1]

    def answer(self, method, path, query, token, body):
        user = _USERS.get(token)
        if user is None:
            return 401, {"message": f"Bad credentials: {token}"}
        if method != "GET" and token == READ_TOKEN:
            return _REFUSED
        if method != "GET" and not 0 < len(body["body"]) <= 65536:
            return 422, {"message": "Validation Failed"}
        if (method, path) == ("GET", "/user"):
            return _REFUSED if user is BOT else (200, user)
        if (method, path) == ("GET", "/repos/o/r/issues/7/comments"):
            size, page = min(int(query.get("per_page", 30)), 100), int(query.get("page", 1))
            return 200, self.comments[size * (page - 1) : size * page]
        if (method, path) == ("POST", "/repos/o/r/issues/7/comments"):
            return self.after_post, self.add(body["body"], user)
        if method == "PATCH" and (id := re.fullmatch(r"/repos/o/r/issues/comments/(\d+)", path)):
            [comment] = [each for each in self.comments if each["id"] == int(id[1])]
            comment["body"] = body["body"]
            return 200, comment
        return 404, {"message": "Not Found"}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append(self.command)
        status, document = self.server.answer(
            self.command,
            url.path.removeprefix("/api/v3"),
            dict(parse_qsl(url.query)),
            self.headers.get("Authorization", "").removeprefix("Bearer "),
            json.loads(sent or "null"),
        )
        self.send_response(status)
        self.send_header("Content-Type", "application/json; charset=utf-8")
        self.end_headers()
        self.wfile.write(json.dumps(document).encode())

    do_POST = do_PATCH = do_GET

    def log_message(self, *_):
        pass


@contextmanager
def serving_github():
    with GitHub() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
