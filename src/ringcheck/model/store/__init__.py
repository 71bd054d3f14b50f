"""The history, and the messages that carry it between machines."""
