"""The words with which launchers and ssh give up, as they really print them."""

import pytest

from ringcheck.launch.complaints import find_complaint

RULE = "-" * 74
DENIED = "root@h2: Permission denied (publickey)."
NO_PYTHON = "slurmstepd-h2: error: execve(): /bin/python: No such file or directory"


@pytest.mark.parametrize(
    ("output", "complaint"),
    [
        (f"Warning: an old option\nAuthorised users only.\n{DENIED}\r\n", DENIED),
        (f"{DENIED}\n{RULE}\nORTE was unable to reliably start\nits daemons.\n{RULE}\n", DENIED),
        (
            f"{RULE}\nWARNING: no port\nwas found; an error may follow\n{RULE}\n"
            f"{RULE}\nYour job failed to map. Either no\nmapper was available\n{RULE}\n\0",
            "Your job failed to map. Either no mapper was available",
        ),
        (
            "[mpiexec@login] match_arg (lib/utils/args.c:166): unrecognized argument bogus\n"
            "[mpiexec@login] HYDU_parse_array (lib/utils/args.c:181): argument matching error\n",
            "unrecognized argument bogus",
        ),
        (f"srun: error: h2: task 0: Exited with exit code 2\n0: {NO_PYTHON}\n", NO_PYTHON),
        ("Warning: nothing else was said\n", "Warning: nothing else was said"),
        (f"{RULE}\n====\n", None),
    ],
)
def test_the_cause_is_picked_and_not_what_surrounds_it(output, complaint):
    assert find_complaint("", output) == complaint
