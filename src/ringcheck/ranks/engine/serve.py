"""One process of the engine: does what ringcheck asks, and ends when ringcheck does."""

import faulthandler
import os
import queue
import sys
import tempfile
import threading
import time
import traceback
from pathlib import Path

import msgspec

from ringcheck.model.bench import engine
from ringcheck.model.bench.engine_traits import ENGINES
from ringcheck.model.check.messages import RunProgram
from ringcheck.ranks.engine.backend import Backend, EngineError
from ringcheck.ranks.engine.measure import Meter, Tracker
from ringcheck.ranks.link import Link

_WATCH_SECONDS = 0.2
_RUNTIMES = ("CUDA", "HIP", "ROCR")


def serve() -> None:
    faulthandler.enable()
    try:
        link = Link()
    except ConnectionError as error:
        sys.exit(f"ringcheck: {error}")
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
        meter = Meter(backend, load.ranks, tracker)
        interpreter = None
        while not isinstance(request := requests.get(), engine.Finish):
            if isinstance(request, RunProgram):
                from ringcheck.ranks.engine.checking.setup import open_interpreter

                interpreter = interpreter or open_interpreter(
                    load, backend, request.functions or (), tracker, lambda: reply(engine.Working())
                )
                reply(interpreter.run(request))
            else:
                reply(_answer(request, backend, meter, tracker))
        tracker.mark("shutting the library down")
        backend.close()
        reply(engine.Done())
    except Exception as error:
        if not isinstance(error, EngineError):
            traceback.print_exc()
        step = error.step if isinstance(error, EngineError) else None
        reply(engine.Failure(str(error) or type(error).__name__, step))
        # To exit now would make the launcher kill the others, and hide who failed first.
        threading.Event().wait()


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


def _answer(
    request: engine.Request, backend: Backend, meter: Meter, tracker: Tracker
) -> engine.Reply:
    match request:
        case engine.Connect(unique_id):
            tracker.mark("creating the communicator")
            return backend.connect(unique_id)
        case engine.Allocate(size):
            meter.allocate(size)
        case engine.Measure():
            return meter.measure(request)
    return engine.Done()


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
