"""Runs on each host: `python survey NODE_VARIABLE LIBRARY`, with `-` for none."""

import sys
from pathlib import Path

from ringcheck.survey.answer import encode_answer
from ringcheck.survey.facts import gather_facts

if __name__ == "__main__":
    node_variable, library = sys.argv[1:]
    facts = gather_facts(node_variable, None if library == "-" else Path(library))
    sys.stdout.write(encode_answer(facts))
