"""Narrows a regression down to the revisions that brought it."""

from ringcheck.bisection.builds.source import Graph, Source
from ringcheck.bisection.judge import Contrast, Judge
from ringcheck.bisection.suspects import Suspects
from ringcheck.bisection.trials import Trials
from ringcheck.model.run.bisection import Culprit, Revision, Undecided
from ringcheck.model.units import counted

_MAX_SKIPS = 20  # in one search
_MAX_OUTCOMES = 8
_ROUNDS = 2  # the second follows a culprit that was not confirmed

Outcome = Culprit | Undecided
_Place = tuple[int, ...]  # sorts outcomes by their age
_BEFORE, _HERE, _AFTER = range(3)


class Search:
    def __init__(self, trials: Trials, source: Source) -> None:
        self._trials, self._source = trials, source
        self._outcomes: dict[_Place, Outcome] = {}
        self.unjudged: list[tuple[Revision, Revision]] = []  # stretches that may hold more

    @property
    def outcomes(self) -> list[Outcome]:
        """The oldest first."""
        return [self._outcomes[place] for place in sorted(self._outcomes)]

    async def explain(self, judge: Judge, good: Revision, bad: Revision, at: _Place = ()) -> None:
        """Finds where the regression began, and then what else lies on either side of that."""
        start, found = good, await self._narrow(judge, good, bad, _ROUNDS)
        # It may have been taken back, before the bad end's own regression came.
        while isinstance(found, Culprit) and (later := judge.past_the_culprit()):
            if found.revision == bad:
                break
            again = await self._narrow(later, found.revision, bad, rounds=1)
            if not isinstance(again, Culprit):
                break
            judge, start, found = later, found.revision, again
        if isinstance(found, Culprit):
            before, after = found.parent, found.revision
            await self._follow_merge(judge, start, found, (*at, _HERE))
        else:
            before, after = found.good, found.bad
            self._add((*at, _HERE), found)
        for side, older, newer in ((_BEFORE, good, before), (_AFTER, after, bad)):
            if older != newer and len(self._outcomes) < _MAX_OUTCOMES:
                self._trials.stage = "ends"
                rest = await judge.rest_between(older, newer)
                if rest.judge:
                    await self.explain(rest.judge, older, newer, (*at, side))
                elif rest.is_worse is None:
                    self.unjudged.append((older, newer))

    async def _narrow(self, judge: Judge, good: Revision, bad: Revision, rounds: int) -> Outcome:
        graph = await self._source.between(good.id, bad.id)
        for _ in range(rounds):
            suspects = await self._halve(judge, graph)
            ids, last = suspects.ids, await self._source.revision(suspects.bad)
            # A parent that does not descend from the good end has not been judged.
            parents = [
                await self._source.revision(id)
                for id in graph[ids[0]]
                if id in graph or id == good.id
            ]
            if ids[1:]:
                skipped = counted(len(suspects.skipped.intersection(ids)), "build")
                reason = f"{last.name} is bad, and {skipped} before it could not be judged"
                return Undecided(good=parents[0], bad=last, suspects=tuple(ids), reason=reason)
            found = await self._confirm(judge, parents, last)
            if found.is_worse:
                return Culprit(
                    revision=last, parent=parents[0], reason=found.reason, ratio=found.ratio
                )
            judge.take_more_care()
        reason = f"no single change was confirmed ({found.reason})"
        return Undecided(good=good, bad=bad, suspects=tuple(graph), reason=reason)

    async def _halve(self, judge: Judge, graph: Graph) -> Suspects:
        self._trials.stage, suspects = "search", Suspects(graph)
        while len(suspects.skipped) < _MAX_SKIPS and (id := suspects.next()):
            self._trials.suspects = suspects.ids
            suspects.mark(id, await judge.mark(await self._source.revision(id)))
        self._trials.suspects = ()
        return suspects

    async def _confirm(self, judge: Judge, parents: list[Revision], culprit: Revision) -> Contrast:
        """Returns its contrast with the first parent, if it is worse than each."""
        self._trials.stage = "confirmation"
        for parent in reversed(parents):
            if not (found := await judge.confirm(parent, culprit)).is_worse:
                break
        return found

    async def _follow_merge(
        self, judge: Judge, good: Revision, culprit: Culprit, at: _Place
    ) -> None:
        """A branch that forked before the good end is searched from its own beginning."""
        merge = culprit.revision
        graph = await self._source.between(good.id, merge.id)
        for id in graph[merge.id]:
            if id in graph or (fork := await self._source.fork(good.id, id)) == id:
                continue
            self._trials.stage, tip = "search", await self._source.revision(id)
            mark = None if fork and judge.compares_with_the_good_end else await judge.mark(tip)
            if mark == "good":
                continue
            if fork:
                self._trials.stage, base = "ends", await self._source.revision(fork)
                found = await judge.same_between(base, tip)
                if found.judge:
                    await self.explain(found.judge, base, tip, at)
                    return
                if found.is_worse is False and mark != "skipped":  # no worse than at its fork
                    continue
            suspects = (*(await self._source.between(fork, id) if fork else [id]), merge.id)
            reason = f"the merge {merge.name} is bad, and the branch in it could not be judged"
            left = Undecided(good=culprit.parent, bad=merge, suspects=suspects, reason=reason)
            self._add(at, left)
            return
        self._add(at, culprit)

    def _add(self, at: _Place, outcome: Outcome) -> None:
        self._outcomes[at] = outcome
        self._trials.update(
            culprits=tuple(each for each in self.outcomes if isinstance(each, Culprit)),
            left=tuple(each for each in self.outcomes if isinstance(each, Undecided)),
        )
