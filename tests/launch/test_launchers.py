"""Commands, placement and host files; and the line between ringcheck and its ranks."""

import asyncio
import os
import re
import subprocess
from pathlib import Path

import pytest

from ringcheck import UsageError
from ringcheck.formats.hostfile import read_hostfile
from ringcheck.launch.launchers import launcher_named
from ringcheck.launch.openmpi import OpenMpi
from ringcheck.model.launch.command import Command
from ringcheck.model.launch.launchers import LAUNCHERS
from ringcheck.model.launch.placement import Host, Placement, place
from ringcheck.process.capture import capture
from ringcheck.ranks.link import Link
from ringcheck.runner.hub import Hub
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


def test_a_logged_command_runs_again_without_showing_secrets(monkeypatch):
    env = {"NCCL_X": AWKWARD, "MY_TOKEN": "hunter2", "HOME": None}
    line = Command(("sh", "-c", 'echo "$NCCL_X|$MY_TOKEN|$HOME"'), env, Path.cwd()).shell_line()
    assert "hunter2" not in line
    monkeypatch.setenv("MY_TOKEN", "hunter2")
    assert subprocess.check_output(line, shell=True, text=True) == f"{AWKWARD}|hunter2|\n"


def test_ranks_are_spread_within_the_slots():
    hosts = [Host("a", 8), Host("b", 2), Host("c", 8)]
    assert place(2, hosts).hosts == (("a", 1), ("b", 1))
    assert place(12, hosts, ranks_per_process=2).hosts == (("a", 3), ("b", 1), ("c", 2))
    with pytest.raises(UsageError, match="slots for 18 ranks, not 19"):
        place(19, hosts)
    with pytest.raises(UsageError, match="cannot be split"):
        place(3, hosts, ranks_per_process=2)


@pytest.mark.parametrize(
    "content",
    [
        b"a slots=2\nb.example slots=1 max-slots=4\n",
        b"a:2\nb.example:1",
        b"a\na\nb.example:1\n",
        b"\xef\xbb\xbf# ours\r\n\r\n  a\tSlots = 2  # why\r\nb.example : 1\r\n",
        "a:2\r\nb.example:1\r\n".encode("utf-16"),
    ],
)
def test_host_files_as_people_save_them(content):
    Path("hosts").write_bytes(content)
    assert read_hostfile(Path("hosts")) == (Host("a", 2), Host("b.example", 1))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("# nothing", "names no host"),
        ("a\nb slots=many", "hosts:2: slots must be a whole number"),
        ("a:0", "from 1 to 4096"),
        ("a slot=2", "'slot' would be ignored"),
        ("-oProxyCommand=x", "cannot read"),
        ("a,b", "cannot read"),
        ("a\n" * (3 << 20), "larger than the limit"),
    ],
    ids=range(7),
)
def test_a_bad_host_file(content, message):
    Path("hosts").write_text(content)
    with pytest.raises(UsageError, match=message):
        read_hostfile(Path("hosts"))


def test_the_hub_hears_only_those_who_know_its_token(monkeypatch):
    async def run():
        async with Hub().listen(launcher_named("local"), remote=False) as hub:
            for name, value in {**hub.env, "RINGCHECK_RANK": "7", "RINGCHECK_SIZE": "8"}.items():
                monkeypatch.setenv(name, value)
            reader, writer = await asyncio.open_connection(
                "127.0.0.1", hub.env["RINGCHECK_HUB_PORT"]
            )
            writer.write(bytes(52) + b"stranger\n")
            assert len(await reader.read()) == 48
            writer.close()

            link = await asyncio.to_thread(Link)
            link.send(b"hello")
            assert await hub.receive() == (7, b"hello\n")

            os.environ["RINGCHECK_HUB_TOKEN"] = "of another job"
            with pytest.raises(ConnectionError, match="something else answers"):
                await asyncio.to_thread(Link)
        assert await asyncio.to_thread(link.receive) is None

    asyncio.run(run())


@pytest.mark.parametrize("name", [name for name, row in LAUNCHERS.items() if row.rank_prefix])
def test_a_rank_prefix_has_the_one_group_that_readers_expect(name):
    assert re.compile(LAUNCHERS[name].rank_prefix).groups == 1


def test_help_offers_every_launcher_and_imports_none():
    done = ringcheck("bench", "--help", env={"PYTHONPROFILEIMPORTTIME": 1})
    assert "|".join(["auto", *LAUNCHERS]) in done.stdout
    assert "ringcheck.launch" not in done.stderr
