"""How many CPUs and how much memory work may use."""
