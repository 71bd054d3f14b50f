"""Loads and saves what is known of the suites' durations."""

from collections.abc import Mapping, Sequence

from ringcheck.model.run.findings import Finding
from ringcheck.runner.runner import Runner
from ringcheck.store.database import StoreError
from ringcheck.store.durations import Durations, load_durations, save_durations
from ringcheck.suites.pace import Pace
from ringcheck.suites.suite import Suite


class RememberedPaces:
    """Trouble with the stored durations is worth one warning, and no more."""

    def __init__(self, runner: Runner, suites: Sequence[Suite]) -> None:
        self._runner = runner
        self._keys = {
            s: f"{s.framework} {s.path}" + (f" on {s.ranks}" if s.team else "") for s in suites
        }
        self._warned = False
        stored: Mapping[str, Durations] = {}
        try:
            stored = load_durations(self._keys.values())
        except StoreError as error:
            self._warn(error)
        self.of_suite = {s: Pace(stored.get(key, Durations())) for s, key in self._keys.items()}

    def save(self) -> None:
        measured: dict[str, Durations] = {}
        for suite, pace in self.of_suite.items():
            if pace.measured.tests:  # two suites may be parts of one executable
                entry = measured.setdefault(self._keys[suite], Durations(pace.measured.overhead))
                entry.tests.update(pace.measured.tests)
        try:
            if measured:
                save_durations(measured)
        except StoreError as error:
            self._warn(error)

    def _warn(self, error: StoreError) -> None:
        if not self._warned:
            self._warned = True
            self._runner.report(
                Finding.of("durations_not_kept", f"test durations are not remembered: {error}")
            )
