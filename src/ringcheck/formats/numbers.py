"""Numbers as other programs print them."""


def figure(cell: object) -> float | None:
    """A time or a bandwidth; None for `N/A`, `nan` and the like."""
    try:
        value = float(cell)  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        return None
    return value if 0 <= value < 1e30 else None
