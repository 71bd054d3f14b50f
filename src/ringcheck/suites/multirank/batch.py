"""Runs one batch on all ranks of one launch."""

from pathlib import Path

from msgspec.structs import replace

from ringcheck.analysis.own_hangs import hang_of_stacks
from ringcheck.analysis.stacks import common_place
from ringcheck.model.run.findings import Evidence, Finding
from ringcheck.model.units import name_ranks
from ringcheck.process.clock import awake_time
from ringcheck.runner.job import Job
from ringcheck.suites.batches.run import BatchRun
from ringcheck.suites.multirank.escorts import Escorts
from ringcheck.suites.multirank.lockstep import Lockstep


class RanksBatchRun(BatchRun):
    async def _run_process(self) -> None:
        watch, began, runner = self._watch, awake_time(), self._shared.runner
        suite, lease, ids = self._tally.suite, self._batch.lease, self._ids
        escorts = Escorts(runner, self._framework, lease, self._echo)
        job = Job(Path(suite.name).name, (), self._tally.suite_of(ids[0]), ids, lease.workers[0])
        async with escorts.launch(job, self._command):
            self._adopt(escorts.job)
            lockstep = Lockstep(escorts, self._framework, watch)
            await escorts.attend(lockstep)
            lockstep.freeze()
            suspects, grounds = await self._examine(escorts, lockstep)
        if problem := escorts.problem:
            findings = runner.ledger.result().findings  # every launch may well have this problem
            if all(replace(known, evidence=problem.evidence) != problem for known in findings):
                runner.report(problem)
            watch.results.settle_all(watch.results.unsettled(), "failed", problem.message, "")
            return
        lockstep.conclude(suspects, grounds)
        if lockstep.faults:
            self._report_fault(lockstep.faults[0], escorts.job)
        elif watch.finished:
            self._note_pace(began)

    async def _examine(self, escorts: Escorts, lockstep: Lockstep) -> tuple[list[int], str | None]:
        """Returns the ranks at fault in a hang, and on what grounds."""
        if not lockstep.overdue:
            return [], None
        doing = lockstep.doing()
        evidence = await escorts.examine(lockstep.pythons(), doing)
        cleared = set(lockstep.finishers())
        named = [rank for rank in evidence.suspects if rank not in cleared]
        suspects, grounds = (named, evidence.grounds) if named else (lockstep.overdue, None)
        grounds = grounds or common_place([s for s in evidence.stacks if s.process in suspects])
        evidence.save_stacks(suspects)
        what = f"{name_ranks(suspects)} hung in {doing[lockstep.overdue[0]]}"
        hang = Finding.of(
            "hang",
            f"{what}: {grounds}" if grounds else what,
            advice="read the stacks; raise --timeout if the test is merely slow",
            ranks=tuple(suspects),
            evidence=Evidence(str(evidence.stacks_path)),
            hang=hang_of_stacks(evidence.stacks, cleared),
        )
        for finding in (hang, *evidence.ras_findings):  # the test's own result fails the run
            self._shared.runner.report(replace(finding, severity="warning"))
        return suspects, grounds
