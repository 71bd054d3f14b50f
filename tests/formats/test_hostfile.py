"""Host files."""

from pathlib import Path

import pytest

from ringcheck import UsageError
from ringcheck.formats.hostfile import read_hostfile
from ringcheck.model.launch.placement import Host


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
