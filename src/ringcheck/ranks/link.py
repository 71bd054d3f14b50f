"""A process's end of the line to ringcheck (see `runner/hub.py`). Standard library only."""

import hmac
import json
import os
import queue
import socket
import threading

_CONNECT_SECONDS = 20


class Link:
    def __init__(self, line: str = "RINGCHECK_HUB") -> None:
        """`line` begins the names of the variables that lead to the hub."""
        self._line = line
        self.index = int(os.environ[os.environ["RINGCHECK_RANK_VARIABLE"]])
        self.size = int(os.environ[os.environ["RINGCHECK_SIZE_VARIABLE"]])
        self._token = os.environ[f"{self._line}_TOKEN"].encode()
        self._socket, nonce = self._find_hub()
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        index = self.index.to_bytes(4, "big")
        self._socket.sendall(self._proof(b"rank" + nonce + index) + index)
        self._lines = self._socket.makefile("rb")
        self._sending = threading.Lock()

    def call_in(self, *, has_gpu: bool = False) -> None:
        """Sends the first message, which is a `Hello` of `model/launch/hello.py`."""
        hostname = socket.gethostname()
        hello = {
            "processes": self.size,
            "hostname": hostname,
            "node": os.environ.get(os.environ["RINGCHECK_NODE_VARIABLE"], hostname),
            "has_gpu": has_gpu,
            "pid": os.getpid(),
            "variables": [name for name in os.environ if name.startswith(("PMI_", "PMIX_"))],
        }
        self.send(json.dumps(hello).encode())

    def send(self, message: bytes) -> None:
        with self._sending:
            self._socket.sendall(message + b"\n")

    def receive(self) -> "bytes | None":
        """The next message, or None once ringcheck has gone."""
        try:
            return self._lines.readline() or None
        except OSError:
            return None

    def _find_hub(self) -> "tuple[socket.socket, bytes]":
        """Tries all of the hub's addresses at once, since a firewall may swallow some."""
        addresses = os.environ[f"{self._line}_ADDRESSES"].split(",")
        port = int(os.environ[f"{self._line}_PORT"])
        answers: queue.SimpleQueue[tuple[socket.socket, bytes] | OSError] = queue.SimpleQueue()
        winner = threading.Lock()

        def attempt(address: str) -> None:
            try:
                connection, nonce = self._greet(address, port)
            except OSError as error:
                answers.put(OSError(f"{address}: {error}"))
                return
            if winner.acquire(blocking=False):
                answers.put((connection, nonce))
            else:
                connection.close()

        for address in addresses:
            threading.Thread(target=attempt, args=(address,), daemon=True).start()
        failures = []
        for _ in addresses:
            answer = answers.get()
            if not isinstance(answer, OSError):
                return answer
            failures.append(str(answer))
        raise ConnectionError(
            f"cannot reach ringcheck ({'; '.join(sorted(failures))}); "
            "set RINGCHECK_ADDRESS to an address of its host that this one can reach"
        )

    def _greet(self, address: str, port: int) -> "tuple[socket.socket, bytes]":
        connection = socket.create_connection((address, port), _CONNECT_SECONDS)
        connection.settimeout(None)  # ringcheck may be suspended; it has its own limit on start-up
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        nonce = os.urandom(16)
        connection.sendall(nonce)
        with connection.makefile("rb") as stream:
            answer = stream.read(48)
        if not hmac.compare_digest(answer[:32], self._proof(b"hub" + nonce)):
            connection.close()
            raise ConnectionError("something else answers there")
        return connection, answer[32:]

    def _proof(self, challenge: bytes) -> bytes:
        return hmac.digest(self._token, challenge, "sha256")
