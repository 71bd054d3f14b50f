"""`python readiness.py MODULE...`: fails if this host cannot run a rank, and says why."""

import sys
from importlib import import_module

try:
    for module in sys.argv[1:]:
        import_module(module)
    import_module("ringcheck.ranks.link").Link()
except ModuleNotFoundError as error:
    sys.exit(f"lacks the Python package {error.name} in {sys.executable}")
except ConnectionError as error:
    sys.exit(str(error))
except KeyError as error:
    sys.exit(f"gets no {error.args[0]} from the launcher; look at --launcher-args")
except ImportError as error:
    sys.exit(f"cannot use {sys.executable}: {str(error).strip().splitlines()[-1]}")
