from pathlib import Path

import pytest

from ringcheck.store.trends import list_series, load_trend
from support.cli import in_process


def test_a_table_with_only_bandwidths_has_a_trend():
    Path("bw.txt").write_text(
        "# OSU MPI Bandwidth Test v7.3\n# Size  Bandwidth (MB/s)\n1000  500.00\n"
    )
    in_process("history", "import", "bw.txt")
    [series] = list_series()
    [point] = load_trend(series, 1000, 9).points
    assert point.time_us == pytest.approx(2)
