"""Scores `ringcheck explain` on a folder of labelled logs.

python benchmarks/diagnosis.py FOLDER [--labels FILE] [--verbose]

The labels are in FOLDER/EXPECTED.tsv, with one row for each log or each job's folder:

    file     its path below FOLDER
    exit     the right exit status
    cause    the cause in words, which is printed beside ours
    codes    optional: the codes that count as that cause, with commas between
    ranks    optional: the ranks at fault, likewise; `-` where naming any would be wrong
    hosts    optional: the hosts at fault, in the same way

`--labels` names a second such file, whose columns are added to those of the first.
"""

import argparse
import csv
import io
import json
from collections import Counter
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from ringcheck.cli.explain import explain

Label = dict[str, str]


def read_labels(*paths: Path) -> list[Label]:
    rows: dict[str, Label] = {}
    for path in paths:
        with path.open() as file:
            for row in csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE, restval=""):
                rows.setdefault(row["file"], {}).update(row)
    return list(rows.values())


def run_explain(path: Path) -> tuple[int, dict[str, Any]]:
    """The exit status, and the cause of the first job that has one."""
    output, status = io.TextIOWrapper(io.BytesIO()), 2
    with redirect_stdout(output):
        try:
            explain([str(path)], as_json=True)
        except Exception as end:
            if not hasattr(end, "exit_code"):
                raise
            status = end.exit_code
    output.seek(0)
    causes = (job["cause"] for job in json.load(output)["jobs"] if job["cause"])
    return status, next(causes, {"code": "", "message": "", "ranks": [], "hosts": []})


def judge(label: Label, status: int, cause: dict[str, Any]) -> dict[str, bool]:
    """Each mark that the label allows to be given."""
    marks = {"right status": status == int(label["exit"])}
    if label["exit"] != "0":
        marks["no false pass"] = status != 0
    if label.get("codes") or label["exit"] == "0":
        is_right = cause["code"] in label.get("codes", "").split(",")
        marks["right cause and status"] = is_right and marks["right status"]
    stated = {key: label[key] for key in ("ranks", "hosts") if label.get(key)}
    if stated:
        name = "nobody blamed" if set(stated.values()) == {"-"} else "exactly the culprits"
        marks[name] = all(
            set(map(str, cause[key])) == set(text.split(",")) - {"-"}
            for key, text in stated.items()
        )
    return marks


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--labels", type=Path, action="append", default=[])
    parser.add_argument("--verbose", action="store_true", help="show the right answers too")
    options = parser.parse_args()
    right: Counter[str] = Counter()
    given: Counter[str] = Counter()
    for label in read_labels(options.folder / "EXPECTED.tsv", *options.labels):
        status, cause = run_explain(options.folder / label["file"])
        marks = judge(label, status, cause)
        given.update(marks.keys())
        right.update(name for name, is_right in marks.items() if is_right)
        missed = [name for name, is_right in marks.items() if not is_right]
        if missed or options.verbose or "right cause and status" not in marks:
            print(f"{label['file']}: {'MISSED ' + ', '.join(missed) if missed else 'ok'}")
            print(f"  label: exit {label['exit']}, {label.get('cause', '')}")
            print(f"  ours:  exit {status}, [{cause['code']}] {cause['message']}")
            print(f"         ranks {cause['ranks']}, hosts {cause['hosts']}")
    for name, count in given.items():
        print(f"{name:24}{right[name]:4} of {count}")


if __name__ == "__main__":
    main()
