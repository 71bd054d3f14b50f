"""Searches the settings of one collective. One launch sweeps all sizes.

Screening gives each setting a single launch, and so finds only candidates. What is reported comes
from fresh launches of the finalists, which luck in screening cannot bias.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from statistics import fmean
from typing import Protocol

from ringcheck.analysis.intervals import Estimate, estimate
from ringcheck.model.run.tuning import DEFAULT, Gain, Setting, TunedCollective

Times = Mapping[int, float]  # the logarithm of the time, by size

MIN_GAIN = 0.03  # in log time, as the next two; less is not worth a setting
_PROMISING = 0.05
_CLOSE = 0.10  # an algorithm this far behind may still win on other channels
_MAX_FINALISTS = 3
_MAX_WALKS = 2  # algorithms and protocols whose channel count is varied
_MIN_BLOCKS = 3
_LOOKS = (_MIN_BLOCKS, 5, 8)  # the finalists are judged after this many launches
_RISK = 0.05  # of any false winner, shared among all looks and claims
# The default and one finalist, and a launch that shows what that finalist ran.
FINAL_LAUNCHES = 2 * _MIN_BLOCKS + 1


class Timer(Protocol):
    @property
    def takes_turns(self) -> bool:
        """Whether the finalists of one block ran side by side, and so share their noise."""

    async def time(self, setting: Setting, *, final: bool = False) -> Times | None:
        """Launches a setting once. Returns None if it did not run or is not to be trusted."""

    async def time_together(self, settings: Sequence[Setting]) -> Mapping[Setting, Times | None]:
        """Launches each finalist once, so that all see the same conditions."""

    def launches_left(self) -> float: ...


@dataclass(frozen=True)
class Space:
    collective: str
    methods: Sequence[Setting]  # an algorithm and a protocol each
    channels: Sequence[int]  # rising
    usual_channels: int | None
    usual: Mapping[int, Setting]  # the method that the library chooses by itself, by size


@dataclass(frozen=True)
class _Claim:
    setting: Setting
    sizes: tuple[int, ...]
    single: bool = False  # that it is better over all sizes taken together


async def search(space: Space, timer: Timer) -> TunedCollective:
    return await _Search(space, timer).run()


class _Search:
    def __init__(self, space: Space, timer: Timer) -> None:
        self._space, self._timer = space, timer
        self._screened: dict[Setting, Times | None] = {}
        self._fresh: dict[Setting, list[Times]] = {}
        self._baseline: dict[int, float] = {}
        self._launches = 0
        self._complete = True

    async def run(self) -> TunedCollective:
        won: list[_Claim] = []
        self._launches += 1
        if default := await self._timer.time(DEFAULT, final=True):
            self._screened[DEFAULT] = default
            await self._screen_methods(default)
            for method in (DEFAULT, *self._methods_to_walk()):
                await self._walk_channels(method)
            won = await self._confirm(self._nominate())
        singles = [self._gain(claim) for claim in won if claim.single]
        bands = [self._gain(part) for c in won if not c.single for part in self._gaining(c)]
        tried = tuple(s for s, times in self._screened.items() if times and s != DEFAULT)
        return TunedCollective(
            collective=self._space.collective,
            sizes=tuple(self._baseline),
            bands=tuple(sorted(bands, key=lambda band: band.first_bytes)),
            single=min(singles, key=lambda gain: gain.ratio, default=None),
            tried=tried,
            launches=self._launches,
            complete=self._complete and bool(tried),  # the default is not best among none
        )

    async def _screen(self, setting: Setting, reserve: int) -> Times | None:
        if self._timer.launches_left() < reserve + 1:
            self._complete = False
            return None
        self._launches += 1
        times = self._screened[setting] = await self._timer.time(setting)
        return times

    async def _screen_methods(self, default: Times) -> None:
        usual = self._space.usual
        # Those that the library uses at most sizes have least to add, so they may be cut first.
        for method in sorted(self._space.methods, key=list(usual.values()).count):
            await self._screen(method, FINAL_LAUNCHES)
        for size in sorted(default):
            # Where a method is the library's own choice, its launch timed the default again.
            twin = self._screened.get(usual.get(size, DEFAULT)) or default
            self._baseline[size] = (default[size] + twin[size]) / 2

    def _gains(self, setting: Setting) -> dict[int, float]:
        times = self._screened.get(setting) or {}
        return {size: self._baseline[size] - time for size, time in times.items()}

    def _methods_to_walk(self) -> list[Setting]:
        promise = {
            method: sum(
                max(gain + _CLOSE, 0)
                for size, gain in self._gains(method).items()
                if self._space.usual.get(size) != method
            )
            for method in self._space.methods
        }
        ranked = sorted(promise, key=promise.__getitem__, reverse=True)
        return [method for method in ranked[:_MAX_WALKS] if promise[method] > _CLOSE]

    async def _walk_channels(self, method: Setting) -> None:
        """Tries fewer and then more channels than usual, for as long as some size gains."""
        counts, usual = self._space.channels, self._space.usual_channels or 0
        for steps in ([c for c in counts[::-1] if c < usual], [c for c in counts if c > usual]):
            best = self._gains(method) if method != DEFAULT else dict.fromkeys(self._baseline, 0.0)
            for count in steps:
                setting = Setting(method.algorithm, method.protocol, count)
                finalists = len({claim.setting for claim in self._nominate(_MAX_FINALISTS)})
                await self._screen(setting, _launches_for(min(max(finalists, 1), 2)))
                gains = self._gains(setting)
                if not any(g > max(best[size] + _PROMISING, -_CLOSE) for size, g in gains.items()):
                    break
                best = {size: max(best[size], gain) for size, gain in gains.items()}

    def _nominate(self, limit: int | None = None) -> list[_Claim]:
        """Picks a few settings that between them hold most of the gain, each with its sizes."""
        left = self._timer.launches_left()
        limit = limit or sum(_launches_for(n + 1) <= left for n in range(_MAX_FINALISTS)) or 1
        gains = {s: self._gains(s) for s, times in self._screened.items() if times and s != DEFAULT}
        held = dict.fromkeys(self._baseline, 0.0)
        owners: dict[int, Setting] = {}

        def wins(setting: Setting) -> dict[int, float]:
            return {
                size: gain
                for size, gain in gains[setting].items()
                if gain > held[size] + _PROMISING and setting != self._space.usual.get(size)
            }

        finalists: list[Setting] = []
        overall = max(gains, key=lambda s: fmean(gains[s].values()), default=None)
        if overall and fmean(gains[overall].values()) < MIN_GAIN:
            overall = None
        while gains and len(finalists) < limit:
            best = max(gains, key=lambda s: sum(g - held[size] for size, g in wins(s).items()))
            if overall and overall not in finalists and (finalists or not wins(best)):
                best = overall
            elif not wins(best):
                break
            finalists.append(best)
            for size, gain in wins(best).items():
                held[size], owners[size] = gain, best
        claims = [
            _Claim(owner, tuple(sizes)) for owner, sizes in groupby(held, owners.get) if owner
        ]
        return claims + [_Claim(s, tuple(held), single=True) for s in finalists if s == overall]

    async def _confirm(self, claims: list[_Claim]) -> list[_Claim]:
        risk = _RISK / len(_LOOKS) / max(len(claims), 1)
        self._fresh = {setting: [] for setting in (DEFAULT, *(c.setting for c in claims))}
        won: list[_Claim] = []
        block = 0
        while claims and block < _LOOKS[-1]:
            block += 1
            sides = list(dict.fromkeys((DEFAULT, *(claim.setting for claim in claims))))
            order = sides[:: 1 if block % 2 else -1]  # a steady drift then cancels out
            for setting, times in (await self._timer.time_together(order)).items():
                self._launches += 1
                if times:
                    self._fresh[setting].append(times)
                elif setting == DEFAULT:
                    self._complete = False
                    return []
                else:
                    claims, won = ([c for c in cs if c.setting != setting] for cs in (claims, won))
            last = self._timer.launches_left() < len(sides) + len(self._fresh) - 1
            if block in _LOOKS or (last and block >= _MIN_BLOCKS):
                shifts = {claim: self._estimate(claim) for claim in claims}
                hopeful = [claim for claim in claims if shifts[claim].shift < -MIN_GAIN]
                won += [c for c in hopeful if shifts[c].shift + shifts[c].reach(risk) < 0]
                claims = [claim for claim in hopeful if claim not in won]
                if last:
                    self._complete &= not claims
                    break
        return won

    def _estimate(self, claim: _Claim) -> Estimate:
        """Estimates a band's change from one figure per launch, as its sizes move together."""
        count = len(self._fresh[claim.setting])
        before, after = (
            [fmean(times[size] for size in claim.sizes) for times in self._fresh[setting][:count]]
            for setting in (DEFAULT, claim.setting)
        )
        return estimate(before, after, paired=self._timer.takes_turns)

    def _shift_at(self, setting: Setting, size: int) -> float:
        return self._estimate(_Claim(setting, (size,))).shift

    def _gaining(self, claim: _Claim) -> Iterator[_Claim]:
        """Yields the parts of a band that gain in the fresh launches too."""
        for gains, sizes in groupby(
            claim.sizes, lambda size: self._shift_at(claim.setting, size) < -MIN_GAIN
        ):
            part = _Claim(claim.setting, tuple(sizes))
            if gains and (found := self._estimate(part)).shift + found.reach(_RISK / 2) < 0:
                yield part

    def _gain(self, claim: _Claim) -> Gain:
        found = self._estimate(claim)
        reach = found.reach(_RISK / 2)
        return Gain(
            setting=claim.setting,
            first_bytes=claim.sizes[0],
            last_bytes=claim.sizes[-1],
            ratio=math.exp(found.shift),
            low=math.exp(found.shift - reach),
            high=math.exp(found.shift + reach),
            worst=math.exp(max(self._shift_at(claim.setting, size) for size in claim.sizes)),
            launches=len(self._fresh[claim.setting]),
        )


def _launches_for(finalists: int) -> int:
    return _MIN_BLOCKS * (finalists + 1) + finalists
