import pytest

from ringcheck.ranks.torch_suite.ringcheck_torch import one_line_reason

FRAMES = (
    'Traceback (most recent call last):\n  File "t.py", line 1, in test\n    check()\n    ~~^^\n'
)
UNEQUAL = (
    f"{FRAMES}AssertionError: Scalars are not equal!\n\nExpected 0 but got 2.\n\n"
    "To execute this test, run the following from the base repo dir:\n    python t.py\n"
)
CLOSED = f"{FRAMES}RuntimeError: Connection closed by peer\nException raised from recv at x.cc:1\n"
ASSERTION = "AssertionError: Scalars are not equal! Expected 0 but got 2."


def processes(*tracebacks):
    return "RuntimeError: " + "".join(
        f"Process {rank} exited with error code 10 and exception:\n{text}\n"
        for rank, text in enumerate(tracebacks)
    )


@pytest.mark.parametrize(
    ("message", "reason"),
    [
        (processes(UNEQUAL, UNEQUAL), f"ranks 0, 1: {ASSERTION}"),
        (processes(CLOSED, UNEQUAL), f"rank 1: {ASSERTION} (rank 0 failed too)"),
        (processes(CLOSED), "rank 0: RuntimeError: Connection closed by peer"),
        (
            processes(f"{FRAMES}KeyError: 1\n\nDuring handling:\n\n{UNEQUAL}"),
            f"rank 0: {ASSERTION}",
        ),
        (f"RuntimeError: Thread 3 exited with exception:\n{UNEQUAL}", f"rank 3: {ASSERTION}"),
        (f"RuntimeError: Exception in worker process:\n{UNEQUAL}", ASSERTION),
        (UNEQUAL.removeprefix(FRAMES), ASSERTION),
    ],
)
def test_the_reason_is_the_assertion(message, reason):
    assert one_line_reason(message) == reason
