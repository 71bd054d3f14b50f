"""Stops the clock while Slurm has suspended the ranks, but not ringcheck.

That is so under `salloc`, whose command stays on the login node and gets no signal.
"""

import asyncio
import os
import time
from collections.abc import Callable

from ringcheck.launch.srun import find_slurm, find_slurm_conf
from ringcheck.model.launch.command import Command
from ringcheck.process.capture import capture_async
from ringcheck.process.clock import hold_clock

# Each question is work for the cluster's controller, so they get rarer as a silence goes on.
_MIN_PAUSE_SECONDS, _MAX_PAUSE_SECONDS = 1.0, 15.0


def suspension_query() -> Command | None:
    """Returns the command that prints something while this allocation is suspended."""
    if "SLURM_JOB_ID" not in os.environ or "SLURMD_NODENAME" in os.environ:  # as in a batch job
        return None
    if not ((slurm := find_slurm()) and (conf := find_slurm_conf(slurm.srun, os.environ))):
        return None
    squeue, job = str(slurm.srun.with_name("squeue")), f"--jobs={slurm.job_id}"
    argv = (squeue, job, "--states=SUSPENDED,STOPPED", "--noheader", "--format=%i")
    return Command(argv, {"SLURM_CONF": str(conf)})


async def follow_suspensions(query: Command, last_progress: Callable[[], float]) -> None:
    """Runs until it is cancelled. `last_progress` returns a time of `time.monotonic`."""
    asked = 0.0
    try:
        while True:
            await asyncio.sleep(_MIN_PAUSE_SECONDS)
            now = time.monotonic()
            silence = now - last_progress()
            if silence < _MIN_PAUSE_SECONDS:
                hold_clock(False)
            elif now - asked >= min(silence / 2, _MAX_PAUSE_SECONDS):
                asked, answer = now, await capture_async(query)
                hold_clock(not answer.problem and bool(answer.stdout.strip()))
    finally:
        hold_clock(False)
