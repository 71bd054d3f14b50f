import asyncio
from dataclasses import dataclass

from msgspec.structs import replace

from ringcheck.launch.launchers import launcher_named
from ringcheck.survey.ask import Surveyor
from ringcheck.survey.facts import gather_facts
from ringcheck.survey.suspects import examine_suspects


def examine(answers, suspects, good):
    asked = []

    @dataclass(frozen=True)
    class Canned(Surveyor):
        async def _ask(self, name):
            asked.append(name)
            return answers(name)

    surveyor = Canned(launcher_named("local"), None, {})
    return asyncio.run(examine_suspects(surveyor, suspects, good)), asked


def test_each_suspect_is_held_against_a_few_good_hosts(tree, tmp_path):
    sound = gather_facts("-", tmp_path / "gone")  # a problem that good hosts have too
    odd = replace(sound, settings={"NCCL_ALGO": "Tree"}, problems=(*sound.problems, "it smokes"))

    def answers(name):
        # One good host is odd as well, and one name leads to another host.
        facts = {"odd": odd, "g11": replace(odd, problems=())}.get(name, sound)
        return "no route" if name == "dead" else replace(facts, node=name.removeprefix("alias-"))

    good = [f"g{index}" for index in range(100)]
    (differs, alike, dead, alias), asked = examine(
        answers, ["odd", "same", "dead", "alias-g0"], good
    )
    assert len(asked) == 4 + 9
    assert (differs.code, differs.severity, differs.hosts) == ("host_differs", "warning", ("odd",))
    assert "odd differs from 9 good hosts: " in differs.message
    assert "NCCL_ALGO: Tree (theirs: absent)" in differs.message
    assert differs.message.endswith("; it smokes")
    assert "gone" not in differs.message
    assert alike.message == "same is set up like 9 good hosts"
    assert dead.message == "the set-up of dead could not be read: no route"
    assert "g0 answered for it" in alias.message
    assert examine(answers, [], good) == ([], [])


def test_a_launch_that_never_answers_ends_at_the_limit(script):
    launcher = launcher_named("mpich")
    launcher = type(launcher)("mpich", program=str(script("mpiexec", "sleep 60")))
    survey = asyncio.run(Surveyor(launcher, None, {}, seconds=0.2).survey(["a", "b"]))
    assert (survey.hosts, list(survey.silent)) == ({}, ["a", "b"])
    assert survey.silent["a"].endswith("did not finish in 0.2 s")
