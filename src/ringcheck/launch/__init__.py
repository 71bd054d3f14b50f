"""The launchers, one per file: how each is found, and how it starts a command as several ranks."""
