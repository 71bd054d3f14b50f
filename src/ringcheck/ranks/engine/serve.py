"""One process of the engine: does what ringcheck asks, and ends when ringcheck does."""

import ctypes
import faulthandler
import os
import queue
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from ringcheck.model.bench import engine
from ringcheck.model.bench.engine_traits import ENGINES
from ringcheck.model.bench.inspection import Inspect
from ringcheck.model.check.messages import ProgramRan, RunProgram
from ringcheck.ranks.engine.backend import Backend, EngineError, LackError
from ringcheck.ranks.engine.inspection import inspect
from ringcheck.ranks.engine.measure import Meter
from ringcheck.ranks.engine.runtime import HostError
from ringcheck.ranks.engine.tracker import Tracker
from ringcheck.ranks.link import Link

if TYPE_CHECKING:
    from ringcheck.ranks.engine.checking.interpreter import Interpreter

_WATCH_SECONDS = 0.2
_AWAKE_SECONDS = 0.01  # far longer than ringcheck takes to record a row
_RUNTIMES = ("CUDA", "HIP", "ROCR")
_give_way = ctypes.CDLL(None).sched_yield  # unlike os.sched_yield, it always lets go of the GIL


def serve() -> None:
    faulthandler.enable()
    try:
        link = Link()
    except ConnectionError as error:
        print(f"ringcheck: {error}", file=sys.stderr)
        sys.exit(os.EX_NOHOST)
    tracker = Tracker()
    requests: queue.SimpleQueue[engine.Request] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(link, requests, tracker), daemon=True).start()

    def reply(message: engine.Reply) -> None:
        link.send(msgspec.json.encode(message))

    link.call_in(has_gpu=_has_gpu())
    try:
        load = requests.get()
        assert isinstance(load, engine.Load)
        tracker.mark("loading the library")
        backend = _open_backend(load)
        reply(backend.describe())
        server = _Server(load, backend, tracker, lambda: reply(engine.Working()))
        while not isinstance(request := requests.get(), engine.Finish):
            reply(server.answer(request))
            if isinstance(request, engine.Measure) and request.stays_awake:
                stay_awake(requests, _AWAKE_SECONDS)
        tracker.mark("shutting the library down")
        backend.close()
        reply(engine.Done())
    except Exception as error:
        if not isinstance(error, EngineError):
            traceback.print_exc()
        step = error.step if isinstance(error, EngineError) else None
        of_host = isinstance(error, HostError)
        reply(engine.Failure(str(error) or type(error).__name__, step, of_host))
        # To exit now would make the launcher kill the others, and hide who failed first.
        threading.Event().wait()


def stay_awake(requests: "queue.SimpleQueue[engine.Request]", seconds: float) -> None:
    """Polls for a request. A thread that sleeps wakes on any core, and is slow there at first."""
    deadline = time.monotonic() + seconds
    while requests.empty() and time.monotonic() < deadline:
        _give_way()


def _has_gpu() -> bool:
    """Without waking a driver. A scheduler denies access to the GPUs that a job was not given."""
    if any(os.environ.get(f"{name}_VISIBLE_DEVICES") in ("", "-1") for name in _RUNTIMES):
        return False
    devices = [*Path("/dev").glob("nvidia[0-9]*"), Path("/dev/kfd")]
    return any(os.access(device, os.R_OK | os.W_OK) for device in devices)


def _open_backend(load: engine.Load) -> Backend:
    if not ENGINES[load.engine].on_gpu:
        # mpi4py would ask for MPI_THREAD_MULTIPLE, which slows MPICH's large messages by a third.
        os.environ.setdefault("MPI4PY_RC_THREAD_LEVEL", "funneled")
        from ringcheck.ranks.engine.mpi import MpiBackend

        return MpiBackend(load)
    from ringcheck.ranks.engine.gpu import GpuBackend

    return GpuBackend(load)


class _Server:
    def __init__(
        self, load: engine.Load, backend: Backend, tracker: Tracker, show_life: Callable[[], None]
    ) -> None:
        self._load, self._backend = load, backend
        self._tracker, self._show_life = tracker, show_life
        self._interpreter: Interpreter | None = None

    def answer(self, request: engine.Request) -> engine.Reply:
        match request:
            case engine.Connect(unique_id):
                self._tracker.mark("creating the communicator")
                return self._backend.connect(unique_id)
            case engine.Allocate():
                return self._allocate(request)
            case engine.Measure():
                return self._meter.measure(request)
            case Inspect():
                return inspect(request)
            case RunProgram():
                return self._run_program(request)
        return engine.Done()

    def _allocate(self, request: engine.Allocate) -> engine.Done:
        try:
            self._meter = Meter(self._backend, self._load.ranks, self._tracker, request)
        except LackError as error:
            return engine.Done(lack=str(error))
        return engine.Done()

    def _run_program(self, request: RunProgram) -> ProgramRan:
        from ringcheck.ranks.engine.checking.setup import open_interpreter

        self._interpreter = self._interpreter or open_interpreter(
            self._load, self._backend, request.functions or (), self._tracker, self._show_life
        )
        return self._interpreter.run(request)


def _listen(link: Link, requests: "queue.SimpleQueue[engine.Request]", tracker: Tracker) -> None:
    decoder: msgspec.json.Decoder[engine.Request] = msgspec.json.Decoder(engine.Request)
    while line := link.receive():
        request = decoder.decode(line)
        if isinstance(request, engine.Where):
            busy, stack = _main_thread_is_busy(), _python_stacks()
            link.send(
                msgspec.json.encode(engine.Position(tracker.step, tracker.doing, busy, stack))
            )
        else:
            requests.put(request)
    os._exit(1)  # ringcheck has gone, and on another host nothing else would end this process


def _python_stacks() -> str:
    with tempfile.TemporaryFile("w+") as file:
        faulthandler.dump_traceback(file)
        file.seek(0)
        return file.read()


def _main_thread_is_busy() -> bool:
    clock = time.pthread_getcpuclockid(threading.main_thread().ident or 0)
    before = time.clock_gettime(clock)
    time.sleep(_WATCH_SECONDS)
    return time.clock_gettime(clock) > before
