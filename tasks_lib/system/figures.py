"""Numbers and lists in words."""

from collections.abc import Collection, Container
from math import ceil, floor, log10


def percent(share: float | None) -> str:
    return "–" if share is None else f"{share * 100:.1f}".removesuffix(".0") + "%"


def dollars(amount: float | None) -> str:
    if amount is None:
        return "unknown"
    return f"${amount:,.2f}" if amount >= 0.1 or not amount else f"${float(f'{amount:.2g}'):.10f}".rstrip("0")


def duration(seconds: float | None) -> str:
    return "–" if seconds is None else f"{seconds:.1f} s" if seconds >= 1 else f"{seconds * 1000:.0f} ms"


def rounded_up(amount: float) -> float:
    """To two significant digits."""
    step = 10.0 ** (floor(log10(amount)) - 1)
    return float(f"{ceil(amount / step - 1e-9) * step:.2g}")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def some(names: Collection[str], shown: int = 5, first: Container[str] = ()) -> str:
    more, ordered = len(names) - shown, sorted(names, key=lambda name: (name not in first, name))
    return ", ".join(ordered[:shown]) + (f" and {more:,} more" if more > 0 else "")
