"""How far the main thread has come, for the thread that tells ringcheck."""


class Tracker:
    def __init__(self) -> None:
        self.step = 0
        self.doing = "starting"

    def mark(self, doing: str, step: int | None = None) -> None:
        """Goes on to the next step, or to the given one."""
        self.step = self.step + 1 if step is None else step
        self.doing = doing
