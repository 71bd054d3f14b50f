"""The environment of a suite's processes."""

import os
from dataclasses import replace

from ringcheck.host.gpus.inventory import visibility_env
from ringcheck.model.launch.command import Command
from ringcheck.runner.slots import Lease
from ringcheck.suites.suite import Suite

_DEFAULTS = {"OMP_NUM_THREADS": "2", "OPENBLAS_NUM_THREADS": "2"}
_AMD_DEFAULTS = {"AMD_COMGR_REDIRECT_LOGS": "stdout"}


def for_worker(command: Command, suite: Suite, lease: Lease) -> Command:
    """Adds the defaults that the user has not set, the suite's variables and the leased GPUs."""
    defaults = _DEFAULTS | (_AMD_DEFAULTS if lease.vendor == "amd" else {})
    unset = {name: value for name, value in defaults.items() if name not in os.environ}
    devices = {} if lease.needs.gpus is None else visibility_env(lease.gpus, suite.full_env)
    return replace(command, env={**unset, **suite.env, **devices, **command.env})
