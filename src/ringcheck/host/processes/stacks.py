"""Where the main thread of a running process is, according to py-spy or gdb."""

import json
import os
import re
from contextlib import suppress

import psutil

from ringcheck.host.tools import find_program, program_dirs
from ringcheck.model.launch.command import Command
from ringcheck.model.launch.stacks import Frame, Stack
from ringcheck.process.capture import capture_async

_SECONDS = 30
_GDB_FRAME = re.compile(r"^#\d+ +(?:0x\w+ in )?(.+?) \(.*?\)(?: (?:at|from) (\S+))?$", re.M)


async def stack_of(index: int, process: psutil.Process) -> Stack:
    stopped = False
    with suppress(psutil.Error):
        stopped = process.status() == psutil.STATUS_STOPPED
    frames, problem = await read_stack(process.pid)
    return Stack(index, frames, stopped, problem)


async def read_stack(pid: int) -> tuple[tuple[Frame, ...], str | None]:
    """The frames from the outermost inwards, and why native ones are missing, if they are."""
    py_spy, gdb = (find_program(name, program_dirs(os.environ)) for name in ("py-spy", "gdb"))
    frames: list[Frame] = []
    problem = "install py-spy or gdb for native stacks"
    if py_spy:
        frames, problem = await _py_spy(str(py_spy), "--native", str(pid))
    if gdb and not frames:
        frames, problem = await _gdb(str(gdb), str(pid))
    if frames:
        return tuple(reversed(frames)), None
    if py_spy:  # it cannot pause a stopped process, but can read its Python frames without
        frames, _ = await _py_spy(str(py_spy), "--nonblocking", str(pid))
    return tuple(reversed(frames)), problem


async def _py_spy(program: str, mode: str, pid: str) -> tuple[list[Frame], str]:
    answer = await capture_async(Command((program, "dump", mode, "--json", "--pid", pid)), _SECONDS)
    try:
        # Threads come newest first; without a pause, py-spy does not know their ids.
        threads = json.loads(answer.stdout)
        main = [thread for thread in threads if str(thread["os_thread_id"]) == pid] or threads
        frames = [_py_spy_frame(frame) for frame in main[-1]["frames"]]
    except (ValueError, LookupError):
        frames = []
    return frames, f"py-spy: {_first_line(answer.stderr) or answer.problem}"


def _py_spy_frame(frame: dict[str, object]) -> Frame:
    place = f"{frame['short_filename']}:{frame['line']}".removesuffix(":0")
    return Frame(str(frame["name"]), place, is_python=str(frame["filename"]).endswith((".py", ">")))


async def _gdb(program: str, pid: str) -> tuple[list[Frame], str]:
    command = Command((program, "-nx", "-batch", "-p", pid, "-ex", "bt"), {"DEBUGINFOD_URLS": ""})
    answer = await capture_async(command, _SECONDS)
    frames = [
        Frame(name, place, is_python=False) for name, place in _GDB_FRAME.findall(answer.stdout)
    ]
    return frames, f"gdb: {_first_line(answer.stderr) or answer.problem}"


def _first_line(text: str) -> str:
    return text.strip().partition("\n")[0]
