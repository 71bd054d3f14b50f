"""The commands that launchers make, and their table."""

import re
from pathlib import Path

import pytest

from ringcheck.launch.openmpi import OpenMpi
from ringcheck.model.launch.command import Command
from ringcheck.model.launch.launchers import LAUNCHERS
from ringcheck.model.launch.placement import Host, Placement, place
from ringcheck.process.capture import capture
from ringcheck.runner.options import LaunchOptions, choose_launcher
from support.cli import ringcheck
from support.needs import program

AWKWARD = "a b,c='d' $e"


@pytest.mark.parametrize("name", ["local", "mpich", "openmpi"])
def test_each_rank_gets_its_index_and_the_variables(name):
    if name == "openmpi":
        program("mpirun.openmpi", "openmpi-bin")
    launcher = choose_launcher(LaunchOptions(launcher=name))
    script = f'echo "<${launcher.rank_variable}/${launcher.size_variable} $V $LD_LIBRARY_PATH>"'
    shell = Path("a=sh").absolute()  # which `env` would take for a variable
    shell.symlink_to("/bin/sh")
    command = Command((str(shell), "-c", script), {"V": AWKWARD, "LD_LIBRARY_PATH": "/my libs"})
    output = "".join(capture(each, 60).stdout for each in launcher.wrap(command, Placement(3)))
    for rank in range(3):
        assert f"<{rank}/3 {AWKWARD} /my libs>" in output


def test_open_mpi_forwards_by_name_and_yields_to_the_users_binding():
    launcher = OpenMpi("openmpi", "mpirun", ("--bind-to", "numa"), forward=("NCCL_DEBUG",))
    command = Command(("rank",), {"TOKEN": "secret", "LD_PRELOAD": "lib.so"})
    [wrapped] = launcher.wrap(command, place(3, [Host("a"), Host("b")]))
    assert " ".join(wrapped.argv).endswith(
        "--host a:2,b:1 -x NCCL_DEBUG -x TOKEN --bind-to numa env LD_PRELOAD=lib.so rank"
    )
    assert wrapped.env == {"TOKEN": "secret"}


@pytest.mark.parametrize("name", [name for name, row in LAUNCHERS.items() if row.rank_prefix])
def test_a_rank_prefix_has_the_one_group_that_readers_expect(name):
    assert re.compile(LAUNCHERS[name].rank_prefix).groups == 1


def test_help_offers_every_launcher_and_imports_none():
    done = ringcheck("bench", "--help", env={"PYTHONPROFILEIMPORTTIME": 1})
    assert "|".join(["auto", *LAUNCHERS]) in done.stdout
    assert "ringcheck.launch" not in done.stderr
