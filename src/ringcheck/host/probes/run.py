"""`python run.py PROBE ARGS...`: prints what that module's `describe` returns, for `tools.probe`.

It may run in the user's Python, 3.8 or later, so the probes need only the standard library.
"""

import json
import os
import sys
from importlib import import_module

if __name__ == "__main__":
    sys.path.insert(0, os.path.dirname(__file__))  # noqa: PTH120 (PYTHONSAFEPATH leaves it out)
    print("\n" + json.dumps({"probe": import_module(sys.argv[1]).describe(*sys.argv[2:])}))
