"""Runs a short helper command, such as `mpiexec --version`, and returns what it printed."""

import asyncio
import signal
from dataclasses import dataclass

from ringcheck.model.launch.command import Command, describe_exit
from ringcheck.process.child import Child, StartError
from ringcheck.process.deadline import within

_MAX_BYTES = 256 << 20


@dataclass(frozen=True)
class Captured:
    stdout: str
    stderr: str
    problem: str | None  # None if it exited with status 0; otherwise what happened
    status: int | None = None


async def capture_async(command: Command, timeout: float = 20) -> Captured:
    stdout, stderr = bytearray(), bytearray()

    def keep(stream: bytearray, chunk: bytes) -> None:
        if len(stream) > _MAX_BYTES:
            raise OverflowError
        stream += chunk

    try:
        child = await Child.start(command, lambda c: keep(stdout, c), lambda c: keep(stderr, c))
    except StartError as error:
        return Captured("", "", str(error))
    name = command.argv[0]
    try:
        status = await within(child.wait(), timeout)
        problem = None if status == 0 else f"{name} {describe_exit(status or -signal.SIGKILL)}"
    except asyncio.TimeoutError:
        status, problem = None, f"{name} did not finish in {timeout:g} s"
    except OverflowError:
        status, problem = None, f"{name} printed more than {_MAX_BYTES >> 20} MiB"
    finally:
        await child.stop()
    return Captured(
        stdout.decode(errors="replace"), stderr.decode(errors="replace"), problem, status
    )


def capture(command: Command, timeout: float = 20) -> Captured:
    """For code that runs before a plan does; a plan awaits `capture_async`."""
    return asyncio.run(capture_async(command, timeout))
