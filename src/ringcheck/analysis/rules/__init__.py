"""Messages of the libraries, launchers, drivers and frameworks: what each means and what to try.

Each subject has a file of rules, and `table` puts them in order. `matching` finds them in logs.
"""

from ringcheck.analysis.rules.rule import Blame, Depth, Rule

__all__ = ["Blame", "Depth", "Rule"]
