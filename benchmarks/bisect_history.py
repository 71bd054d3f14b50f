"""Has `ringcheck bisect` search generated histories of examples/libring, each of 24 commits.

Two commits of each do not build. It prints what was named and how long that took, and exits with
1 if a culprit was missed. The last search is killed halfway, and started again.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

EXAMPLE = Path(__file__).parents[1] / "examples" / "libring"
COMMITS, BROKEN = 24, (11, 12)  # the first that a search would try
BUILD = "mpicc -O2 -shared -fPIC ring.c -o libring.so"
SIZES = ("--min-bytes", "128K", "--max-bytes", "1M")
WRONG, SLOW = {16: "wrong"}, {7: 1.25}
# By name: the work, and by commit the fault that it brings.
SEARCHES = {
    "wrong-bench": (("bench", "all_reduce"), WRONG),
    "wrong-check": (("check",), WRONG),
    "slower": (("bench", "all_reduce", *SIZES), SLOW),
    "two-steps": (("bench", "all_reduce", *SIZES), {5: 1.12, 18: 1.25}),
    "killed": (("bench", "all_reduce", *SIZES), SLOW),
}


def source(number: int, faults: dict[int, object]) -> str:
    text = (EXAMPLE / "src" / "ring.c").read_text() + f"/* revision {number} */\n"
    fault = faults.get(max((at for at in faults if at <= number), default=-1))
    if fault == "wrong":
        text = text.replace(
            "    if (reducing &&", "    in_count -= in_count > 9;\n    if (reducing &&"
        )
    elif fault:
        wait = f"for (double end = t + {fault} * (PMPI_Wtime() - t); PMPI_Wtime() < end;);"
        text = text.replace("  char *data =", "  double t = PMPI_Wtime();\n  char *data =")
        text = text.replace("  free(incoming);", f"  free(incoming);\n  {wait}")
    return text + "#error unfinished\n" * (number in BROKEN)


def make_history(folder: Path, faults: dict[int, object]) -> list[str]:
    def git(*args: str) -> str:
        who = ("-c", "user.name=ringcheck", "-c", "user.email=ringcheck@example.com")
        return subprocess.check_output(["git", *who, *args], cwd=folder, text=True).strip()

    git("init", "--quiet")
    commits = []
    for number in range(COMMITS):
        (folder / "ring.c").write_text(source(number, faults))
        git("add", "ring.c")
        git("commit", "--quiet", "--message", f"Change {number}")
        commits.append(git("rev-parse", "HEAD"))
    return commits


def search(name: str, folder: Path) -> bool:
    work, faults = SEARCHES[name]
    (repo := folder / "libring").mkdir()
    commits, out = make_history(repo, faults), folder / "run"
    command = [sys.executable, "-m", "ringcheck", "bisect", "--good", commits[0], "--out", str(out)]
    command += ["--build", BUILD, "--library", "libring.so", "--", *work]
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    env = {**os.environ, "RINGCHECK_HOME": str(folder / "home"), "PATH": path}
    began = time.monotonic()
    if name == "killed":
        with subprocess.Popen(command, cwd=repo, env=env, stdout=subprocess.PIPE, text=True) as run:
            judged = (line for line in run.stdout or () if "skipped" not in line)
            for _ in range(4):
                print(next(judged), end="")
            run.kill()
        print(f"killed after {time.monotonic() - began:.0f} s", flush=True)
    subprocess.run(command, cwd=repo, env=env, check=False)
    seconds, found = (
        time.monotonic() - began,
        json.loads((out / "result.json").read_text())["bisect"],
    )
    named = [commits.index(culprit["revision"]["id"]) for culprit in found["culprits"]]
    resumed = sum(step["resumed"] for step in found["steps"])
    print(
        f"== {name}: planted in {list(faults)}, named {named}, in {seconds:.0f} s and "
        f"{len(found['steps'])} steps, {resumed} of them resumed\n",
        flush=True,
    )
    is_right = named == list(faults) and found["first_bad"] == commits[min(faults)]
    return is_right and bool(resumed) == (name == "killed")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("searches", nargs="*", help=f"any of {', '.join(SEARCHES)}; default: all")
    results = []
    for name in parser.parse_args().searches or SEARCHES:
        with tempfile.TemporaryDirectory() as folder:
            results.append(search(name, Path(folder)))
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
