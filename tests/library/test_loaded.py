"""The proof for ranks that report their own library."""

from pathlib import Path

from ringcheck.library.prove.loaded import check_libraries
from ringcheck.model.launch.machine import Library, Rank


def test_a_library_that_nobody_could_hash_is_not_proven():
    other = Library(path="/opt/other/libnccl.so.2", sha256=None, version=None)
    finding = check_libraries([Rank(rank=0, host="n1", pid=7, libraries=(other,))], Path("gone.so"))
    assert finding.code == "wrong_library"
