"""Where the builds come from: the commits of a repository, or a list of ready ones."""
