"""Describes the hardware under one process. That is an extra, so it may not fail or hang a run."""

import threading
from contextlib import suppress

from ringcheck.model.bench.inspection import Inspect, Inspected

_MAX_SECONDS = 2  # a driver in trouble can block for minutes


def inspect(request: Inspect) -> Inspected:
    answers = [Inspected()]

    def read() -> None:
        from ringcheck.hardware.tcp import tcp_bytes
        from ringcheck.hardware.topology import read_topology

        with suppress(Exception):  # a traceback in the log would be taken for the library's
            topology = read_topology(request.vendor, request.bus_ids, with_ports=request.with_ports)
            answers.append(Inspected(topology, tcp_bytes()))

    reader = threading.Thread(target=read, daemon=True)
    reader.start()
    reader.join(_MAX_SECONDS)
    return answers[-1]
