"""`bisect`: finds the commit, or the ready build, with which some work got worse."""
