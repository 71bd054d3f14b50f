"""Stands in for all_reduce_perf on GPUs, with debug logs and dumps recorded from NCCL 2.30.7.

It notes each launch in $LAUNCHES. It hangs at launch number $HANG_AT, is $SLOW times slower,
and has wrong values, in timed launches only, if $WRONG is set. With $NO_DUMPS it writes no XML.
"""

import json
import os
import random
import shutil
import signal
import sys
from pathlib import Path

if "--help" in sys.argv:
    print("USAGE: all_reduce_perf --run_cycles --average --cudagraph")
    sys.exit(0)

env = os.environ
flags = dict(zip(sys.argv[1::2], sys.argv[2::2], strict=True))
recorded = Path(env["RECORDED"]) / "nccl2.30_one_host"
with Path(env["LAUNCHES"]).open("a") as notes:
    print(json.dumps({**flags, **{k: v for k, v in env.items() if "CCL_" in k}}), file=notes)
number = len(Path(env["LAUNCHES"]).read_text().splitlines())
if env.get("HANG_AT") == str(number):
    signal.pause()

given = Path(env["NCCL_GRAPH_FILE"]).read_text() if "NCCL_GRAPH_FILE" in env else ""
name = "max4" if env.get("NCCL_MAX_NCHANNELS") == "4" else "search"
name = "invalid" if "0xff" in given else "custom" if 'nchannels="1"' in given else name
probing = env.get("NCCL_DEBUG") == "INFO"
if probing:
    lines = (recorded / f"{name}.log").read_text().splitlines(keepends=True)
    text = "".join(line for line in lines if " NCCL INFO " in line or " NCCL WARN " in line)
    if given and name == "search":  # no exact replay was recorded
        first = next(line for line in lines if "Pattern 4" in line and " [0] " in line)
        for line in {line for line in lines if line.endswith(first.partition("NCCL")[2])}:
            loaded = line.partition("Pattern")[0] + "Search 0 : 32 channels loaded from XML graph\n"
            text = text.replace(line, loaded + line)
    Path(env["NCCL_DEBUG_FILE"].replace("%h.%p", "vm.1")).write_text(text)
if "NCCL_TOPO_DUMP_FILE" in env and "NO_DUMPS" not in env:
    shutil.copy(recorded / "search.topo.xml", env["NCCL_TOPO_DUMP_FILE"])

ranks, size, sizes = int(flags["--ngpus"]), int(flags["--minbytes"]), []
while size <= int(flags["--maxbytes"]):
    sizes.append(size)
    size *= int(flags["--stepfactor"])
print(
    f"# nThread 1 nGpus {ranks} minBytes {sizes[0]} maxBytes {sizes[-1]} "
    f"step: {flags['--stepfactor']}(factor) warmup iters: 5 iters: {flags['--iters']} "
    "agg iters: 1 validation: 1 graph: 0\n#\n# Using devices"
)
for rank in range(ranks):
    print(f"#  Rank  {rank} Group  0 Pid  1 on vm device  {rank} [0000:0{rank}:00] NVIDIA H200")
if name == "invalid":
    print("vm: Test NCCL failure common.cu:221 'unhandled system error'")
    sys.exit(3)
if "NCCL_GRAPH_DUMP_FILE" in env and "NO_DUMPS" not in env:
    dump = "custom" if name == "custom" else "search"
    shutil.copy(recorded / f"{dump}.graph.xml", env["NCCL_GRAPH_DUMP_FILE"])

print("# size count type redop root time algbw busbw #wrong time algbw busbw #wrong")
noise, wrong, bandwidths = random.Random(number), int("WRONG" in env and not probing), []
slowness = float(env.get("SLOW", 3 if name == "custom" else 1))
for size in sizes * int(flags.get("--run_cycles", 1)):
    time = (20 + size / 8e4) * slowness * noise.gauss(1, 0.002)
    bandwidths.append(size / time / 1e3 * 1.5)
    cells = f"{time:.2f} {size / time / 1e3:.2f} {bandwidths[-1]:.2f} {wrong}"
    print(f"{size:12} {size // 4} float sum -1 {cells} {cells}")
print(f"# Out of bounds values : {'1 FAILED' if wrong else '0 OK'}")
print(f"# Avg bus bandwidth    : {sum(bandwidths) / len(bandwidths):g}")
sys.exit(7 if wrong else 0)
