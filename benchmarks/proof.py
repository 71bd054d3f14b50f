"""What the proof of a library adds to a process, beside the same process without it.

    python benchmarks/proof.py LIBRARY [--rounds 7]

The programs are one that does nothing, and `import torch` where PyTorch is installed.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path
from statistics import median

from ringcheck.library.inject.injection import prepare_injection
from ringcheck.model.launch.command import Command


def seconds(argv: tuple[str, ...]) -> float:
    began = time.perf_counter()
    subprocess.run(argv, check=True, capture_output=True)
    return time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=Path)
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    programs = [("true",), *([(sys.executable, "-c", "import torch")] * bool(find_spec("torch")))]
    injection = prepare_injection(options.library, "auto", os.environ)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "library")
        injection.install(folder, rank_variables=())
        for argv in programs:
            proven = injection.apply(Command(argv), folder, folder / "job").argv
            pairs = [(seconds(argv), seconds(proven)) for _ in range(options.rounds)]
            alone, watched = map(median, zip(*pairs, strict=True))
            print(
                f"{argv[-1]}: {alone:.3f} s alone, {watched:.3f} s proven, {watched / alone:.2f}x"
            )


if __name__ == "__main__":
    main()
