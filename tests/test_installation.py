"""The wheel holds all that the package needs."""

import subprocess
import sys
import zipfile
from pathlib import Path

from support.needs import ROOT


def test_the_wheel_holds_every_file_and_no_mpi_by_default():
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", Path.cwd()]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(next(Path().glob("*.whl"))) as wheel:
        names = set(wheel.namelist())
        metadata = wheel.read(next(name for name in names if name.endswith("METADATA"))).decode()
    sources = (path for path in (ROOT / "src").rglob("*") if "__pycache__" not in path.parts)
    assert {str(path.relative_to(ROOT / "src")) for path in sources if path.is_file()} <= names
    mpi = [line for line in metadata.splitlines() if line.startswith("Requires-Dist: mpi")]
    assert mpi
    assert all("extra ==" in line for line in mpi)
