"""NVIDIA's example tuner plugin: its file, and what it and the library log about tuning."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from ringcheck.model.bench.benchmarks import Choice
from ringcheck.model.bench.collectives import match_collective
from ringcheck.model.run.tuning import ALGORITHMS, PROTOCOLS, Rule, Setting, Tuning

FORMAT = 1

_PLUGIN_NAMES = {
    "NVLSTree": "nvls_tree",
    "CollNetDirect": "collnet_direct",
    "CollNetChain": "collnet_chain",
}
_BY_LETTERS = {name.lower(): name for name in (*ALGORITHMS, *PROTOCOLS)}
_TABLE_PROTOCOLS = ("LL", "LL128", "Simple")  # three columns for each algorithm
_TABLE_LINE = re.compile(r"INFO +(\w+) +\|(.{1,2000})")
_BANDWIDTH = re.compile(r"/ *(\d+\.\d+) \|")
_LOADED = re.compile(r"Loaded (\d{1,9}) tuning configurations from (.*)")
_PLUGIN_TROUBLE = re.compile(
    r"TUNER/\w+: (?:Could not find|Config file .* not found|No valid conf|/).*"
    r"|External tuner plugin .* is unsupported"
)


def render_tuner_file(tuning: Tuning) -> bytes:
    """Returns the file. Lines stay short, since the plugin starts a new one at character 256."""
    needs = [f"#   {name}={value}" for name, value in tuning.needs.items()]
    lines = [
        f"# Written by ringcheck tune (format {FORMAT}) for NVIDIA's example tuner plugin. Set:",
        "#   NCCL_TUNER_PLUGIN=<the plugin> NCCL_TUNER_CONFIG_FILE=<this file>",
        *needs,
        "# The first match wins. The plugin runs whatever no line matches on one channel,",
        "# so keep the lines that only repeat the library's own choices, and those at the end.",
        "# collective,min_bytes,max_bytes,algorithm,protocol,channels,nNodes,nRanks",
        *map(_line, tuning.rules),
    ]
    return "\n".join([*lines, ""]).encode()


def _line(rule: Rule) -> str:
    algorithm, protocol = rule.setting.algorithm, rule.setting.protocol
    assert algorithm, "the plugin takes any other word for ring"
    assert protocol
    cells = (
        rule.collective.replace("_", ""),
        rule.min_bytes,
        rule.max_bytes,
        _PLUGIN_NAMES.get(algorithm, algorithm.lower()),
        protocol.lower(),
        rule.setting.channels,
        rule.hosts or -1,
        rule.ranks or -1,
    )
    return ",".join(map(str, cells))


def setting_of(choice: Choice) -> Setting | None:
    """Returns the setting that asks for this choice, or None if it is unknown or incomplete."""
    algorithm = _BY_LETTERS.get(choice.algorithm.replace("_", "").lower())
    protocol = _BY_LETTERS.get((choice.protocol or "").lower())
    if algorithm and protocol and choice.channels:
        return Setting(algorithm, protocol, choice.channels)
    return None


@dataclass
class TuningLog:
    # By collective, what the library's cost table gives a bandwidth. Absent without that table.
    enabled: dict[str, set[Setting]] = field(default_factory=dict)
    loaded: set[tuple[int, str]] = field(default_factory=set)  # the plugin's rule count and file
    applied: bool = False
    trouble: str | None = None  # why the plugin or its file was not loaded


def read_tuning_log(lines: Iterable[str]) -> TuningLog:
    log = TuningLog()
    columns: list[Setting] = []
    for line in lines:
        if row := _TABLE_LINE.search(line):
            if row[1] == "Algorithm":
                names = row[2].replace("|", " ").split()
                columns = [Setting(a, p) for a in names for p in _TABLE_PROTOCOLS]
            elif collective := match_collective(row[1]):
                cells = zip(columns, _BANDWIDTH.findall(row[2]), strict=False)
                enabled = log.enabled.setdefault(collective.name, set())
                enabled.update(setting for setting, bandwidth in cells if float(bandwidth))
        elif loaded := _LOADED.search(line):
            log.loaded.add((int(loaded[1]), loaded[2].strip()))
        elif trouble := _PLUGIN_TROUBLE.search(line):
            log.trouble = log.trouble or trouble[0].strip()
        log.applied = log.applied or "Applied config for" in line
    return log
