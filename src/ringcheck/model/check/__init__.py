"""The programs that `check` invents, and what came of running them."""
