"""Nothing that ringcheck starts outlives it, and nothing else is touched."""

import asyncio
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from ringcheck.model.launch.command import Command
from ringcheck.process.capture import capture
from ringcheck.process.child import Child
from ringcheck.process.deadline import within
from ringcheck.process.lines import MAX_LINE_BYTES, LineSplitter
from support.cli import is_alive, wait_until

# A daemon with its own session, no parent, an empty environment and our pipe; and a deaf child.
FAMILY = """
(setsid env -i sh -c 'echo $$ >> pids; exec sleep 300' &)
sh -c 'trap "" TERM; echo $$ >> pids; exec sleep 300' &
echo $$ >> pids
while [ $(wc -l < pids) -lt 3 ]; do sleep 0.01; done
"""


def shell(script, **options):
    return Command(("sh", "-c", script), **options)


def family():
    wait_until(lambda: Path("pids").exists() and len(Path("pids").read_text().split()) == 3)
    return [int(pid) for pid in Path("pids").read_text().split()]


def test_streams_status_environment_and_folder(monkeypatch):
    monkeypatch.setenv("GONE", "here")
    Path("sub").mkdir()
    script = 'echo "$SET ${GONE-unset} ${PWD##*/}"; cat; echo oops >&2; exit 3'
    done = capture(shell(script, env={"SET": "a b", "GONE": None}, cwd=Path("sub")))
    assert (done.stdout, done.stderr, done.status) == ("a b unset sub\n", "oops\n", 3)


@pytest.mark.parametrize(
    ("command", "problem"),
    [
        (shell("kill -SEGV $$"), "sh was killed by SIGSEGV"),
        (shell("kill -PIPE $$"), "sh was killed by SIGPIPE"),
        (shell("kill -INT 0"), "sh was killed by SIGINT"),
        (Command(("no-such-program",)), "cannot run no-such-program: No such file or directory"),
        (Command(("echo", "x" * 200_000)), "cannot run echo: Argument list too long"),
        (Command(("echo", "\0")), "cannot run echo: embedded null byte"),
    ],
)
def test_problems_are_put_in_words(command, problem):
    assert capture(command).problem == problem


def test_a_warden_serves_the_next_command_and_is_replaced_if_it_was_killed():
    def warden():
        return int(capture(shell("echo $PPID")).stdout)

    first = warden()
    assert capture(Command(("no-such-program",))).problem
    assert capture(shell("sleep 300 & exit 3")).status == 3
    assert warden() == first
    os.kill(first, signal.SIGKILL)
    wait_until(lambda: not is_alive(first))
    assert warden() != first


def test_what_a_command_leaves_behind_ends_with_it():
    with subprocess.Popen(["sleep", "300"]) as bystander:
        assert capture(shell(FAMILY)).status == 0
        assert not any(map(is_alive, family()))
        assert bystander.poll() is None
        bystander.kill()


def test_stopping_one_command_spares_another():
    async def run():
        other = await Child.start(shell("exec sleep 300"), print)
        child = await Child.start(shell(FAMILY + "wait"), print)
        pids = await asyncio.to_thread(family)
        assert await child.stop() == -signal.SIGTERM
        assert not any(map(is_alive, pids))
        assert is_alive(other.pid)
        await other.stop()

    asyncio.run(run())


def test_a_command_that_ignores_sigterm_is_killed(monkeypatch):
    monkeypatch.setattr("ringcheck.process.child.GRACE_SECONDS", 0.1)

    async def run():
        output = asyncio.Queue()
        child = await Child.start(shell("trap '' TERM; echo; exec sleep 300"), output.put_nowait)
        await output.get()
        assert await child.stop() == -signal.SIGKILL
        assert not is_alive(child.pid)

    asyncio.run(run())


def test_a_command_that_takes_too_long():
    done = capture(shell("exec sleep 300"), timeout=0.05)
    assert (done.problem, done.status) == ("sh did not finish in 0.05 s", None)


def test_a_kill_of_our_whole_process_group_ends_the_family():
    program = (
        "import sys; from ringcheck.process.capture import capture, Command;"
        "capture(Command(('sh', '-c', sys.argv[1])), 300)"
    )
    with subprocess.Popen(
        [sys.executable, "-c", program, FAMILY + "wait"], start_new_session=True
    ) as owner:
        pids = family()
        os.killpg(owner.pid, signal.SIGKILL)
    wait_until(lambda: not any(map(is_alive, pids)))


def test_an_error_in_a_handler_ends_the_command_and_is_raised():
    async def run():
        child = await Child.start(Command(("yes",)), lambda chunk: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            await child.wait()
        assert not is_alive(child.pid)

    asyncio.run(run())


def test_a_cancellation_that_meets_the_end_of_a_wait_is_not_lost():
    async def run():
        answer = asyncio.get_running_loop().create_future()
        waiting = asyncio.ensure_future(within(answer, 60))
        await asyncio.sleep(0)
        answer.set_result("just in time")
        waiting.cancel()
        with pytest.raises(asyncio.CancelledError):
            await waiting

    asyncio.run(run())


def test_lines_are_whole_and_bounded():
    lines = []
    split = LineSplitter(lines.append)
    for chunk in (b"a", b"b\nc\n", b"x" * (MAX_LINE_BYTES + 1), b"end"):
        split(chunk)
    split.flush()
    assert lines == [b"ab", b"c", b"x" * (MAX_LINE_BYTES + 1), b"end"]
