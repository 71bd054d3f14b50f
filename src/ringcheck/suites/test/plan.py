"""Makes the plan of `ringcheck test`: gives the suites that the options name their workers."""

import os
import random

from msgspec import structs

from ringcheck.host.gpus.inventory import GpuInventory, detect_gpus
from ringcheck.host.limits.cpus import usable_cpus
from ringcheck.model.errors import UsageError
from ringcheck.runner.plan import Description, Plan
from ringcheck.runner.slots import Slots, default_workers
from ringcheck.suites.batches.run import Echo
from ringcheck.suites.multirank.team import shared_hosts, with_teams
from ringcheck.suites.plan import SuitesPlan, injection_for
from ringcheck.suites.pytest_files import join_files
from ringcheck.suites.selection import Selection, parse_shard
from ringcheck.suites.test.options import TestOptions, parse_worker_caps
from ringcheck.suites.test.rccl import RcclPlan, launch_of_ranks, translate
from ringcheck.suites.test.repeat import EarlierRun
from ringcheck.suites.test.suites import named_suites

_MAX_RANDOM_SEED = 99_999  # every framework takes these as they are


def make_plan(options: TestOptions, echo: Echo | None = None) -> Plan:
    """Returns the plan. It asks this machine's tools, so it blocks."""
    if options.replay and options.rerun_failed:
        raise UsageError("give --replay or --rerun-failed, not both")
    earlier = None
    if repeated := options.replay or options.rerun_failed:
        earlier = EarlierRun(repeated, replay=bool(options.replay))
        options = earlier.complete(options)
    launch = options.launch_options()
    shard, inventory = parse_shard(options.shard, os.environ), detect_gpus(launch.full_env)
    gpus, request = inventory.gpus, options.request
    rccl = translate(request, launch, gpus)
    suites = named_suites(request, rccl, launch.env, len(gpus))
    suites = earlier.narrow(suites) if earlier else suites
    if rccl and (of_ranks := launch_of_ranks(rccl, suites, launch)):
        launch, on_ranks = of_ranks, [suite for suite in suites if suite.ranks > 1]
        teams = dict(zip(on_ranks, with_teams(on_ranks, launch, options.grace), strict=True))
        suites = [teams.get(suite, suite) for suite in suites]
    else:
        suites = with_teams(suites, launch, options.grace)
    hosts = shared_hosts(launch) if any(suite.team for suite in suites) else ()
    caps = parse_worker_caps(options.worker_caps)
    # Each of RCCL's entries counts on having every GPU to itself.
    usual_workers = 1 if rccl else len(hosts) or default_workers(usable_cpus(), gpus, caps)
    workers = options.workers or usual_workers
    seed = random.randint(1, _MAX_RANDOM_SEED) if options.seed is None else options.seed
    request = structs.replace(request, profile=rccl.name) if rccl else request
    chosen = structs.replace(options, request=request, seed=seed, workers=workers, shard=str(shard))
    plan = SuitesPlan(
        Description("test", chosen.for_record(), gpus, launch.env),
        join_files(suites),
        Slots(workers, gpus, options.jobs_per_gpu, hosts),
        seed,
        Selection(options.filters, options.excludes, earlier.tests if earlier else None, shard),
        options.retries,
        earlier.batches if earlier else (),
        echo,
        injection_for(suites, launch),
        inventory=GpuInventory() if launch.leaves_this_host() else inventory,
        investigate=options.investigate,
    )
    return RcclPlan(plan, suites, launch, rccl.warnings) if rccl else plan
