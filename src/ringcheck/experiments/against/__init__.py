"""`ringcheck bench --against`: compares two libraries, launched in turns."""

from ringcheck.experiments.against.plan import AgainstPlan, prepare_baseline

__all__ = ["AgainstPlan", "prepare_baseline"]
