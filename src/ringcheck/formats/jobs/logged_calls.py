"""Reads the last calls of each rank from the `COLL` lines of NCCL and RCCL.

Such logs reach gigabytes, and a hang shows at their end, so only that end is taken apart.
"""

import re
from collections import deque

from ringcheck.formats.jobs.calls import make_call
from ringcheck.formats.jobs.printers import who_printed
from ringcheck.model.explain.lines import INFO_MARK, Block, thread_in
from ringcheck.model.explain.progress import CallLog, LoggedCall

_SIGN = ": opCount "
_TAIL_PER_PROCESS = 64 << 10  # characters; some 300 calls
_MAX_TAIL = 16 << 20
_KEPT = 64  # calls of each rank in each communicator
_CALL = re.compile(
    r"(?P<name>\w+): opCount (?P<count>[\da-f]{1,16}) sendbuff \S+ recvbuff \S+ (?:acc \S+ )?"
    r"count (?P<elements>\d{1,20}) datatype (?P<dtype>\d{1,3}) op \d+ root -?\d+ "
    r"comm (?P<handle>\S+) \[nranks=(?P<size>\d{1,9})\]"
)
_TYPES = (
    *("int8", "uint8", "int32", "uint32", "int64", "uint64"),
    *("float16", "float32", "float64", "bfloat16"),
)


class CallReader:
    def __init__(self) -> None:
        self._tail: deque[tuple[int, str]] = deque()  # blocks, without their costly views
        self._size = 0
        self._wanted = _TAIL_PER_PROCESS
        self._is_whole = True

    def feed_block(self, block: Block) -> None:
        if not any(_SIGN in message for message in block.distinct_messages):
            return
        threads = {thread_in(head) for head in list(block.info_heads)[-512:]}
        self._wanted = max(self._wanted, min(_MAX_TAIL, len(threads) * _TAIL_PER_PROCESS))
        self._tail.append((block.first, block.text))
        self._size += len(block.text)
        while self._size - len(self._tail[0][1]) >= self._wanted:
            self._size -= len(self._tail.popleft()[1])
            self._is_whole = False

    def finish(self) -> list[CallLog]:
        logs: dict[tuple[str, str], CallLog] = {}
        for first, text in self._tail:
            for number, line in enumerate(text.split("\n"), first):
                head, _, message = line.partition(INFO_MARK)
                if match := _CALL.match(message):
                    # Any thread of a process may call.
                    key = (thread_in(head).rpartition(":")[0], match["handle"])
                    if key not in logs:
                        who, size = who_printed(line), int(match["size"])
                        logs[key] = CallLog(who, key[1], size, self._is_whole, deque(maxlen=_KEPT))
                    _add(logs[key], match, number, line)
        self._tail.clear()
        return list(logs.values())


def _add(log: CallLog, match: re.Match[str], number: int, line: str) -> None:
    code = int(match["dtype"])
    dtype = _TYPES[code] if code < len(_TYPES) else f"type {code}"
    call = make_call(match["name"], int(match["elements"]), dtype)
    log.total += bool(call.name)
    log.latest.append(LoggedCall(int(match["count"], 16), call, number, line[:400]))
